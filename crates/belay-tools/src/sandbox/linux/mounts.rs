//! Builds a view: a new root that holds what the plan shows and nothing else, so that no socket
//! outside the scope has a name.
//!
//! Commands of other pods may be at work meanwhile, so no path is followed through a link.

use std::collections::BTreeMap;
use std::ffi::{CStr, OsString};
use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fstat, fstatvfs, openat2};
use rustix::io::Errno;
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount,
    mount_change, mount_remount, move_mount, open_tree, unmount,
};
use rustix::process::{chdir, pivot_root};

use crate::sandbox::plan::Show;

/// Where the host's files and the view are while it is built.
const OLD: &str = "/old";
const NEW: &str = "/new";

pub(super) const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

/// Moves the host's files out of the way. Call it in a new mount namespace.
pub(super) fn begin() -> Result<()> {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    // Any folder serves for a moment.
    mount("belay", "/dev", "tmpfs", MountFlags::empty(), None)?;
    chdir("/dev")?;
    fs::create_dir(&OLD[1..])?;
    fs::create_dir(&NEW[1..])?;
    pivot_root(".", &OLD[1..])?;
    Ok(chdir("/")?)
}

pub(super) fn build(shown: &[(OsString, Show)]) -> Result<()> {
    let mut view = Builder { host_mounts: host_mounts()?, is_ours: BTreeMap::new() };
    view.empty_folder("/".as_ref())?;
    for (path, show) in shown {
        view.show(path.as_ref(), show).with_context(|| path.display().to_string())?;
    }
    view.devices().context("/dev")?;
    for (path, _) in view.is_ours.iter().filter(|(_, is_ours)| **is_ours) {
        seal(&open(&within(NEW, path))?, MountFlags::empty())?;
    }
    chdir(NEW)?;
    pivot_root(".", ".")?;
    Ok(unmount(".", UnmountFlags::DETACH)?)
}

struct Builder {
    host_mounts: Vec<PathBuf>,
    /// For each mount so far: whether it is an empty one, where mount points may be made.
    is_ours: BTreeMap<PathBuf, bool>,
}

impl Builder {
    fn show(&mut self, path: &Path, show: &Show) -> Result<()> {
        let (source, target) = (within(OLD, path), within(NEW, path));
        match show {
            Show::Read | Show::Write => self.bind(path, show == &Show::Write)?,
            Show::Link(to) => {
                fs::create_dir_all(target.parent().unwrap_or(&target))?;
                symlink(to, target)?;
            }
            Show::Nothing if self.is_in_ours(path) => fs::create_dir_all(target)?,
            Show::Nothing if kind(&open(&source)?)? == FileType::Directory => {
                self.empty_folder(path)?;
            }
            Show::Nothing => {
                let device = attach(&open(&within(OLD, DEVICES[0].as_ref()))?, &target)?;
                seal(&device, MountFlags::NODEV)?;
            }
            Show::Placeholder => {
                self.empty_folder(path)?;
                // Or `git clean` and `git stash -u` would try to remove it, and fail.
                fs::write(target.join(".gitignore"), "*\n")?;
            }
        }
        Ok(())
    }

    fn is_in_ours(&self, path: &Path) -> bool {
        path.ancestors().find_map(|above| self.is_ours.get(above)) == Some(&true)
    }

    fn empty_folder(&mut self, path: &Path) -> Result<()> {
        mount_new("tmpfs", path, c"mode=755")?;
        self.is_ours.insert(path.into(), true);
        Ok(())
    }

    fn bind(&mut self, path: &Path, writable: bool) -> Result<()> {
        let (source, target) = (open(&within(OLD, path))?, within(NEW, path));
        let kind = kind(&source)?;
        if self.is_in_ours(path) && kind == FileType::Directory {
            fs::create_dir_all(&target)?;
        } else if self.is_in_ours(path) {
            fs::create_dir_all(target.parent().unwrap_or(&target))?;
            File::create(&target)?;
        }
        let tree = attach(&source, &target)?;
        self.is_ours.insert(path.into(), false);
        if !writable && kind != FileType::Symlink {
            seal(&tree, MountFlags::empty())?;
            for inner in self.host_mounts.iter().filter(|m| m.starts_with(path) && *m != path) {
                // One that is covered, or that this user cannot reach, is out of commands' reach too.
                match open(&within(NEW, inner)).and_then(|inner| seal(&inner, MountFlags::empty()))
                {
                    Ok(()) | Err(Errno::ACCESS | Errno::NOENT | Errno::INVAL) => {}
                    Err(error) => return Err(error).context(inner.display().to_string()),
                }
            }
        }
        Ok(())
    }

    fn devices(&mut self) -> Result<()> {
        for device in DEVICES.map(Path::new).into_iter().filter(|path| within(OLD, path).exists()) {
            self.bind(device, false)?;
        }
        for (link, to) in DEVICE_LINKS {
            self.show(link.as_ref(), &Show::Link(to.into()))?;
        }
        for (kind, path, options) in
            [("tmpfs", "/dev/shm", c"mode=1777"), ("devpts", "/dev/pts", c"ptmxmode=666,mode=620")]
        {
            // If it is there, something in it is part of the scope.
            if fs::create_dir(within(NEW, path.as_ref())).is_ok() {
                mount_new(kind, path.as_ref(), options)?;
            }
        }
        Ok(())
    }
}

fn within(root: &str, path: &Path) -> PathBuf {
    Path::new(root).join(path.strip_prefix("/").unwrap_or(path))
}

/// A link at the end is opened itself.
pub(super) fn open(path: &Path) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

pub(super) fn kind(file: &OwnedFd) -> rustix::io::Result<FileType> {
    Ok(FileType::from_raw_mode(fstat(file)?.st_mode))
}

fn name_of(file: &OwnedFd) -> String {
    format!("{OLD}/proc/self/fd/{}", file.as_raw_fd())
}

fn mount_new(kind: &str, path: &Path, options: &CStr) -> rustix::io::Result<()> {
    mount("belay", name_of(&open(&within(NEW, path))?), kind, MountFlags::NOSUID, options)
}

/// Mounts `source` with all that is mounted in it, and gives the new mount.
fn attach(source: &OwnedFd, target: &Path) -> rustix::io::Result<OwnedFd> {
    let whole = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::AT_RECURSIVE;
    let tree = open_tree(source, "", whole | OpenTreeFlags::AT_EMPTY_PATH)?;
    let by_fds = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    move_mount(&tree, "", open(target)?, "", by_fds)?;
    Ok(tree)
}

/// Makes a mount read-only. The kernel refuses that unless the host's own limits on it are repeated.
fn seal(mount: &OwnedFd, more: MountFlags) -> rustix::io::Result<()> {
    let limits = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    let kept = MountFlags::from_bits_retain(fstatvfs(mount)?.f_flag.bits() as u32) & limits;
    mount_remount(name_of(mount), MountFlags::BIND | MountFlags::RDONLY | kept | more, "")
}

/// Where the host has something mounted.
fn host_mounts() -> Result<Vec<PathBuf>> {
    let table = fs::read(format!("{OLD}/proc/self/mountinfo"))?;
    let places =
        table.split(|&byte| byte == b'\n').filter_map(|line| line.split(|&b| b == b' ').nth(4));
    let on_host = |place| Some(Path::new("/").join(unescape(place).strip_prefix(OLD).ok()?));
    Ok(places.filter_map(on_host).collect())
}

/// White space and backslashes are given as `\` and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut bytes = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        bytes.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}
