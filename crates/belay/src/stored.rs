//! What can be done with a pod in a journal, whether or not it is running.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::event::{Event, State};
use crate::fold::Fold;
use crate::fold::entry::Entry;
use crate::fold::inbox::check_room;
use crate::journal::{Head, Journal, Record, no_such_pod};
use crate::mail::{notification, post, read_mail};
use crate::name::check_name;
use crate::pages::Pages;
use crate::pen::Pen;
use crate::status::Summary;

impl Head {
    /// The pod in brief, as of its last write.
    pub fn summary(&self) -> Result<Summary> {
        if self.summary.is_empty() {
            return Ok(Summary::default());
        }
        serde_json::from_str(&self.summary).map_err(|error| {
            Error::storage(format!("the summary of the pod `{}` is damaged: {error}", self.name))
        })
    }
}

/// A pod as its journal had it when this was opened.
pub struct StoredPod {
    journal: Arc<dyn Journal>,
    head: Head,
}

impl StoredPod {
    /// Finds the pod. This does not disturb its host.
    pub async fn open(journal: impl Journal, name: &str) -> Result<Self> {
        Self::in_journal(Arc::new(journal), name).await
    }

    pub(crate) async fn in_journal(journal: Arc<dyn Journal>, name: &str) -> Result<Self> {
        check_name(name)?;
        let head = journal.head(name).await?.ok_or_else(|| no_such_pod(name))?;
        Ok(Self { journal, head })
    }

    /// Its head.
    pub fn head(&self) -> &Head {
        &self.head
    }

    fn pages(&self, after: u64) -> Pages {
        Pages::new(self.journal.clone(), self.head.name.as_str().into(), after, self.head.last_seq)
    }

    /// Its events after the entry `after`.
    pub fn transcript(&self, after: u64) -> Transcript {
        Transcript(self.pages(after))
    }

    /// Leaves it a notification, which it reads when it starts or is sent
    /// [`Method::Collect`](crate::Method::Collect). Send that afterwards, in case it is running.
    pub async fn notify(&self, text: String, key: Option<String>) -> Result<()> {
        let item = notification(text, key)?;
        let (mail, inbox) =
            (read_mail(&*self.journal, &self.head.name).await?, self.head.summary()?);
        if item.key.is_some() && mail.iter().any(|(_, letter)| letter.key == item.key) {
            return Ok(());
        }
        let bytes = mail.iter().map(|(_, letter)| letter.size()).sum::<usize>();
        check_room(&item, inbox.inbox_items + mail.len(), inbox.inbox_bytes + bytes)?;
        post(&*self.journal, &self.head.name, item).await
    }

    /// Makes a new, idle pod with this one's settings and its history through the end of `turn`,
    /// or of its last turn that ended. Inbox, jobs, children, approvals and spend are not copied.
    pub async fn fork(&self, name: &str, turn: Option<u64>) -> Result<()> {
        check_name(name)?;
        if self.journal.head(name).await?.is_some_and(|head| head.last_seq > 0) {
            return Err(Error::invalid(format!("there is a pod named `{name}` already")));
        }
        let mut records = self.records_through(turn).await?;
        let (parser, mut fold) = (self.pages(0), Fold::default());
        for record in &records {
            fold.apply(parser.entry(record)?);
        }
        let mut pen = Pen::new(name.into(), fold);
        pen.give_up();
        pen.set_status(State::Idle, None, None);
        pen.begin();
        pen.append(Entry::Settings(Box::new(self.head.summary()?.settings)));
        let mut batch = pen.take(self.journal.claim(name).await?);
        records.append(&mut batch.records);
        batch.records = records;
        self.journal.append(name, Arc::new(batch)).await
    }

    async fn records_through(&self, wanted: Option<u64>) -> Result<Vec<Record>> {
        let (mut pages, mut records, mut kept) = (self.pages(0), Vec::new(), 0);
        let mut page = pages.next().await?;
        while !page.is_empty() {
            for record in page {
                let entry = pages.entry(&record)?;
                records.push(record);
                match entry {
                    Entry::TurnEnd { turn, .. } if Some(turn) == wanted => return Ok(records),
                    Entry::TurnEnd { .. } => kept = records.len(),
                    _ => {}
                }
            }
            page = pages.next().await?;
        }
        if let Some(turn) = wanted {
            let pod = &self.head.name;
            return Err(Error::not_found(format!("the pod `{pod}` has no turn {turn} that ended")));
        }
        records.truncate(kept);
        Ok(records)
    }
}

/// A stored pod's events.
pub struct Transcript(Pages);

impl Transcript {
    /// The next events, or `None` at the end. Cancel safe.
    pub async fn next_page(&mut self) -> Result<Option<Vec<Event>>> {
        let page = self.0.next().await?;
        let events = page.iter().filter_map(|record| self.0.event(record).transpose());
        (!page.is_empty()).then(|| events.collect()).transpose()
    }
}
