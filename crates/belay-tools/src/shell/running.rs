//! The commands and jobs that are running now.

use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use super::capture::Capture;
use crate::lock;
use crate::scope::{Layout, resolve};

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
    pod: String,
    pub command: String,
    /// `None` if it is not confined.
    layout: Option<Arc<Layout>>,
    pub job: Mutex<Option<u64>>,
    pub capture: Mutex<Capture>,
}

#[derive(Clone, Default)]
pub(crate) struct Running(Arc<Mutex<Vec<Weak<Entry>>>>);

impl Running {
    /// It is listed until the entry is dropped.
    pub(super) fn add(
        &self,
        pod: &str,
        command: &str,
        layout: Option<Arc<Layout>>,
        capture: Capture,
    ) -> Arc<Entry> {
        let (pod, command, capture) = (pod.into(), command.into(), capture.into());
        let entry = Arc::new(Entry { pod, command, layout, job: Mutex::default(), capture });
        let mut entries = lock(&self.0);
        entries.retain(|entry| entry.strong_count() > 0);
        entries.push(Arc::downgrade(&entry));
        entry
    }

    pub(super) fn of(&self, pod: &str) -> Vec<Arc<Entry>> {
        lock(&self.0).iter().filter_map(Weak::upgrade).filter(|entry| entry.pod == pod).collect()
    }

    pub fn writers(&self, pod: &str, path: &Path) -> Vec<Writer> {
        let real = resolve(Path::new("/"), path).unwrap_or_else(|_| path.into());
        let writes = |layout: &Arc<Layout>| layout.writes_under(&real);
        let entries =
            self.of(pod).into_iter().filter(|entry| entry.layout.as_ref().is_none_or(writes));
        entries
            .map(|entry| Writer { command: entry.command.clone(), job: *lock(&entry.job) })
            .collect()
    }
}
