//! Writes entries: each is folded in at once, and kept until the journal has it.

use std::ops::Deref;
use std::sync::Arc;

use belay_model::Part;

use crate::event::{Event, Job, Outcome, Reason, State};
use crate::fold::Fold;
use crate::fold::children::Report;
use crate::fold::entry::{Entry, Item, Urgency};
use crate::journal::{Batch, Record};
use crate::pages::event_of;
use crate::util::{now_ms, to_json};

pub(crate) const NOT_STARTED: &str = "This call was cancelled before it started. Nothing was done.";
const UNKNOWN: &str = "The host died while this call may have been running. It may have had some \
                       or all of its effects: check before repeating it.";

pub(crate) struct Pen {
    pod: Arc<str>,
    fold: Fold,
    unwritten: Vec<Record>,
    unpublished: Vec<Event>,
    /// The last entry that is to be stored at once, and the last that is to be synced.
    pub to_store: u64,
    pub to_sync: u64,
    /// The request for a compaction that the unfinished turn has begun. It stays in the inbox
    /// through a pause or a crash.
    pub compacting: Option<u64>,
}

impl Deref for Pen {
    type Target = Fold;

    fn deref(&self) -> &Fold {
        &self.fold
    }
}

impl Pen {
    pub fn new(pod: Arc<str>, fold: Fold) -> Self {
        let (unwritten, unpublished) = Default::default();
        Self { pod, fold, unwritten, unpublished, to_store: 0, to_sync: 0, compacting: None }
    }

    pub fn name(&self) -> &str {
        &self.pod
    }

    /// Returns the entry's sequence number.
    pub fn append(&mut self, entry: Entry) -> u64 {
        let record = Record { seq: self.seq + 1, time_ms: now_ms(), body: to_json(&entry) };
        self.unpublished.extend(event_of(&self.pod, &record, &entry));
        match entry.urgency() {
            Urgency::Soon => {}
            Urgency::Store => self.to_store = record.seq,
            Urgency::Sync => self.to_sync = record.seq,
        }
        self.unwritten.push(record);
        self.fold.apply(entry);
        self.seq
    }

    pub fn unwritten(&self) -> usize {
        self.unwritten.len()
    }

    /// Everything unwritten.
    pub fn take(&mut self, epoch: u64) -> Batch {
        let (summary, mail_taken) = (to_json(&self.summary()), self.inbox.mail_taken);
        Batch { epoch, records: std::mem::take(&mut self.unwritten), summary, mail_taken }
    }

    /// Undoes [`take`](Self::take), for records that are to be written again.
    pub fn put_back(&mut self, records: impl IntoIterator<Item = Record>) {
        self.unwritten.splice(..0, records);
    }

    /// The events of the entries through `seq` that have not been taken yet.
    pub fn take_events(&mut self, seq: u64) -> Vec<Event> {
        let count = self.unpublished.partition_point(|event| event.seq <= Some(seq));
        self.unpublished.drain(..count).collect()
    }

    /// The next report that is among the entries through `durable`.
    pub fn next_report(&mut self, durable: u64) -> Option<Report> {
        self.fold.outbox.reports.pop_front_if(|report| report.seq <= durable)
    }

    pub fn begin(&mut self) {
        self.append(Entry::Born { uid: format!("{:016x}", fastrand::u64(..)) });
    }

    pub fn enqueue(&mut self, item: Item) -> u64 {
        let input = self.inbox.next_id();
        self.append(Entry::Queued { input, item: Box::new(item) });
        input
    }

    /// Moves letters into the inbox, each once. They were accepted, so no cap refuses them.
    pub fn take_mail(&mut self, mail: Vec<(u64, Item)>) {
        for (letter, item) in mail {
            if letter > self.inbox.mail_taken {
                if !self.inbox.has_seen(item.key.as_ref()) {
                    self.enqueue(item);
                }
                self.append(Entry::MailTaken { letter });
            }
        }
    }

    pub fn set_status(&mut self, status: State, reason: Option<Reason>, cause: Option<String>) {
        if status != self.status {
            self.append(Entry::Status { status, reason, cause });
        }
    }

    /// Says whose Resume lifts this pod's pause: its own, or an ancestor's too.
    pub fn set_paused_with(&mut self, pod: &str) {
        let pod = (pod != self.name()).then(|| pod.to_owned());
        if pod != self.paused_with {
            self.append(Entry::PausedWith { pod });
        }
    }

    /// Records a call's result, unless it has one: that is what makes it exactly one.
    pub fn close_call(&mut self, id: &str, outcome: Outcome, content: Vec<Part>) {
        if self.history.open_call(id).is_some() {
            self.append(Entry::Result { call: id.into(), outcome, content });
        }
    }

    /// Closes a call that was cancelled before it could commit.
    pub fn skip_call(&mut self, id: &str) {
        self.close_call(id, Outcome::NotStarted, vec![NOT_STARTED.into()]);
    }

    fn close_calls(&mut self, intended: bool, outcome: Outcome, text: &str) {
        let open = self.history.open_calls().filter(|open| open.intended || !intended);
        for id in Vec::from_iter(open.map(|open| open.call.id.clone())) {
            self.close_call(&id, outcome, vec![text.into()]);
        }
    }

    /// Closes the calls that may have started, when nobody is left to say how they ended.
    pub fn lose_calls(&mut self) {
        self.close_calls(true, Outcome::Unknown, UNKNOWN);
    }

    pub fn end_compaction(&mut self) {
        if let Some(input) = self.compacting.take().filter(|&input| self.inbox.get(input).is_some())
        {
            self.append(Entry::Withdrawn { input });
        }
    }

    /// Closes the unfinished turn, if there is one. None of its calls may be running.
    pub fn give_up(&mut self) {
        self.close_calls(false, Outcome::NotStarted, NOT_STARTED);
        self.end_compaction();
        if self.history.owed {
            self.append(Entry::GaveUp);
        }
    }

    /// Records a job's end, and with `report` tells the model. That wakes the pod if it waits for
    /// the job and `may_wake`.
    pub fn end_job(&mut self, id: u64, how: &str, report: Option<&str>, may_wake: bool) {
        let Some(job) = self.jobs.get(id).cloned() else { return };
        if let Some(report) = report {
            let text = format!("Job {id} ({}) {how}.\n{report}", job.label);
            let item = Item::notification(format!("job {id}"), text.trim_end().into());
            self.enqueue(Item { held: !(job.waited && may_wake), ..item });
        }
        self.append(Entry::Job(Job { ended: Some(how.into()), ..job }));
    }
}
