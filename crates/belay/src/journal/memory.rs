//! A journal that lasts as long as the process.

use std::collections::HashMap;
use std::future::ready;
use std::sync::{Arc, Mutex};

use super::{Batch, BoxFuture, Head, Journal, Record, fenced, no_such_pod};
use crate::error::Result;
use crate::util::{lock, now_ms};

const PAGE: usize = 1024;

#[derive(Debug, Default)]
struct Stored {
    head: Head,
    epoch: u64,
    records: Vec<Record>,
    mail: Vec<Record>,
    letters: u64,
}

/// A journal in memory. Clones share it, so a pod can be reopened from one.
#[derive(Clone, Debug, Default)]
pub struct Memory(Arc<Mutex<HashMap<String, Stored>>>);

impl Memory {
    fn with<T: Send + 'static>(
        &self,
        pod: &str,
        work: impl FnOnce(&mut Stored) -> Result<T>,
    ) -> BoxFuture<'_, Result<T>> {
        Box::pin(ready(lock(&self.0).get_mut(pod).ok_or_else(|| no_such_pod(pod)).and_then(work)))
    }
}

impl Journal for Memory {
    fn name(&self) -> String {
        "the journal in memory".into()
    }

    fn claim<'a>(&'a self, pod: &'a str) -> BoxFuture<'a, Result<u64>> {
        let head = Head { name: pod.into(), created_ms: now_ms(), ..Head::default() };
        lock(&self.0).entry(pod.into()).or_insert(Stored { head, ..Stored::default() });
        self.with(pod, |stored| {
            stored.epoch += 1;
            Ok(stored.epoch)
        })
    }

    fn append<'a>(&'a self, pod: &'a str, batch: Arc<Batch>) -> BoxFuture<'a, Result<()>> {
        self.with(pod, |stored| {
            if batch.epoch != stored.epoch {
                return Err(fenced(pod));
            }
            for record in &batch.records {
                stored.records.truncate(record.seq.saturating_sub(1) as usize);
                stored.records.push(record.clone());
                (stored.head.last_seq, stored.head.updated_ms) = (record.seq, record.time_ms);
            }
            stored.head.summary.clone_from(&batch.summary);
            stored.mail.retain(|letter| letter.seq > batch.mail_taken);
            Ok(())
        })
    }

    fn head<'a>(&'a self, pod: &'a str) -> BoxFuture<'a, Result<Option<Head>>> {
        Box::pin(ready(Ok(lock(&self.0).get(pod).map(|stored| stored.head.clone()))))
    }

    fn read<'a>(&'a self, pod: &'a str, after: u64) -> BoxFuture<'a, Result<Vec<Record>>> {
        self.with(pod, |stored| {
            Ok(stored.records.iter().skip(after as usize).take(PAGE).cloned().collect())
        })
    }

    fn post<'a>(&'a self, pod: &'a str, body: String) -> BoxFuture<'a, Result<()>> {
        self.with(pod, |stored| {
            stored.letters += 1;
            stored.mail.push(Record { seq: stored.letters, time_ms: now_ms(), body });
            Ok(())
        })
    }

    fn mail<'a>(&'a self, pod: &'a str) -> BoxFuture<'a, Result<Vec<Record>>> {
        self.with(pod, |stored| Ok(stored.mail.clone()))
    }
}
