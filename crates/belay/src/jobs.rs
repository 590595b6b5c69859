//! Background jobs: calls that outlive their turn, and end with the pod.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use belay_call::{Handle, Outcome, Report, Task};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::error::{Error, ErrorKind, Result};
use crate::event::Job;
use crate::fold::entry::Entry;
use crate::ledger::Ledger;
use crate::util::{clip, lock};

/// The most jobs that a pod runs at once.
pub const MAX_JOBS: usize = 64;

/// How a job ended by itself.
#[derive(Clone, Debug)]
pub struct JobEnd {
    /// Completes "Job 3 (its label) …", as in `exited with status 0`.
    pub how: String,
    /// Its last output.
    pub output: String,
}

/// Who stops a job, which decides what the model is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stopper {
    Model,
    User,
    Shutdown,
}

type Running = (Handle, Option<Stopper>);

/// A pod's background jobs.
#[derive(Clone)]
pub struct Jobs {
    ledger: Arc<Ledger>,
    /// May be locked inside the ledger's lock, never the other way round.
    running: Arc<Mutex<BTreeMap<u64, Running>>>,
    watchers: TaskTracker,
    shutdown: CancellationToken,
}

impl Jobs {
    pub(crate) fn new(ledger: Arc<Ledger>) -> Self {
        let (running, watchers, shutdown) = Default::default();
        Self { ledger, running, watchers, shutdown }
    }

    pub(crate) fn attend(&self, mut task: Task<()>) {
        let shutdown = self.shutdown.clone();
        self.watchers.spawn(async move {
            shutdown.run_until_cancelled(task.wait()).await;
            task.handle().interrupt();
            task.wait().await;
        });
    }

    /// Fails if there is no room for another job. Ask before starting its work.
    pub fn check_room(&self) -> Result<()> {
        if lock(&self.running).len() >= MAX_JOBS {
            let message = format!("{MAX_JOBS} jobs are running: stop one first");
            return Err(Error::new(ErrorKind::Full, message));
        }
        Ok(())
    }

    /// Spawns `task` as a job, and returns its number. If it is `waited` for, its end wakes the
    /// pod. `output` is the file that it prints to.
    pub fn start(
        &self,
        label: &str,
        waited: bool,
        output: Option<&Path>,
        mut task: Task<JobEnd>,
    ) -> Result<u64> {
        self.check_room()?;
        let (label, output) = (clip(label, 200), output.map(|path| path.display().to_string()));
        let id = self.ledger.write(|pen| {
            let id = pen.jobs.next_id();
            pen.append(Entry::Job(Job { id, label, waited, output, ended: None }));
            let mut running = lock(&self.running);
            let stopper = self.watchers.is_closed().then_some(Stopper::Shutdown);
            stopper.inspect(|_| task.handle().interrupt());
            running.insert(id, (task.handle(), stopper));
            id
        });
        task.spawn();
        let jobs = self.clone();
        self.watchers.spawn(async move { jobs.record_end(id, waited, task.join().await) });
        Ok(id)
    }

    fn record_end(&self, id: u64, was_waited: bool, report: Report<JobEnd>) {
        let stopper = lock(&self.running).remove(&id).and_then(|(_, stopper)| stopper);
        let stopped = match stopper {
            Some(Stopper::Shutdown) => "was stopped, because the pod shut down",
            Some(Stopper::User) => "was stopped by the user",
            Some(Stopper::Model) => "was stopped",
            None => "was stopped, because it timed out",
        };
        let (how, output) = match report.outcome {
            Outcome::Ok(JobEnd { how, output }) => (how, Some(output)),
            Outcome::Error(error) => (format!("failed: {error:#}"), None),
            Outcome::Abandoned(output) => {
                ("would not stop, and may still be running".into(), output)
            }
            Outcome::Interrupted(output) | Outcome::Killed(output) => (stopped.into(), output),
            Outcome::NotStarted | Outcome::Denied(_) => (stopped.into(), None),
        };
        let is_news = stopper.map_or(was_waited, |stopper| stopper != Stopper::Model);
        let report = is_news.then(|| output.unwrap_or_default());
        let may_wake = stopper != Some(Stopper::Shutdown);
        self.ledger.write(|pen| pen.end_job(id, &how, report.as_deref(), may_wake));
        self.ledger.attention.notify_one();
    }

    /// Running jobs, and the latest that ended.
    pub fn list(&self) -> Vec<Job> {
        self.ledger.read(|fold| fold.jobs.list())
    }

    /// The job with this number.
    pub fn get(&self, id: u64) -> Result<Job> {
        let job = self.ledger.read(|fold| fold.jobs.get(id).cloned());
        job.ok_or_else(|| Error::not_found(format!("there is no job {id}")))
    }

    /// Stops a job on the model's behalf, and waits for its end, of which no notification tells.
    pub async fn stop(&self, id: u64) -> Result<Job> {
        self.interrupt(id, Stopper::Model)?;
        self.ended(id).await
    }

    pub(crate) fn interrupt(&self, id: u64, by: Stopper) -> Result<()> {
        if let Some((handle, stopper)) = lock(&self.running).get_mut(&id) {
            stopper.get_or_insert(by);
            handle.cancel();
        }
        self.get(id).map(drop)
    }

    pub(crate) async fn ended(&self, id: u64) -> Result<Job> {
        self.ledger.until(|fold| (!fold.jobs.is_running(id)).then_some(())).await?;
        self.get(id)
    }

    /// Interrupts what the pod attends when it is dropped, unless it is disarmed.
    pub(crate) fn guard(&self) -> DropGuard {
        self.shutdown.clone().drop_guard()
    }

    /// Interrupts every job, and any that starts later.
    pub(crate) fn shut_down(&self) {
        let mut running = lock(&self.running);
        self.watchers.close();
        self.shutdown.cancel();
        for (handle, stopper) in running.values_mut() {
            stopper.get_or_insert(Stopper::Shutdown);
            handle.interrupt();
        }
    }

    /// After [`shut_down`](Self::shut_down): waits until every end is recorded.
    pub(crate) async fn all_ended(&self) {
        self.watchers.wait().await;
    }
}
