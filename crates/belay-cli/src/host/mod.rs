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
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use belay::call::Keepers;
use belay::journal::Journal;
use belay::{Builder, ErrorKind, Pod, PodContext, PodHandle, RuntimeDir, Settings};
use belay_tools::mcp::Mcp;
use belay_tools::{Approve, Coding, Memory, Rights};
use tokio::time::{Instant, sleep, timeout_at};

use self::hooks::Launcher;
pub use self::models::check_base_url;
pub use self::setup::{Purpose, Setup, current_folder};
pub use self::tree::Watcher;
use crate::config::{Options, Servers, options_of};
use crate::failure::{Failure, Result};
use crate::home::Store;

/// How long a host that holds a pod's lock may take to listen, or to finish stopping.
const HANDOVER: Duration = Duration::from_secs(30);
const LOOK_AGAIN: Duration = Duration::from_millis(5);
/// Kept from commands, hooks and servers, as the vendors' keys are.
const SECRETS: [&str; 6] = [
    "BELAY_BASE_URL",
    "BELAY_CLUSTER",
    "TEMPORAL_API_KEY",
    "TEMPORAL_TLS_CLIENT_KEY_DATA",
    "OTEL_EXPORTER_OTLP_HEADERS",
    "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
];

/// Who has a pod.
pub enum Claim {
    /// This process, until this is dropped.
    Ours(RuntimeDir),
    /// The host at the other end.
    Theirs(belay::socket::Client),
}

impl Store {
    /// A connection to the pod's host, if one listens.
    pub async fn connect(&self, name: &str) -> Result<Option<belay::socket::Client>> {
        if let Some(cluster) = self.cluster() {
            return cluster.connect(name).await;
        }
        let Some(address) = belay::Address::read(&self.home.runtime_dir(name)) else {
            return Ok(None);
        };
        match belay::socket::Client::connect(address.socket).await {
            Err(error) if error.kind() == ErrorKind::Stopped => Ok(None),
            connected => Ok(Some(connected?)),
        }
    }

    /// Takes the pod's lock, or reaches the host that has it.
    pub async fn claim(&self, name: &str) -> Result<Claim> {
        belay::check_name(name)?;
        let give_up = Instant::now() + HANDOVER;
        loop {
            if let Some(client) = self.connect(name).await? {
                return Ok(Claim::Theirs(client));
            }
            match RuntimeDir::lock(self.home.runtime_dir(name)) {
                // A lock gives no event to wait for.
                Err(error) if error.kind() == ErrorKind::Owned && Instant::now() < give_up => {
                    sleep(LOOK_AGAIN).await;
                }
                locked => return Ok(Claim::Ours(locked?)),
            }
        }
    }

    /// The pod's lock, unless a host has it. That a socket listens does not show this: a process
    /// that a dead host had just forked holds it open until its `exec`.
    pub async fn lock_unless_up(&self, name: &str) -> Result<Option<RuntimeDir>> {
        let give_up = Instant::now() + HANDOVER;
        while Instant::now() < give_up {
            match self.claim(name).await? {
                Claim::Ours(dir) => return Ok(Some(dir)),
                Claim::Theirs(mut client) => match timeout_at(give_up, client.status()).await {
                    Ok(Err(error)) if crate::link::has_gone(&error) => sleep(LOOK_AGAIN).await,
                    _ => break,
                },
            }
        }
        Ok(None)
    }

    /// The settings that the pod remembers, or `None` if it is new.
    async fn remembered(&self, name: &str) -> Result<Option<Settings>> {
        let head = self.journal.head(name).await?;
        Ok(head.map(|head| head.summary()).transpose()?.map(|summary| summary.settings))
    }

    /// Opens a stopped pod with no tools and no socket, to change its records. Hold its lock.
    pub async fn open_for_upkeep(&self, name: &str, flags: &Options) -> Result<PodHandle> {
        let remembered = self.remembered(name).await?.unwrap_or_default();
        Setup::check_flags(name, &flags.patch())?;
        let setup = Setup::new(&self.home, &remembered, flags, Purpose::Upkeep)?;
        Ok(self.builder(name, &setup).expecting_input().spawn().await?)
    }

    fn builder(&self, name: &str, setup: &Setup) -> Builder {
        Pod::builder(name, setup.model.clone())
            .journal(self.journal.clone())
            .settings(setup.settings.clone())
            .on_configure(setup.configurer(name))
            .grace(setup.options.grace_or_default().0)
    }
}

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
        let (keepers, loan, memories) = Default::default();
        Self { store, keepers, loan, memories, watcher: None }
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
        let builder = self.store.builder(name, &setup).system(system).tools(|pod| {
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
        let mut memories = self.memories.lock().unwrap_or_else(PoisonError::into_inner);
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
