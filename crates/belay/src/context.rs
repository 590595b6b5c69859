//! What tools and hooks may use of their pod.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fmt, io};

use serde_json::Value;
use tempfile::TempDir;

use crate::error::Error;
use crate::feed::Events;
use crate::fold::entry::Entry;
use crate::jobs::Jobs;
use crate::ledger::Ledger;
use crate::settings::Settings;
use crate::tool::{AnyTool, Registry};
use crate::tree::{Children, Family};
use crate::util::lock;

/// A pod from the inside. Holding one does not keep the pod running.
#[derive(Clone)]
pub struct PodContext {
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) jobs: Jobs,
    pub(crate) registry: Arc<Mutex<Registry>>,
    pub(crate) family: Arc<Family>,
    output: Arc<OutputDir>,
}

enum OutputDir {
    Kept(PathBuf),
    Temporary(Mutex<Option<TempDir>>),
}

impl PodContext {
    pub(crate) fn new(ledger: Arc<Ledger>, output_dir: Option<&Path>, family: Family) -> Self {
        let temporary = || OutputDir::Temporary(Mutex::default());
        let output = Arc::new(output_dir.map_or_else(temporary, |dir| OutputDir::Kept(dir.into())));
        let (jobs, family) = (Jobs::new(ledger.clone()), Arc::new(family));
        Self { jobs, ledger, registry: Arc::default(), family, output }
    }

    /// The pod's name.
    pub fn name(&self) -> &str {
        &self.ledger.pod
    }

    /// Its settings as they are now.
    pub fn settings(&self) -> Settings {
        self.ledger.read(|fold| fold.settings.clone())
    }

    /// Its background jobs.
    pub fn jobs(&self) -> &Jobs {
        &self.jobs
    }

    /// The pod that spawned it, and hosts it.
    pub fn parent(&self) -> Option<&Self> {
        self.family.parent.as_ref()
    }

    /// Its children, if [`Builder::children`](crate::Builder::children) lets it have any.
    pub fn children(&self) -> Children {
        Children(self.clone())
    }

    /// Its events from now on.
    pub fn events(&self) -> Events {
        self.ledger.events(None)
    }

    /// Runs `task` for as long as the pod does, such as a server behind some of its tools. Unlike a
    /// job, it is not recorded or shown. Shutdown interrupts it, and waits for its end.
    pub fn attend(&self, task: belay_call::Task<()>) {
        self.jobs.attend(task);
    }

    /// Replaces the tools of the set called `set`, from the next request on, as when a server
    /// that offers tools is late. That starts a new prefix, which costs the provider's cache.
    pub fn set_tools(&self, set: &str, tools: Vec<AnyTool>) -> Result<(), Error> {
        lock(&self.registry).set_tools(set, tools)
    }

    /// Adds a paragraph to the system prompt until the pod stops, for tools that need one. Keep it
    /// the same from start to start, and providers' caches hold.
    pub fn add_to_system(&self, paragraph: &str) {
        lock(&self.registry).add_to_system(paragraph);
    }

    /// Warns the people who watch it, now or later.
    pub fn alert(&self, text: impl Into<String>) {
        self.ledger.feed.alert(text.into());
    }

    /// A private folder for output that is too long for the model: in the pod's runtime
    /// directory, or else one that goes with the pod.
    pub fn output_dir(&self) -> io::Result<PathBuf> {
        match &*self.output {
            OutputDir::Kept(dir) => std::fs::create_dir_all(dir).map(|()| dir.clone()),
            OutputDir::Temporary(slot) => {
                let mut slot = lock(slot);
                let dir = slot.take().map_or_else(crate::runtime_dir::private_temp_dir, Ok)?;
                Ok(slot.insert(dir).path().into())
            }
        }
    }

    /// What a tool last noted under `key`.
    pub fn memo(&self, key: &str) -> Option<Value> {
        self.ledger.read(|fold| fold.memos.get(key).cloned())
    }

    /// Notes a small value in the journal. It is durable no later than the call's result.
    pub fn set_memo(&self, key: &str, value: Value) {
        self.ledger.write(|pen| {
            if pen.memos.get(key) != Some(&value) {
                pen.append(Entry::Memo { key: key.into(), value });
            }
        });
    }
}

impl fmt::Debug for PodContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PodContext").field(&self.name()).finish()
    }
}
