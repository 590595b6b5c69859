//! The task that writes behind, publishes what has become durable, and retries what has not.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};

use super::{Ledger, Progress};
use crate::error::{Error, ErrorKind};
use crate::journal::Record;
use crate::util::lock;

/// How long entries that can wait do so for the next sync. A step's result then shares the one of
/// the next reply, if that is quick.
const SYNC_WITHIN: Duration = Duration::from_millis(10);
const RETRY_AFTER: Duration = Duration::from_secs(1);

impl Ledger {
    pub async fn write_behind(self: Arc<Self>) {
        let (mut staged, mut sync_by) = (Vec::new(), None);
        loop {
            match (self.is_failing(), sync_by) {
                (true, _) => _ = timeout(RETRY_AFTER, self.appended.notified()).await,
                (_, Some(due)) => _ = timeout_at(due, self.appended.notified()).await,
                (_, None) => self.appended.notified().await,
            }
            let now = Instant::now();
            let durable = self.feed.published();
            self.flush(&mut staged, *sync_by.get_or_insert(now + SYNC_WITHIN) <= now).await;
            // An entry that came meanwhile has woken this loop again.
            if self.feed.published() > durable || durable == self.seq() {
                sync_by = None;
            }
        }
    }

    /// `staged` are the records that are stored, and not yet durable.
    async fn flush(&self, staged: &mut Vec<Record>, is_due: bool) {
        let (batch, syncs) = {
            let mut pen = lock(&self.pen);
            let Progress { stored, durable, failed, .. } = self.progress.borrow().clone();
            let syncs = is_due || pen.to_sync > durable || failed.is_some();
            if syncs && pen.unwritten() == 0 {
                pen.put_back(staged.pop());
            }
            if pen.unwritten() == 0 || !(syncs || pen.to_store > stored) {
                return;
            }
            (Arc::new(pen.take(self.epoch)), syncs)
        };
        let through = batch.records.last().map_or(0, |record| record.seq);
        let written = belay_call::catch_async(async {
            Ok(match syncs {
                true => self.journal.append(&self.pod, batch.clone()).await.map(|()| true)?,
                false => self.journal.stage(&self.pod, batch.clone()).await?,
            })
        });
        match written.await.map_err(|error| error.downcast().unwrap_or_else(Error::storage)) {
            Ok(true) => {
                staged.clear();
                self.publish(through);
            }
            Ok(false) => {
                staged.extend(Arc::unwrap_or_clone(batch).records);
                self.progress.send_modify(|now| now.stored = through);
            }
            Err(error) => {
                // A sync that failed may have dropped what was staged.
                let records = staged.drain(..).chain(Arc::unwrap_or_clone(batch).records);
                lock(&self.pen).put_back(records);
                self.fail(through, error);
            }
        }
    }

    fn publish(&self, through: u64) {
        // It is no longer news, if the controller has not seen it yet.
        self.take_failure();
        let events = lock(&self.pen).take_events(through);
        self.feed.publish(through, events);
        // First, so that whoever waits for an entry finds its report with the parent.
        self.inform_parent(&mut lock(&self.pen));
        self.progress
            .send_modify(|now| (now.stored, now.durable, now.failed) = (through, through, None));
    }

    fn fail(&self, through: u64, error: Error) {
        if !self.is_failing() {
            let then = if error.kind() == ErrorKind::Owned { "stops" } else { "pauses" };
            self.feed.alert(format!("{error}; the pod {then}"));
        }
        *lock(&self.failure) = Some(error.clone());
        self.attention.notify_one();
        self.progress.send_modify(|now| {
            (now.failed, now.failures) = (Some((through, error)), now.failures + 1)
        });
        self.inform_parent(&mut lock(&self.pen));
    }
}
