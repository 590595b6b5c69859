//! Resolves paths, and opens them without following links.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, mkdirat, openat};
use rustix::io::Errno;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// To pass through a folder takes no right to list it.
#[cfg(target_os = "linux")]
const PASS: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const PASS: OFlags = OFlags::RDONLY;

/// The absolute path with no link or `..` in it that `path` names from `folder`. Its end need not
/// exist, and `~` is the user's home.
pub(crate) fn resolve(folder: &Path, path: &Path) -> io::Result<PathBuf> {
    trace(folder, path).map(|(real, _)| real)
}

/// As [`resolve`], but with its links and `..` left in.
pub(crate) fn absolute(folder: &Path, path: &Path) -> io::Result<PathBuf> {
    let in_home =
        path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    std::path::absolute(in_home.unwrap_or_else(|| folder.join(path)))
}

/// Links, each with what it says.
pub(super) type Links = Vec<(PathBuf, PathBuf)>;

/// As [`resolve`], with the links that were followed.
pub(super) fn trace(folder: &Path, path: &Path) -> io::Result<(PathBuf, Links)> {
    let (mut real, mut links) = Default::default();
    follow(&mut real, &absolute(folder, path)?, &mut links)?;
    Ok((real, links))
}

fn follow(real: &mut PathBuf, path: &Path, links: &mut Links) -> io::Result<()> {
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(real.pop()),
            part => {
                real.push(part);
                let Ok(target) = fs::read_link(&real) else { continue };
                links.push((real.clone(), target.clone()));
                if links.len() > MAX_LINKS {
                    return Err(Errno::LOOP.into());
                }
                real.pop();
                follow(real, &target, links)?;
            }
        }
    }
    Ok(())
}

/// A real path that a scope has allowed. Its methods follow no link, at any depth.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Place(PathBuf);

impl Place {
    pub fn new(real: PathBuf) -> Self {
        Self(real)
    }

    /// The path, for messages and to start a walk.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Opens a file or folder for reading. A pipe does not block this, so check what it is.
    pub fn open(&self) -> io::Result<File> {
        let flags =
            OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        #[cfg(target_os = "linux")]
        {
            let no_links = rustix::fs::ResolveFlags::NO_SYMLINKS;
            match rustix::fs::openat2(CWD, &self.0, flags, Mode::empty(), no_links) {
                // An old kernel, or a container that filters the call.
                Err(Errno::NOSYS | Errno::PERM) => {}
                opened => return Ok(opened?.into()),
            }
        }
        let (folder, name) = self.parent()?;
        Ok(openat(folder, name, flags, Mode::empty())?.into())
    }

    /// Its folder and its name there, for `openat` with `NOFOLLOW`, `renameat` and the like.
    pub fn parent(&self) -> io::Result<(OwnedFd, &OsStr)> {
        self.descend(false)
    }

    /// As [`parent`](Self::parent), and creates the folders that are missing.
    pub fn make_parent(&self) -> io::Result<(OwnedFd, &OsStr)> {
        self.descend(true)
    }

    fn descend(&self, create: bool) -> io::Result<(OwnedFd, &OsStr)> {
        let (parent, name) =
            self.0.parent().zip(self.0.file_name()).ok_or(ErrorKind::IsADirectory)?;
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut folder = openat(CWD, "/", flags | PASS, Mode::empty())?;
        for part in parent.iter().skip(1) {
            let enter = || openat(&folder, part, flags | PASS, Mode::empty());
            folder = match enter() {
                Err(Errno::NOENT) if create => match mkdirat(&folder, part, 0o777.into()) {
                    Ok(()) | Err(Errno::EXIST) => enter()?,
                    Err(error) => return Err(error.into()),
                },
                entered => entered?,
            };
        }
        // One that was opened only to pass through cannot be synced.
        Ok((openat(&folder, ".", flags, Mode::empty()).unwrap_or(folder), name))
    }
}
