//! Replaces a file so that a reader, or a crash, finds all of the old content or all of the new.

use std::ffi::OsStr;
use std::fs::{File, Metadata, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, fchown};

use rustix::fs::{self, Access, AtFlags, FileType, Mode, OFlags, Stat, XattrFlags};
use rustix::io::Errno;

/// A regular file, as it was when it was opened.
pub struct Original {
    pub file: File,
    stat: Stat,
}

impl Original {
    pub fn new(file: File) -> io::Result<Self> {
        let stat = fs::fstat(&file)?;
        let kind = match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => return Ok(Self { file, stat }),
            FileType::Directory => "a folder: glob lists what is in it",
            _ => "a pipe, socket or device, not a file",
        };
        Err(io::Error::other(format!("it is {kind}")))
    }

    pub fn size(&self) -> u64 {
        self.stat.st_size.unsigned_abs()
    }

    pub fn stamp(&self) -> Stamp {
        stamp(&self.stat)
    }
}

/// What changes with any write to a file, or with its replacement.
pub type Stamp = [i128; 4];

pub fn stamp(stat: &Stat) -> Stamp {
    [stat.st_ino.into(), stat.st_size.into(), stat.st_ctime.into(), stat.st_ctime_nsec.into()]
}

/// Durably makes `content` the file `name` in `folder`, unless that is no longer `original`.
pub fn save(
    folder: BorrowedFd,
    name: &OsStr,
    content: &[u8],
    original: Option<&Original>,
) -> io::Result<()> {
    let Some(original) = original else { return rename_over(folder, name, content, None) };
    // A rename asks only the folder, and root is never refused, so both would pass over this.
    let is_refused =
        fs::accessat(folder, name, Access::WRITE_OK, AtFlags::empty()) == Err(Errno::ACCESS);
    if is_refused || original.stat.st_mode & 0o222 == 0 {
        return Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only"));
    }
    // A rename would part it from its other names.
    if original.stat.st_nlink > 1 {
        return overwrite(folder, name, content, original);
    }
    rename_over(folder, name, content, Some(original)).or_else(|error| match error.kind() {
        // The folder is not ours, or the file is a mount point, as containers often have.
        ErrorKind::PermissionDenied | ErrorKind::ResourceBusy => {
            overwrite(folder, name, content, original)
        }
        _ => Err(error),
    })
}

fn rename_over(
    folder: BorrowedFd,
    name: &OsStr,
    content: &[u8],
    original: Option<&Original>,
) -> io::Result<()> {
    let draft = format!(".belay-{:016x}.tmp", fastrand::u64(..));
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    // Until it has the original's permissions, nobody else may open it.
    let mode = Mode::from_raw_mode(if original.is_some() { 0o600 } else { 0o666 });
    let mut file = File::from(fs::openat(folder, &draft, flags, mode)?);
    let mut publish = || {
        file.write_all(content)?;
        if let Some(original) = original {
            copy_attributes(&original.file, &file)?;
        }
        file.sync_all()?;
        check_unchanged(fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok(), original)?;
        Ok::<_, io::Error>(fs::renameat(folder, &draft, folder, name)?)
    };
    publish().inspect_err(|_| {
        let _ = fs::unlinkat(folder, &draft, AtFlags::empty());
    })?;
    sync_folder(folder)
}

/// Not atomic. But it grows the file first, so that a full disk leaves the old content whole.
fn overwrite(
    folder: BorrowedFd,
    name: &OsStr,
    content: &[u8],
    original: &Original,
) -> io::Result<()> {
    let flags = OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(fs::openat(folder, name, flags, Mode::empty())?);
    check_unchanged(Some(fs::fstat(&file)?), Some(original))?;
    let (over, beyond) = content.split_at(original.size().min(content.len() as u64) as usize);
    file.write_all_at(beyond, original.size())
        .inspect_err(|_| drop(file.set_len(original.size())))?;
    file.write_all_at(over, 0)?;
    file.set_len(content.len() as u64)?;
    file.sync_all()
}

fn check_unchanged(now: Option<Stat>, original: Option<&Original>) -> io::Result<()> {
    match now.as_ref().map(stamp) == original.map(Original::stamp) {
        true => Ok(()),
        false => Err(io::Error::other("something else changed it just now: read it again")),
    }
}

pub fn sync_folder(folder: BorrowedFd) -> io::Result<()> {
    // `folder` may be a mere path handle, which cannot be synced.
    let readable = fs::openat(folder, ".", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
    match readable.and_then(fs::fsync) {
        // Not every folder can be read, and not every file system syncs one.
        Ok(()) | Err(Errno::ACCESS | Errno::INVAL | Errno::NOTSUP) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// The owner, the mode, and as far as this user may, the extended attributes (so ACLs too).
fn copy_attributes(from: &File, to: &File) -> io::Result<()> {
    const MAX_ATTRIBUTE: usize = 64 << 10;
    let metadata = from.metadata()?;
    let owner = |metadata: &Metadata| (metadata.uid(), metadata.gid());
    if owner(&to.metadata()?) != owner(&metadata) {
        fchown(to, Some(metadata.uid()), Some(metadata.gid()))
            .map_err(|_| ErrorKind::PermissionDenied)?;
    }

    let mut names = vec![0; MAX_ATTRIBUTE];
    let length = fs::flistxattr(from, &mut names[..]).unwrap_or(0);
    // Capabilities belong to the old content: a write in place would drop them too.
    let is_kept = |name: &&[u8]| !name.is_empty() && *name != b"security.capability";
    for name in names[..length].split(|byte| *byte == 0).filter(is_kept) {
        let mut value = vec![0; MAX_ATTRIBUTE];
        if let Ok(length) = fs::fgetxattr(from, name, &mut value[..]) {
            let _ = fs::fsetxattr(to, name, &value[..length], XattrFlags::empty());
        }
    }
    let mode = metadata.mode() & 0o7777;
    // Some file systems give every file one mode, and refuse to set any.
    if to.metadata()?.mode() & 0o7777 == mode {
        return Ok(());
    }
    to.set_permissions(Permissions::from_mode(mode))
}
