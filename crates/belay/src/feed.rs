//! Events on their way to clients.
//!
//! The pod never waits for a client. One that falls behind the bounded broadcast catches up from
//! the journal, and then from a snapshot of the reply in flight.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use futures_util::Stream;
use tokio::sync::broadcast::{self, error::RecvError};

use crate::error::Result;
use crate::event::{Event, EventKind};
use crate::journal::Journal;
use crate::pages::Pages;
use crate::util::lock;

const BACKLOG: usize = 256;
const RECENT_ALERTS: usize = 32;

pub(crate) struct Feed {
    pod: Arc<str>,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    /// The last entry that is durable.
    published: u64,
    /// Made for the first client, and dropped with the last: an unwatched pod pays nothing.
    clients: Option<broadcast::Sender<Arc<Event>>>,
    in_flight: Pieces<String>,
    /// The alerter.
    alerts: VecDeque<Event>,
    alert_count: usize,
    closed: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Pieces<T> {
    pub reasoning: T,
    pub text: T,
}

impl EventKind {
    /// Whether after this the pieces streamed so far are either recorded or void.
    #[doc(hidden)]
    pub fn ends_attempt(&self) -> bool {
        matches!(self, Self::Usage { .. } | Self::Retry { .. } | Self::TurnEnd { .. })
    }
}

impl Inner {
    fn send(&mut self, event: Event) {
        if self.clients.as_ref().is_some_and(|clients| clients.send(Arc::new(event)).is_err()) {
            self.clients = None;
        }
    }
}

impl Feed {
    pub fn new(pod: Arc<str>, published: u64) -> Self {
        Self { pod, inner: Mutex::new(Inner { published, ..Inner::default() }) }
    }

    /// Publishes the events of entries that have become durable.
    pub fn publish(&self, through: u64, events: impl IntoIterator<Item = Event>) {
        let mut inner = lock(&self.inner);
        inner.published = through;
        for event in events {
            if event.kind.ends_attempt() {
                inner.in_flight = Pieces::default();
            }
            inner.send(event);
        }
    }

    /// The last entry that is durable.
    pub fn published(&self) -> u64 {
        lock(&self.inner).published
    }

    /// Publishes an event that is in no journal.
    pub fn live(&self, kind: EventKind) {
        let event = self.unrecorded(kind);
        let mut inner = lock(&self.inner);
        match &event.kind {
            EventKind::Text { text } => inner.in_flight.text += text,
            EventKind::Reasoning { text } => inner.in_flight.reasoning += text,
            EventKind::Alert { .. } => {
                inner.alert_count += 1;
                inner.alerts.push_back(event.clone());
                if inner.alerts.len() > RECENT_ALERTS {
                    inner.alerts.pop_front();
                }
            }
            _ => {}
        }
        inner.send(event);
    }

    pub fn alert(&self, text: String) {
        tracing::warn!(pod = &*self.pod, "{text}");
        self.live(EventKind::Alert { text });
    }

    /// Clients get what was published, and then the end of their stream.
    pub fn close(&self) {
        let mut inner = lock(&self.inner);
        (inner.closed, inner.clients) = (true, None);
    }

    fn unrecorded(&self, kind: EventKind) -> Event {
        Event { kind, pod: self.pod.clone(), seq: None, time_ms: None }
    }
}

/// A pod's events, in order, however slowly they are read.
pub struct Events {
    feed: Arc<Feed>,
    journal: Arc<dyn Journal>,
    last_seq: u64,
    /// How much of the reply in flight this client has had.
    seen: Pieces<usize>,
    alerts_seen: usize,
    /// Read in this order: what is ready, the journal, the snapshot, then the broadcast.
    ready: VecDeque<Event>,
    behind: Option<(Pages, Pieces<String>, Vec<Event>)>,
    live: Option<broadcast::Receiver<Arc<Event>>>,
}

impl Events {
    /// From after the entry `after`, or else from now.
    pub(crate) fn new(feed: Arc<Feed>, journal: Arc<dyn Journal>, after: Option<u64>) -> Self {
        let last_seq = after.unwrap_or_else(|| feed.published());
        let (seen, ready) = Default::default();
        let mut events =
            Self { feed, journal, last_seq, seen, alerts_seen: 0, ready, behind: None, live: None };
        events.catch_up();
        events
    }

    fn catch_up(&mut self) {
        let mut inner = lock(&self.feed.inner);
        let pod = self.feed.pod.clone();
        let pages = Pages::new(self.journal.clone(), pod, self.last_seq, inner.published);
        let missed = (inner.alert_count - self.alerts_seen).min(inner.alerts.len());
        let alerts = inner.alerts.range(inner.alerts.len() - missed..).cloned().collect();
        self.alerts_seen = inner.alert_count - missed;
        self.behind = Some((pages, inner.in_flight.clone(), alerts));
        self.live = (!inner.closed).then(|| {
            inner.clients.get_or_insert_with(|| broadcast::Sender::new(BACKLOG)).subscribe()
        });
    }

    /// The next event, or `None` once the pod has stopped and all were read. Fails only if the
    /// journal cannot be read, and ends there. Cancel safe.
    pub async fn next(&mut self) -> Option<Result<Event>> {
        self.read(true).await
    }

    /// As [`next`](Self::next), but `None` also when all that has happened so far was read.
    #[doc(hidden)]
    pub async fn next_published(&mut self) -> Option<Result<Event>> {
        self.read(false).await
    }

    async fn read(&mut self, waits: bool) -> Option<Result<Event>> {
        loop {
            let event = if let Some(event) = self.ready.pop_front() {
                event
            } else if self.behind.is_some() {
                if let Err(error) = self.read_behind().await {
                    (self.behind, self.live) = (None, None);
                    return Some(Err(error));
                }
                continue;
            } else {
                match self.live.as_mut().filter(|live| waits || !live.is_empty())?.recv().await {
                    Ok(event) => Arc::unwrap_or_clone(event),
                    Err(RecvError::Closed) => return None,
                    Err(RecvError::Lagged(_)) => {
                        self.catch_up();
                        continue;
                    }
                }
            };
            if let Some(event) = self.unseen(event) {
                return Some(Ok(event));
            }
        }
    }

    async fn read_behind(&mut self) -> Result<()> {
        let Some((pages, in_flight, alerts)) = &mut self.behind else { return Ok(()) };
        let page = pages.next().await?;
        for record in &page {
            self.ready.extend(pages.event(record)?);
        }
        if page.is_empty() {
            let rest = |all: &str, seen| all.get(seen..).unwrap_or_default().to_owned();
            let reasoning =
                EventKind::Reasoning { text: rest(&in_flight.reasoning, self.seen.reasoning) };
            let text = EventKind::Text { text: rest(&in_flight.text, self.seen.text) };
            self.ready.extend(alerts.drain(..));
            self.ready.extend([reasoning, text].map(|piece| self.feed.unrecorded(piece)));
            self.behind = None;
        }
        Ok(())
    }

    /// What this client has not had of `event`: a recorded block repeats its streamed pieces.
    fn unseen(&mut self, mut event: Event) -> Option<Event> {
        if let Some(seq) = event.seq {
            if seq <= self.last_seq {
                return None;
            }
            self.last_seq = seq;
        }
        let (text, seen) = match &mut event.kind {
            EventKind::Text { text } => (text, &mut self.seen.text),
            EventKind::Reasoning { text } => (text, &mut self.seen.reasoning),
            kind => {
                self.alerts_seen += usize::from(matches!(kind, EventKind::Alert { .. }));
                if kind.ends_attempt() {
                    self.seen = Pieces::default();
                }
                return Some(event);
            }
        };
        if event.seq.is_some() {
            let repeated = text.floor_char_boundary(*seen);
            text.drain(..repeated);
            *seen -= repeated;
        } else {
            *seen += text.len();
        }
        (!text.is_empty()).then_some(event)
    }

    /// The same events as a [`Stream`].
    pub fn into_stream(self) -> impl Stream<Item = Result<Event>> + Send {
        futures_util::stream::unfold(self, async |mut events| Some((events.next().await?, events)))
    }
}

impl std::fmt::Debug for Events {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Events").field("last_seq", &self.last_seq).finish_non_exhaustive()
    }
}
