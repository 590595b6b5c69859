//! How the controller stops a turn: at once, from its own task, with nothing awaited.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use belay_call::{GroupHandle, Handle};
use tokio_util::sync::CancellationToken;

use crate::util::lock;

/// The turn was asked to stop.
#[derive(Debug)]
pub(crate) struct Stopped;

#[derive(Default)]
pub(crate) struct Brake {
    /// Start nothing more.
    asked: CancellationToken,
    /// And stop what runs.
    hard: CancellationToken,
    /// And give it no grace.
    forced: CancellationToken,
    calls: Mutex<Calls>,
}

#[derive(Default)]
struct Calls {
    group: Option<GroupHandle>,
    by_id: BTreeMap<String, Handle>,
    cancelled: Vec<String>,
    cancels: u8,
}

impl Brake {
    pub fn coast(&self) {
        let calls = lock(&self.calls);
        self.asked.cancel();
        let waiting = calls.by_id.values().filter(|call| call.started_at().is_none());
        waiting.for_each(Handle::interrupt);
    }

    pub fn interrupt(&self) {
        let calls = lock(&self.calls);
        // First, so that the turn never takes a call that did not start for a finished one.
        self.asked.cancel();
        self.hard.cancel();
        calls.group.iter().for_each(GroupHandle::interrupt);
    }

    pub fn cancel(&self) {
        self.interrupt();
        let mut calls = lock(&self.calls);
        calls.cancels = calls.cancels.saturating_add(1);
        calls.group.iter().for_each(GroupHandle::cancel);
        if calls.cancels > 1 {
            self.forced.cancel();
        }
    }

    pub fn cancel_call(&self, id: String) {
        let mut calls = lock(&self.calls);
        if let Some(call) = calls.by_id.get(&id) {
            call.cancel();
            calls.cancelled.retain(|earlier| *earlier != id);
            calls.cancelled.push(id);
        }
    }

    /// The calls that were cancelled alone, which no Resume may run.
    pub fn cancelled_calls(&self) -> Vec<String> {
        lock(&self.calls).cancelled.clone()
    }

    /// Hands over the calls that are about to start, unless the turn is to start nothing.
    pub(super) fn enrol(
        &self,
        group: GroupHandle,
        by_id: BTreeMap<String, Handle>,
    ) -> Result<(), Stopped> {
        let mut calls = lock(&self.calls);
        self.check()?;
        (calls.group, calls.by_id, calls.cancelled) = (Some(group), by_id, Vec::new());
        Ok(())
    }

    pub(super) fn check(&self) -> Result<(), Stopped> {
        if self.asked.is_cancelled() { Err(Stopped) } else { Ok(()) }
    }

    /// Awaits `future`, or drops it at a stop.
    pub(super) async fn unless_stopped<F: Future>(&self, future: F) -> Result<F::Output, Stopped> {
        tokio::select! {
            biased;
            () = self.asked.cancelled() => Err(Stopped),
            output = future => Ok(output),
        }
    }

    /// Waits for an interrupt, and then for `grace` or a second cancel.
    pub(super) async fn grace_over(&self, grace: Duration) {
        self.hard.cancelled().await;
        let _ = tokio::time::timeout(grace, self.forced.cancelled()).await;
    }
}
