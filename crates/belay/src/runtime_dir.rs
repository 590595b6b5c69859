//! A pod's private folder: its host's lock, address and socket, and saved output.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::net::UnixListener;

use crate::error::{Error, ErrorKind, Result};

/// `sun_path` holds 104 bytes on macOS, and 108 on Linux.
const MAX_SOCKET_PATH: usize = 100;

/// Where a pod's host can be reached.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    /// The host's process.
    pub pid: u32,
    /// The pod's socket.
    pub socket: PathBuf,
}

impl Address {
    /// What the pod's last host wrote in `dir`. It is stale unless the socket answers.
    pub fn read(dir: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(dir.join("host.json")).ok()?).ok()
    }
}

/// A pod's runtime directory, locked. The kernel frees the lock if the host dies.
#[derive(Debug)]
pub struct RuntimeDir {
    path: PathBuf,
    lock: File,
    /// Holds the socket, if `path` is too long for its address.
    short: Option<TempDir>,
}

pub(crate) fn private_temp_dir() -> io::Result<TempDir> {
    private_dir_in(&std::env::temp_dir())
}

fn private_dir_in(parent: &Path) -> io::Result<TempDir> {
    let private = Permissions::from_mode(0o700);
    tempfile::Builder::new().prefix("belay-").permissions(private).tempdir_in(parent)
}

/// Where this user's pods have their sockets if their own folders' paths are too long for one. It
/// is one folder, so that a sandbox can hide it.
pub fn spare_socket_dir() -> PathBuf {
    format!("/tmp/belay-{}", rustix::process::geteuid().as_raw()).into()
}

fn spare_dir() -> io::Result<TempDir> {
    let parent = spare_socket_dir();
    DirBuilder::new().recursive(true).mode(0o700).create(&parent)?;
    let found = fs::symlink_metadata(&parent)?;
    if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other(format!("{} is not this user's folder", parent.display())));
    }
    private_dir_in(&parent)
}

impl RuntimeDir {
    /// Creates the folder if need be, for its owner alone, and clears what a dead host left.
    /// Fails with [`ErrorKind::Owned`] if another host holds it.
    pub fn lock(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        let failed = |error| Error::storage(format!("cannot use {}: {error}", path.display()));
        let Some(lock) = take_lock(&path).map_err(failed)? else {
            return Err(Error::new(ErrorKind::Owned, "the pod is running in another process"));
        };
        let dir = Self { path: std::path::absolute(&path).map_err(failed)?, lock, short: None };
        dir.remove_address();
        Ok(dir)
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the pod saves long output.
    pub(crate) fn output_dir(&self) -> PathBuf {
        self.path.join("output")
    }

    /// Binds the socket, and then publishes its address.
    pub(crate) fn listen(&mut self) -> Result<UnixListener> {
        let mut listen = || {
            let mut socket = self.path.join("socket");
            if socket.as_os_str().len() > MAX_SOCKET_PATH {
                socket = self.short.insert(spare_dir()?).path().join("socket");
            }
            let _ = fs::remove_file(&socket);
            let listener = UnixListener::bind(&socket)?;
            fs::set_permissions(&socket, Permissions::from_mode(0o600))?;
            let address = serde_json::to_vec(&Address { pid: std::process::id(), socket })?;
            // A reader that finds half of it takes the pod for one that does not listen yet.
            fs::write(self.path.join("host.json"), address)?;
            io::Result::Ok(listener)
        };
        let place = self.path.display();
        listen().map_err(|error| Error::storage(format!("cannot listen in {place}: {error}")))
    }

    fn remove_address(&self) {
        let Some(Address { socket, .. }) = Address::read(&self.path) else { return };
        let _ = fs::remove_file(self.path.join("host.json"));
        // A folder that was copied names the socket of its original, which may be live.
        if socket.starts_with(&self.path) {
            let _ = fs::remove_file(&socket);
        } else if socket.starts_with(spare_socket_dir())
            && std::os::unix::net::UnixStream::connect(&socket).is_err()
        {
            let _ = fs::remove_file(&socket);
            let _ = socket.parent().filter(|dir| dir.components().count() == 4).map(fs::remove_dir);
        }
    }
}

fn take_lock(dir: &Path) -> io::Result<Option<File>> {
    let path = dir.join("lock");
    loop {
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        let file = File::options().append(true).create(true).open(&path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
            Ok(()) => {}
        }
        // The last holder may have removed the folder after this file was opened.
        if fs::metadata(&path).map(|found| found.ino()).ok() == Some(file.metadata()?.ino()) {
            fs::set_permissions(dir, Permissions::from_mode(0o700))?;
            return Ok(Some(file));
        }
    }
}

impl Drop for RuntimeDir {
    fn drop(&mut self) {
        self.remove_address();
        // Closing is not enough while a child that was just forked shares the descriptor.
        let _ = self.lock.unlock();
    }
}
