//! A live pod's journal. Appending never waits: a task of its own writes behind, publishes what
//! has become durable, and retries what could not be written.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout, timeout_at};

use crate::error::{Error, ErrorKind, Result};
use crate::event::EventKind;
use crate::feed::{Events, Feed};
use crate::fold::Fold;
use crate::journal::{Journal, Record};
use crate::pen::Pen;
use crate::status::Standing;
use crate::util::lock;

/// How long a method's reply waits for the journal.
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);
/// How long entries that can wait do so for the next sync. A step's result then shares the one of
/// the next reply, if that is quick.
const SYNC_WITHIN: Duration = Duration::from_millis(10);
const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
struct Progress {
    /// The last entry that would survive this process, and the last that would a power cut.
    stored: u64,
    durable: u64,
    /// The last entry of the latest batch, and why that could not be written.
    failed: Option<(u64, Error)>,
    failures: u64,
    closed: bool,
}

pub(crate) struct Ledger {
    pub pod: Arc<str>,
    pub journal: Arc<dyn Journal>,
    pub feed: Arc<Feed>,
    /// Tells the controller to look at the inbox and at [`Self::take_failure`].
    pub attention: Notify,
    pub parent: Option<Arc<Self>>,
    /// Requests that this pod's limit of steps has let begin, in it or its descendants.
    pub steps_in_flight: AtomicU64,
    /// Whether the parent is kept informed.
    linked: AtomicBool,
    epoch: u64,
    pen: Mutex<Pen>,
    appended: Notify,
    progress: watch::Sender<Progress>,
    failure: Mutex<Option<Error>>,
}

impl Ledger {
    pub fn new(
        pod: Arc<str>,
        journal: Arc<dyn Journal>,
        epoch: u64,
        fold: Fold,
        parent: Option<Arc<Self>>,
    ) -> Self {
        Self {
            feed: Arc::new(Feed::new(pod.clone(), fold.seq)),
            progress: watch::Sender::new(Progress {
                stored: fold.seq,
                durable: fold.seq,
                ..Progress::default()
            }),
            pen: Mutex::new(Pen::new(pod.clone(), fold)),
            attention: Notify::new(),
            appended: Notify::new(),
            failure: Mutex::default(),
            steps_in_flight: AtomicU64::new(0),
            linked: AtomicBool::new(false),
            parent,
            pod,
            journal,
            epoch,
        }
    }

    pub fn read<R>(&self, read: impl FnOnce(&Fold) -> R) -> R {
        read(&lock(&self.pen))
    }

    /// What `write` appends becomes durable together.
    pub fn write<R>(&self, write: impl FnOnce(&mut Pen) -> R) -> R {
        let mut pen = lock(&self.pen);
        let before = pen.seq;
        let result = write(&mut pen);
        if pen.seq > before {
            self.appended.notify_one();
            self.inform_parent(&mut pen);
        }
        result
    }

    /// Keeps the parent informed from now on.
    pub fn link_up(&self, pen: &mut Pen) {
        self.linked.store(true, Relaxed);
        self.inform_parent(pen);
    }

    /// Ends that. Once this returns, no news of this pod is on its way.
    pub fn unlink(&self) {
        self.read(|_| self.linked.store(false, Relaxed));
    }

    /// A parent also waits for reports that are on their way, unless they cannot be written.
    pub fn standing(&self, fold: &Fold) -> Standing {
        let mut standing = fold.standing(&self.pod);
        standing.busy |= !fold.outbox.reports.is_empty() && !self.is_failing();
        standing
    }

    fn inform_parent(&self, pen: &mut Pen) {
        let Some(parent) = self.parent.as_ref().filter(|_| self.linked.load(Relaxed)) else {
            return;
        };
        let durable = self.feed.published();
        parent.write(|above| {
            let (was_quiet, items) = (above.is_quiet(), above.inbox.len());
            while let Some(report) = pen.next_report(durable) {
                above.take_report(&self.pod, report);
            }
            above.relay_questions(&self.pod, Some(pen));
            above.update_child(&self.pod, self.standing(pen));
            if (was_quiet, items) != (above.is_quiet(), above.inbox.len()) {
                parent.attention.notify_one();
            }
        });
    }

    /// Has those in [`until`](Self::until) look again.
    pub fn wake_waiters(&self) {
        self.progress.send_modify(|_| {});
    }

    pub fn seq(&self) -> u64 {
        self.read(|fold| fold.seq)
    }

    pub fn events(&self, after: Option<u64>) -> Events {
        Events::new(self.feed.clone(), self.journal.clone(), after)
    }

    /// Waits until `seq` is durable, however long that takes. For a turn, which the controller
    /// stops if the journal fails. Cancel safe.
    pub async fn durable(&self, seq: u64) {
        self.hasten(seq, |pen| &mut pen.to_sync);
        let _ = self.progress.subscribe().wait_for(|progress| progress.durable >= seq).await;
    }

    /// As [`durable`](Self::durable), but only until `seq` would survive this process.
    pub async fn stored(&self, seq: u64) {
        self.hasten(seq, |pen| &mut pen.to_store);
        let _ = self.progress.subscribe().wait_for(|progress| progress.stored >= seq).await;
    }

    fn hasten(&self, seq: u64, mark: fn(&mut Pen) -> &mut u64) {
        let mut pen = lock(&self.pen);
        if seq > *mark(&mut pen) {
            *mark(&mut pen) = seq;
            self.appended.notify_one();
        }
    }

    /// As [`durable`](Self::durable), but gives up at a failure or after [`PATIENCE`].
    pub async fn confirm(&self, seq: u64) -> Result<()> {
        self.hasten(seq, |pen| &mut pen.to_sync);
        let mut progress = self.progress.subscribe();
        // An earlier failure is no answer: its cause may be gone.
        let earlier = progress.borrow().failures;
        if self.is_failing() {
            self.appended.notify_one();
        }
        let settled =
            progress.wait_for(|Progress { durable, failed, failures, closed, .. }| {
                let has_failed = failed.as_ref().is_some_and(|(tried, _)| *tried >= seq);
                *durable >= seq || *closed || (has_failed && *failures > earlier)
            });
        match timeout(PATIENCE, settled).await {
            Ok(Ok(progress)) if progress.durable >= seq => Ok(()),
            Ok(Ok(ref progress)) if let Some((_, error)) = &progress.failed => Err(error.clone()),
            _ => Err(Error::storage(format!(
                "{} did not answer in time: this has taken effect, but may not be on record",
                self.journal.name()
            ))),
        }
    }

    pub fn is_failing(&self) -> bool {
        self.progress.borrow().failed.is_some()
    }

    /// Waits until `found` finds something, or the pod has stopped. Cancel safe.
    pub async fn until<R>(&self, mut found: impl FnMut(&Fold) -> Option<R>) -> Result<R> {
        let mut progress = self.progress.subscribe();
        loop {
            let closed = progress.borrow_and_update().closed;
            if let Some(found) = self.read(&mut found) {
                return Ok(found);
            }
            if closed || progress.changed().await.is_err() {
                return Err(Error::stopped());
            }
        }
    }

    /// A failure to write that the controller has not acted on.
    pub fn take_failure(&self) -> Option<Error> {
        lock(&self.failure).take()
    }

    /// The writer's task.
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

    /// Ends all waits and streams. Clients still learn how calls and turns ended that could not
    /// be recorded; those events have no `seq`.
    pub fn close(&self) {
        let unrecorded = lock(&self.pen).take_events(u64::MAX);
        for event in unrecorded {
            if !matches!(event.kind, EventKind::Text { .. } | EventKind::Reasoning { .. }) {
                self.feed.live(event.kind);
            }
        }
        self.feed.close();
        self.progress.send_modify(|now| now.closed = true);
    }
}
