//! The commands and jobs that are running now.

use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use belay::PodContext;

use super::capture::Capture;
use crate::lock;
use crate::sandbox::Confinement;
use crate::scope::resolve;

/// Why a pod is to pause before its next request.
pub(super) type Alarm = Arc<Mutex<Option<String>>>;

/// A running command or job that can write somewhere.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Writer {
    /// Its command line.
    pub command: String,
    /// Its number, if it is a job.
    pub job: Option<u64>,
}

/// A command, for as long as any of its processes may be running.
pub(super) struct Entry {
    pod: PodContext,
    pub command: String,
    pub confinement: Option<Confinement>,
    alarm: Alarm,
    pub job: Mutex<Option<u64>>,
    pub capture: Mutex<Capture>,
}

impl Entry {
    /// Reports protected paths that have changed, and says whether the command must be stopped.
    pub fn check(&self) -> bool {
        let breaches = self.confinement.iter().flat_map(|confinement| confinement.watch.check());
        let mut has_planted = false;
        for breach in breaches {
            lock(&self.capture).push(format!("\n[{breach}]\n").as_bytes());
            self.pod.alert(breach.to_string());
            lock(&self.alarm).get_or_insert(breach.to_string());
            has_planted |= breach.set_aside.is_some();
        }
        has_planted
    }
}

#[derive(Clone, Default)]
pub(crate) struct Running(Arc<Mutex<Vec<Weak<Entry>>>>);

impl Running {
    /// It is listed until the entry is dropped.
    pub(super) fn add(
        &self,
        pod: &PodContext,
        command: &str,
        confinement: Option<Confinement>,
        alarm: &Alarm,
    ) -> Arc<Entry> {
        let entry = Arc::new(Entry {
            pod: pod.clone(),
            command: command.into(),
            confinement,
            alarm: alarm.clone(),
            job: Mutex::default(),
            capture: Capture::new(pod.clone()).into(),
        });
        let mut entries = lock(&self.0);
        entries.retain(|entry| entry.strong_count() > 0);
        entries.push(Arc::downgrade(&entry));
        entry
    }

    pub(super) fn of(&self, pod: &str) -> Vec<Arc<Entry>> {
        lock(&self.0)
            .iter()
            .filter_map(Weak::upgrade)
            .filter(|entry| entry.pod.name() == pod)
            .collect()
    }

    pub fn writers(&self, pod: &str, path: &Path) -> Vec<Writer> {
        let real = resolve(Path::new("/"), path).unwrap_or_else(|_| path.into());
        let writes = |confinement: &Confinement| confinement.writes_under(&real);
        let entries =
            self.of(pod).into_iter().filter(|entry| entry.confinement.as_ref().is_none_or(writes));
        entries
            .map(|entry| Writer { command: entry.command.clone(), job: *lock(&entry.job) })
            .collect()
    }
}
