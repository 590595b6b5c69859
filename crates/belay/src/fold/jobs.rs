//! A pod's jobs: those that run, and the latest that ended.

use std::collections::{BTreeMap, VecDeque};

use crate::event::Job;

/// How many jobs stay listed after their end.
const MAX_ENDED: usize = 32;

#[derive(Debug, Default)]
pub(crate) struct JobList {
    jobs: BTreeMap<u64, Job>,
    /// In the order of their ends.
    ended: VecDeque<u64>,
    last_id: u64,
}

impl JobList {
    pub fn next_id(&self) -> u64 {
        self.last_id + 1
    }

    pub fn get(&self, id: u64) -> Option<&Job> {
        self.jobs.get(&id)
    }

    pub fn list(&self) -> Vec<Job> {
        self.jobs.values().cloned().collect()
    }

    pub fn running(&self) -> impl Iterator<Item = &Job> {
        self.jobs.values().filter(|job| job.ended.is_none())
    }

    pub fn is_running(&self, id: u64) -> bool {
        self.get(id).is_some_and(|job| job.ended.is_none())
    }

    pub(super) fn stop_waiting(&mut self) {
        self.jobs.values_mut().for_each(|job| job.waited = false);
    }

    pub(super) fn note(&mut self, job: Job) {
        self.last_id = self.last_id.max(job.id);
        self.ended.extend(job.ended.is_some().then_some(job.id));
        self.jobs.insert(job.id, job);
        if self.ended.len() > MAX_ENDED
            && let Some(earliest) = self.ended.pop_front()
        {
            self.jobs.remove(&earliest);
        }
    }
}
