//! Reads a pod's entries in order, and never fewer than were written.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::event::{Event, Trigger};
use crate::fold::Fold;
use crate::fold::entry::Entry;
use crate::journal::{Journal, Record, no_such_pod};
use crate::status::Ending;

pub(crate) struct Pages {
    journal: Arc<dyn Journal>,
    pub pod: Arc<str>,
    after: u64,
    through: u64,
}

impl Pages {
    pub fn new(journal: Arc<dyn Journal>, pod: Arc<str>, after: u64, through: u64) -> Self {
        Self { journal, pod, after, through }
    }

    /// The next records, or none at the end. Cancel safe.
    pub async fn next(&mut self) -> Result<Vec<Record>> {
        if self.after >= self.through {
            return Ok(Vec::new());
        }
        let mut page = self.journal.read(&self.pod, self.after).await?;
        page.truncate((self.through - self.after).try_into().unwrap_or(usize::MAX));
        let in_order = page.iter().zip(self.after + 1..).take_while(|(r, seq)| r.seq == *seq);
        let whole = in_order.count();
        if whole == 0 || whole < page.len() {
            return Err(self.damaged(self.after + whole as u64 + 1, "is missing"));
        }
        self.after += whole as u64;
        Ok(page)
    }

    /// A reader of the same pod that has nothing to read: it only parses.
    pub fn parser(&self) -> Self {
        Self::new(self.journal.clone(), self.pod.clone(), 0, 0)
    }

    pub fn entry(&self, record: &Record) -> Result<Entry> {
        // An entry nests deeper than the JSON in it, which may have been at the parser's limit.
        let mut body = serde_json::Deserializer::from_str(&record.body);
        body.disable_recursion_limit();
        serde::Deserialize::deserialize(&mut body).map_err(|error| {
            self.damaged(record.seq, &format!("cannot be read by this version ({error})"))
        })
    }

    pub fn event(&self, record: &Record) -> Result<Option<Event>> {
        Ok(event_of(&self.pod, record, &self.entry(record)?))
    }

    fn damaged(&self, seq: u64, fault: &str) -> Error {
        let (journal, pod) = (self.journal.name(), &self.pod);
        Error::storage(format!("{journal} is damaged: entry {seq} of the pod `{pod}` {fault}"))
    }
}

pub(crate) fn event_of(pod: &Arc<str>, record: &Record, entry: &Entry) -> Option<Event> {
    let (seq, time_ms) = (Some(record.seq), Some(record.time_ms));
    let pod = match entry {
        Entry::AskedBelow { pod, .. } | Entry::AnsweredBelow { pod, .. } => pod.as_str().into(),
        _ => pod.clone(),
    };
    Some(Event { kind: entry.event()?, pod, seq, time_ms })
}

/// Folds all of a pod's entries, parsing each page while the next is read. Reports after the
/// entry `heard` are kept for its parent.
pub(crate) async fn load(
    journal: &Arc<dyn Journal>,
    pod: &Arc<str>,
    heard: Option<u64>,
) -> Result<Fold> {
    let head = journal.head(pod).await?.ok_or_else(|| no_such_pod(pod))?;
    let mut pages = Pages::new(journal.clone(), pod.clone(), 0, head.last_seq);
    let (parser, mut fold) = (pages.parser(), Fold::default());
    fold.outbox.heard = heard;
    let mut page = pages.next().await?;
    while !page.is_empty() {
        let folding = async {
            page.iter().try_for_each(|record| parser.entry(record).map(|entry| fold.apply(entry)))
        };
        (page, ()) = tokio::try_join!(biased; pages.next(), folding)?;
    }
    Ok(fold)
}

/// How the turn that is under way where `pages` begin ended, or the last that resumed it.
pub(crate) async fn ending_from(mut pages: Pages) -> Result<Option<Ending>> {
    let mut fold = Fold::default();
    loop {
        let page = pages.next().await?;
        for record in &page {
            match pages.entry(record)? {
                Entry::TurnStart { trigger, .. } if trigger != Trigger::Resume => {
                    return Ok(fold.last_turn);
                }
                entry => fold.apply(entry),
            }
        }
        if page.is_empty() {
            return Ok(fold.last_turn);
        }
    }
}
