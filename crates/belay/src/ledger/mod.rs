//! A live pod's journal. Appending never waits: those who need an entry on disk wait for it here.

mod budget;
mod parent;
mod writer;

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::timeout;

pub(crate) use self::budget::Step;
use crate::error::{Error, Result};
use crate::event::EventKind;
use crate::feed::{Events, Feed};
use crate::fold::Fold;
use crate::journal::Journal;
use crate::pages::Pages;
use crate::pen::Pen;
use crate::util::lock;

/// How long a method's reply waits for the journal.
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);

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
    parent: Option<Arc<Self>>,
    /// Requests that this pod's limit of steps has let begin, in it or its descendants.
    steps_in_flight: AtomicU64,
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

    /// Has those in [`until`](Self::until) look again.
    fn wake_waiters(&self) {
        self.progress.send_modify(|_| {});
    }

    pub fn seq(&self) -> u64 {
        self.read(|fold| fold.seq)
    }

    pub fn events(&self, after: Option<u64>) -> Events {
        Events::new(self.feed.clone(), self.journal.clone(), after)
    }

    /// The durable entries after `seq`.
    pub fn pages_after(&self, seq: u64) -> Pages {
        Pages::new(self.journal.clone(), self.pod.clone(), seq, self.feed.published())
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
