//! Reaches pods wherever they are, through the same [`Client`] as a pod on this machine.

mod gateway;
mod send;
mod watch;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use belay::socket::Client;
use belay::{Error, ErrorKind, Method, root_of};
use serde_json::Value;
use temporalio_client::envconfig::LoadClientConfigProfileOptions;
use temporalio_client::{ClientOptions, Connection, ConnectionOptions};
use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::bell::Bell;
use crate::order::Order;
use crate::{Postgres, Result, workflow};

/// How long a call to Temporal may take, with the SDK's retries.
const TEMPORAL_PATIENCE: Duration = Duration::from_secs(15);

/// One PostgreSQL database and one Temporal namespace. Clones share their connections.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) db: Postgres,
    pub(crate) bell: Arc<Bell>,
    temporal: Arc<Temporal>,
}

/// Connected at first use: a pod that a worker has is reached without it.
struct Temporal {
    options: (ConnectionOptions, ClientOptions),
    client: OnceCell<temporalio_client::Client>,
}

impl Cluster {
    /// Connects to the database at `url`, as [`Postgres::connect`] does. Temporal is found as its
    /// own tools find it: by `TEMPORAL_ADDRESS`, `TEMPORAL_NAMESPACE` and so on, or `temporal.toml`.
    pub async fn connect(url: &str) -> Result<Self> {
        let (connection, client) = ClientOptions::load_from_config(
            LoadClientConfigProfileOptions::default(),
        )
        .map_err(|error| Error::new(ErrorKind::Invalid, format!("Temporal's settings: {error}")))?;
        Ok(Self::new(Postgres::connect(url).await?, connection, client))
    }

    /// As [`connect`](Self::connect), but reads no environment and no file.
    pub fn new(db: Postgres, connection: ConnectionOptions, client: ClientOptions) -> Self {
        let temporal = Temporal { options: (connection, client), client: OnceCell::new() };
        Self { bell: Arc::new(Bell::new(db.server.clone())), db, temporal: Arc::new(temporal) }
    }

    /// Its pods' journal, for [`belay::StoredPod`] and to list them.
    pub fn journal(&self) -> &Postgres {
        &self.db
    }

    /// Creates the pod, or reopens one that was stopped, and returns once a worker has opened it.
    /// That worker is given `args`. A pod that is up is left as it is.
    pub async fn start(&self, pod: &str, args: Value) -> Result<Client> {
        belay::check_name(pod)?;
        if root_of(pod) != pod {
            belay::StoredPod::open(self.db.clone(), pod).await?;
        }
        let order = Order { method: Method::Collect {}, start: Some(args) };
        self.send(pod, order).await?.reply().await?;
        gateway::open(self.clone(), pod.into())
    }

    /// A client of the pod, unless it is stopped or there is none. It outlasts any worker.
    pub async fn client(&self, pod: &str) -> Result<Option<Client>> {
        belay::check_name(pod)?;
        self.is_up(pod).await?.then(|| gateway::open(self.clone(), pod.into())).transpose()
    }

    /// The pods that were started and not stopped, whether or not a worker has them now.
    pub async fn up(&self) -> Result<HashSet<String>> {
        let pods = self.db.query("SELECT belay.up(root) FROM belay.trees", &[]).await?;
        Ok(pods.iter().map(|row| row.get(0)).collect())
    }

    async fn is_up(&self, pod: &str) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT FROM belay.up($1) name WHERE name = $2)";
        self.db.value(sql, &[&root_of(pod), &pod]).await
    }

    async fn wake(&self, root: &str) -> Result {
        self.with_temporal(async |temporal| workflow::wake(temporal, root).await).await
    }

    pub(crate) async fn with_temporal<T>(
        &self,
        call: impl AsyncFnOnce(&temporalio_client::Client) -> anyhow::Result<T>,
    ) -> Result<T> {
        let Temporal { options: (connection, options), client } = &*self.temporal;
        let connect = || async {
            let connection = Connection::connect(connection.clone()).await?;
            anyhow::Ok(temporalio_client::Client::new(connection, options.clone())?)
        };
        let called = async { call(client.get_or_try_init(connect).await?).await };
        let called = timeout(TEMPORAL_PATIENCE, called).await;
        called
            .unwrap_or_else(|_| anyhow::bail!("it does not answer"))
            .map_err(|e| self.temporal_failed(&e))
    }

    pub(crate) fn temporal_failed(&self, error: &anyhow::Error) -> Error {
        let target = &self.temporal.options.0.target;
        let (host, port) = (target.host_str().unwrap_or_default(), target.port_or_known_default());
        let status = error
            .chain()
            .find_map(|cause| cause.downcast_ref::<temporalio_client::tonic::Status>());
        let cause =
            status.map_or_else(|| error.root_cause().to_string(), |status| status.message().into());
        let port = port.unwrap_or_default();
        Error::new(ErrorKind::Storage, format!("cannot use Temporal at {host}:{port}: {cause}"))
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cluster").field(&self.db).finish()
    }
}
