//! The commands and jobs that are running now.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use anyhow::{Result, ensure};
use belay::{Excerpt, PodContext};

use super::capture::Capture;
use crate::lock;
use crate::sandbox::Confinement;
use crate::scope::resolve;

/// How much of a command a message quotes.
const MAX_QUOTED: usize = 200;

/// Why a pod is to pause before its next request.
pub(super) type Alarm = Arc<Mutex<Option<String>>>;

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

    fn writes_under(&self, real: &Path) -> bool {
        self.confinement.as_ref().is_none_or(|confinement| confinement.writes_under(real))
    }

    fn describe(&self) -> String {
        let what = lock(&self.job).map_or("a command".into(), |id| format!("job {id}"));
        format!("{what} (`{}`)", Excerpt::of(&self.command, MAX_QUOTED))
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

    pub fn check_no_writers(&self, pod: &str, scope: &[PathBuf]) -> Result<()> {
        let entries = self.of(pod);
        for path in scope {
            let real = resolve(Path::new("/"), path).unwrap_or_else(|_| path.clone());
            let writers = entries.iter().filter(|entry| entry.writes_under(&real));
            let writers = Vec::from_iter(writers.map(|entry| entry.describe())).join(", ");
            ensure!(
                writers.is_empty(),
                "`{pod}` still runs what can write in the scope {}: {writers}. Wait for that, or \
                 stop it",
                path.display()
            );
        }
        Ok(())
    }
}
