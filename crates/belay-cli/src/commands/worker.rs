//! `belay worker`.

use belay::{Builder, ErrorKind, RuntimeDir};
use belay_temporal::{Opening, Worker};
use serde_json::Value;
use tracing_subscriber::filter::LevelFilter;

use crate::args;
use crate::failure::{Failure, Result};
use crate::home::Store;
use crate::host::Host;
use crate::signals::Signals;
use crate::storage::Storage;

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
