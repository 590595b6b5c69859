//! Hosts coding pods in this process.

pub mod detached;
mod hooks;
mod models;
mod prompt;
mod setup;
mod skills;
mod tree;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use belay::call::Keepers;
use belay::{Builder, PodContext, RuntimeDir};
use belay_tools::mcp::Mcp;
use belay_tools::{Approve, Coding, Memory, Rights};
use parking_lot::Mutex;

use self::hooks::Launcher;
pub use self::models::check_base_url;
pub use self::setup::{Purpose, Setup};
pub use self::tree::Watcher;
use crate::config::{Options, Servers, options_of};
use crate::failure::{Failure, Result};
use crate::home::Store;

/// Kept from commands, hooks and servers, as the vendors' keys are.
const SECRETS: [&str; 6] = [
    "BELAY_BASE_URL",
    "BELAY_CLUSTER",
    "TEMPORAL_API_KEY",
    "TEMPORAL_TLS_CLIENT_KEY_DATA",
    "OTEL_EXPORTER_OTLP_HEADERS",
    "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
];

/// What an editor gives a pod for as long as it hosts it. The pod does not remember it.
#[derive(Clone, Default)]
pub struct Loan {
    pub dirs: Vec<PathBuf>,
    /// They replace any of the same name in the settings.
    pub servers: Servers,
}

/// What the pods of one process share.
#[derive(Clone)]
pub struct Host {
    pub store: Store,
    keepers: Keepers,
    loan: Loan,
    watcher: Option<Watcher>,
    /// By folder, so that the pods of a project share one search index.
    memories: Arc<Mutex<HashMap<PathBuf, Memory>>>,
}

impl Host {
    pub fn new(store: Store) -> Self {
        Self {
            store,
            keepers: Keepers::default(),
            loan: Loan::default(),
            watcher: None,
            memories: Arc::default(),
        }
    }

    pub fn lending(self, loan: Loan) -> Self {
        Self { loan, ..self }
    }

    pub fn watched_by(self, watcher: Watcher) -> Self {
        Self { watcher: Some(watcher), ..self }
    }

    /// Describes the pod `name`, new or reopened, unless another process hosts it.
    pub async fn prepare(&self, name: &str, flags: &Options) -> Result<Builder> {
        if self.store.cluster().is_some() {
            return Err(Failure::usage(
                "a cluster's pods run on its workers: use `belay start` and `belay send --wait`, \
                 or unset BELAY_CLUSTER to work here",
            ));
        }
        match self.store.lock_unless_up(name).await? {
            Some(dir) => self.prepare_in(dir, name, flags).await,
            None => Err(Failure::failed(format!(
                "`{name}` is up in another process: use `belay send {name}`, or `belay stop {name}`"
            ))),
        }
    }

    /// As [`prepare`](Self::prepare), for a caller that has the pod's lock.
    pub async fn prepare_in(
        &self,
        dir: RuntimeDir,
        name: &str,
        flags: &Options,
    ) -> Result<Builder> {
        let remembered = self.store.remembered(name).await?;
        let is_new = remembered.is_none();
        let described = if belay::parent_of(name).is_some() {
            Err(Failure::usage(format!(
                "`{name}`: only children have a `/` in their name, and `belay send` reaches those"
            )))
        } else {
            Setup::new(&self.store.home, &remembered.unwrap_or_default(), flags, Purpose::Work)
                .and_then(|setup| self.coding_pod(name, setup))
        };
        if described.is_err() && is_new {
            let _ = std::fs::remove_dir_all(dir.path());
        }
        Ok(described?.runtime_dir(dir))
    }

    /// A pod with the system prompt and the tools for coding, and for having children.
    pub fn coding_pod(&self, name: &str, mut setup: Setup) -> Result<Builder> {
        let home = &self.store.home;
        let mut fixed = Rights {
            read: setup.skills.readable().collect(),
            hidden: vec![home.config.clone(), home.state.clone()],
            protected: setup.options.mcp_config.clone().unwrap_or_default(),
            allow: setup.config.merged.allow.clone(),
            allow_outside: setup.config.merged.allow_outside.clone(),
            deny: setup.config.merged.deny.clone(),
            ..Rights::new(&setup.folder)
        };
        fixed.write.extend(self.loan.dirs.clone());
        let coding = Coding::new(move |pod| rights(&fixed, pod)).keepers(self.keepers.clone());
        let coding = coding.hide_env(SECRETS).worktrees(home.worktrees());
        setup.servers.extend(self.loan.servers.clone());
        let builder = self.equipped(name, setup.clone(), &coding, "")?;
        Ok(self.with_children(builder, setup, coding))
    }

    /// `brief` ends its system prompt.
    fn equipped(&self, name: &str, setup: Setup, coding: &Coding, brief: &str) -> Result<Builder> {
        let (home, mut warnings) = (&self.store.home, setup.config.warnings.clone());
        let root = &setup.config.project.root;
        let system = prompt::system(&home.config, root, &setup.folder, &mut warnings)?
            + &setup.skills.listing()
            + brief;
        let builder = setup.builder(&self.store, name).system(system).tools(|pod| {
            warnings.into_iter().for_each(|warning| pod.alert(warning));
            Vec::new()
        });
        let launcher = Launcher {
            keepers: self.keepers.clone(),
            folder: setup.folder.clone(),
            root: root.clone(),
        };
        let builder = hooks::install(builder, setup.config.merged.hooks, launcher);
        let memory = self.memory(&setup.folder).rights(coding.rights());
        let mcp = Mcp::new(setup.servers, setup.folder).keepers(self.keepers.clone());
        let mcp = mcp.hide_env(SECRETS).rights(coding.rights());
        Ok(mcp.install(memory.install(coding.install(builder))))
    }

    fn memory(&self, folder: &Path) -> Memory {
        let mut memories = self.memories.lock();
        let memory = memories.entry(self.store.home.memory_dir(folder));
        memory.or_insert_with_key(|dir| Memory::new(dir)).clone()
    }
}

/// `fixed`, with what Configure can change as it is now.
fn rights(fixed: &Rights, pod: &PodContext) -> Rights {
    let narrowest = |_| Options { approve: Some(Approve::Ask), ..Options::default() };
    let options = options_of(&pod.settings()).unwrap_or_else(narrowest);
    let mut rights = fixed.clone();
    rights.write.extend(options.add_dir.unwrap_or_default());
    rights.approve = options.approve.unwrap_or_default();
    rights.allow_net = options.allow_net.unwrap_or_default();
    rights.read_only = options.read_only.unwrap_or_default();
    rights
}
