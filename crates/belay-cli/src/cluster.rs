//! Pods on a fleet: how commands reach them, and `belay worker`.

use std::collections::HashSet;

use belay::journal::Journal;
use belay::socket::Client;
use belay::{Builder, Error, ErrorKind, RuntimeDir};
use belay_temporal::{Opening, Postgres, Worker};
use serde_json::Value;
use tracing_subscriber::filter::LevelFilter;

use crate::args;
use crate::config::{self, Options};
use crate::failure::{Failure, Result};
use crate::home::Store;
use crate::host::{Host, check_base_url, current_folder};
use crate::link::has_gone;
use crate::signals::Signals;
use crate::storage::Storage;

#[derive(Clone, Debug)]
pub struct Cluster(belay_temporal::Cluster);

impl Cluster {
    pub async fn open(url: &str) -> Result<Self> {
        let named = |error: Error| Error::new(error.kind(), format!("BELAY_CLUSTER: {error}"));
        Ok(Self(belay_temporal::Cluster::connect(url).await.map_err(named)?))
    }

    pub fn journal(&self) -> &Postgres {
        self.0.journal()
    }

    pub async fn connect(&self, name: &str) -> Result<Option<Client>> {
        Ok(self.0.client(name).await?)
    }

    /// `None` if it stopped again at once. A new pod is told this process's folder and variables,
    /// which a host on this machine would inherit.
    pub async fn start(&self, name: &str, flags: &Options) -> Result<Option<Client>> {
        let mut flags = flags.clone();
        if self.journal().head(name).await?.is_none() {
            let Options { model, base_url, approve, .. } = Options::read(config::environment()?)?;
            flags.folder = Some(flags.folder.map_or_else(current_folder, Ok)?);
            flags.model = flags.model.or(model);
            flags.base_url = flags.base_url.or(base_url);
            flags.approve = flags.approve.or(approve);
            check_base_url(&flags)?;
        }
        match self.0.start(name, serde_json::to_value(flags).map_err(Failure::usage)?).await {
            Err(error) if has_gone(&error) => Ok(None),
            started => Ok(Some(started?)),
        }
    }

    pub async fn up(&self) -> Result<HashSet<String>> {
        Ok(self.0.up().await?)
    }
}

pub async fn work(store: &Store, args::Worker { max_pods, fail_over }: args::Worker) -> Result {
    let unset = || Failure::usage("set BELAY_CLUSTER to the URL of a PostgreSQL database");
    let cluster = store.cluster().ok_or_else(unset)?;
    // Pods' locks are in the home, and a worker that froze would keep them from another.
    let _alone = RuntimeDir::lock(store.home.state.join("worker")).map_err(|error| {
        let taken = Failure::usage("another worker has this BELAY_HOME: give each its own");
        if error.kind() == ErrorKind::Owned { taken } else { error.into() }
    })?;
    let log = tracing_subscriber::fmt().with_max_level(LevelFilter::WARN).with_ansi(false);
    let _ = log.with_writer(std::io::stderr).try_init();
    let journal = Storage::Cluster { cluster: cluster.clone(), is_worker: true };
    let (mut signals, host) = (Signals::catch()?, Host::new(Store { journal, ..store.clone() }));
    let worker = Worker::new(cluster.0.clone(), move |opening| describe(host.clone(), opening))
        .max_pods(max_pods.unwrap_or(Worker::MAX_PODS))
        .fail_over(fail_over.map_or(Worker::FAIL_OVER, |span| span.0));
    Ok(worker.run(signals.next()).await?)
}

async fn describe(host: Host, Opening { name, args, .. }: Opening) -> anyhow::Result<Builder> {
    let flags = args.filter(|args| *args != Value::Null).map(serde_json::from_value).transpose()?;
    let dir = RuntimeDir::lock(host.store.home.runtime_dir(&name))?;
    Ok(host.prepare_in(dir, &name, &flags.unwrap_or_default()).await?)
}
