//! The table's tools, the same code on every strategy, and the probe that watches them.

use std::fs::File;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::{process, thread};

use belay_call::{Cx, Interrupted, Result, Worker};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::support::PATIENCE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tool {
    Plain,
    Cooperates,
    Handles,
    Ignores,
    NeverYields,
    Panics,
    HookFails,
}

/// A call's arguments: which tool to be, and where its probe is.
#[derive(Clone, Serialize, Deserialize)]
pub struct Script {
    pub tool: Tool,
    folder: PathBuf,
}

pub fn workers() -> [Worker; 2] {
    [
        Worker::plain("plain", Script::plain).on_interrupt(Script::hook),
        Worker::cooperative("cooperative", Script::cooperative).on_interrupt(Script::hook),
    ]
}

/// The process, and within it the tokio task or else the thread.
pub fn here() -> String {
    match tokio::task::try_id() {
        Some(task) => format!("{} task {task}", process::id()),
        None => format!("{} {:?}", process::id(), thread::current().id()),
    }
}

impl Script {
    pub async fn plain(self) -> Result<String> {
        struct Cleanup<'a>(&'a Script);
        impl Drop for Cleanup<'_> {
            fn drop(&mut self) {
                self.0.note("cleanup");
            }
        }
        let cleanup = Cleanup(&self);
        self.note("effect");
        self.released().await;
        std::mem::forget(cleanup);
        Ok("done".into())
    }

    pub async fn cooperative(self, cx: Cx) -> Result<String> {
        let committed = cx.commit();
        self.note(if committed.is_ok() { "effect" } else { "refused" });
        let mut stopped: Result<(), Interrupted> = Ok(());
        match self.tool {
            Tool::Ignores => self.released().await,
            Tool::NeverYields => self.block_until_released(),
            _ if committed.is_err() => stopped = committed,
            _ => stopped = cx.interruptible(self.released()).await,
        }
        if stopped.is_err() {
            tokio::task::yield_now().await;
            self.note("cleanup");
        }
        match (self.tool, stopped) {
            (Tool::Panics, _) => panic!("the tool broke"),
            (_, Ok(())) => Ok("done".into()),
            (Tool::Handles, Err(_)) => Ok("partial".into()),
            (_, Err(interrupted)) => Err(interrupted.into()),
        }
    }

    pub async fn hook(self) -> Result<()> {
        self.note("hook");
        anyhow::ensure!(self.tool != Tool::HookFails, "the hook broke");
        Ok(())
    }

    pub fn note(&self, event: &str) {
        let message = format!("{event}@{}", here());
        let socket = UnixDatagram::unbound().unwrap();
        socket.send_to(message.as_bytes(), self.folder.join("events")).unwrap();
    }

    fn block_until_released(&self) {
        if let Ok(gate) = File::open(self.folder.join("gate")) {
            gate.lock_shared().unwrap();
        }
    }

    async fn released(&self) {
        let script = self.clone();
        tokio::task::spawn_blocking(move || script.block_until_released()).await.unwrap();
    }
}

/// Hears a tool's events and holds its finish back, across processes too.
pub struct Probe {
    pub script: Script,
    events: UnixDatagram,
    gate: File,
    _folder: TempDir,
}

impl Probe {
    pub fn new(tool: Tool) -> Self {
        let folder = TempDir::new().unwrap();
        let events = UnixDatagram::bind(folder.path().join("events")).unwrap();
        events.set_read_timeout(Some(PATIENCE)).unwrap();
        let gate = File::create(folder.path().join("gate")).unwrap();
        gate.lock().unwrap();
        Self {
            script: Script { tool, folder: folder.path().into() },
            events,
            gate,
            _folder: folder,
        }
    }

    pub fn release(&self) {
        self.gate.unlock().unwrap();
    }

    /// Blocks until the next event, and gives it with its place.
    pub fn next(&self) -> Option<(String, String)> {
        let mut bytes = [0; 128];
        let count = loop {
            match self.events.recv(&mut bytes) {
                Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
                received => break received.ok()?,
            }
        };
        let (event, place) = str::from_utf8(&bytes[..count]).unwrap().split_once('@').unwrap();
        Some((event.into(), place.into()))
    }

    /// The events that have come and were not read yet.
    pub fn rest(&self) -> Vec<(String, String)> {
        self.events.set_nonblocking(true).unwrap();
        std::iter::from_fn(|| self.next()).collect()
    }
}
