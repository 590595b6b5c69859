//! Passes a reply's pieces to clients: the first at once, and a flood in batches.

use std::convert::Infallible;
use std::mem::take;
use std::sync::Mutex;
use std::time::Duration;

use belay_model::{Model, Progress, Usage};
use tokio::sync::Notify;

use crate::event::EventKind;
use crate::feed::Pieces;
use crate::fold::entry::Entry;
use crate::ledger::Ledger;
use crate::pen::Pen;
use crate::util::lock;

/// Well under a frame.
const BATCH: Duration = Duration::from_millis(4);

pub(super) struct Relay<'a> {
    ledger: &'a Ledger,
    model: &'a Model,
    /// A summary's text is no answer, so only its retries are passed on.
    shows_text: bool,
    /// What is unsent, and the last entry that must reach clients before it.
    unsent: Mutex<(Pieces<String>, u64)>,
    arrived: Notify,
}

impl<'a> Relay<'a> {
    pub fn new(ledger: &'a Ledger, model: &'a Model, shows_text: bool) -> Self {
        let unsent = Mutex::new((Pieces::default(), ledger.seq()));
        Self { ledger, model, shows_text, unsent, arrived: Notify::new() }
    }

    pub fn watch(&self, progress: Progress<'_>) {
        let (pieces, after) = &mut *lock(&self.unsent);
        match progress {
            Progress::Text(piece) if self.shows_text => pieces.text += piece,
            Progress::Reasoning(piece) if self.shows_text => pieces.reasoning += piece,
            Progress::Text(_) | Progress::Reasoning(_) => return,
            Progress::Retry { attempt, delay, cause, usage } => {
                *pieces = Pieces::default();
                *after = self.ledger.write(|pen| {
                    let (delay_ms, cause) = (delay.as_millis() as u64, cause.to_string());
                    // First, since a `usage` would confirm the pieces that this voids.
                    pen.append(Entry::Retry { attempt, delay_ms, cause });
                    record_failed_attempt(pen, self.model, usage);
                    pen.seq
                });
            }
        }
        self.arrived.notify_one();
    }

    /// Polled beside the request. What it has not sent by the end comes with the recorded reply.
    pub async fn run(&self) -> Infallible {
        loop {
            self.arrived.notified().await;
            let after = lock(&self.unsent).1;
            self.ledger.durable(after).await;
            let Pieces { reasoning, text } = match &mut *lock(&self.unsent) {
                (pieces, latest) if *latest == after => take(pieces),
                _ => continue,
            };
            if !reasoning.is_empty() {
                self.ledger.feed.live(EventKind::Reasoning { text: reasoning });
            }
            if !text.is_empty() {
                self.ledger.feed.live(EventKind::Text { text });
            }
            tokio::time::sleep(BATCH).await;
        }
    }
}

/// Tokens that were billed count, though nothing came of them.
pub(super) fn record_failed_attempt(pen: &mut Pen, model: &Model, usage: Usage) {
    if usage != Usage::default() {
        pen.append(Entry::Spent { step: false, usage, cost: model.cost(&usage) });
    }
}
