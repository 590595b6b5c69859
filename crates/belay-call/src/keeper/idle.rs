//! Keepers between commands. A few are held, so that a command need not wait for one to start.

use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::{process, thread};

use crate::sync::{Mutex, lock};

const MAX_IDLE: usize = 4;

/// Idle keepers, each with its lifeline.
#[derive(Clone, Debug, Default)]
pub(super) struct Idle(Arc<Mutex<Vec<(UnixStream, Process)>>>);

impl Idle {
    pub fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }

    pub fn take(&self) -> Option<(UnixStream, Process)> {
        lock(&self.0).pop()
    }

    pub fn put(&self, lifeline: UnixStream, process: Process) {
        let mut idle = lock(&self.0);
        if idle.len() < MAX_IDLE {
            idle.push((lifeline, process));
        }
    }
}

/// A keeper's process, which exits by itself when its lifeline closes.
#[derive(Debug)]
pub(super) struct Process(pub Option<process::Child>);

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(mut keeper) = self.0.take() {
            // A thread, because a library must not take over SIGCHLD. Without one, a zombie stays.
            let _ = thread::Builder::new().stack_size(64 << 10).spawn(move || keeper.wait());
        }
    }
}
