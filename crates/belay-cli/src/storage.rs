//! Where pods are kept: on this machine, or in the cluster that `BELAY_CLUSTER` names.

use std::sync::Arc;

use belay::journal::{Batch, BoxFuture, Head, Journal, Record};
use belay::{Error, Sqlite};

use crate::cluster::Cluster;

#[derive(Clone, Debug)]
pub enum Storage {
    Local(Sqlite),
    /// A worker shares the journal, but the pods that it reaches are its own.
    Cluster {
        cluster: Cluster,
        is_worker: bool,
    },
}

impl Storage {
    pub async fn list(&self) -> Result<Vec<Head>, Error> {
        match self {
            Self::Local(file) => file.list().await,
            Self::Cluster { cluster, .. } => cluster.journal().list().await,
        }
    }

    pub async fn remove(&self, pod: &str) -> Result<(), Error> {
        match self {
            Self::Local(file) => file.remove(pod).await,
            Self::Cluster { cluster, .. } => cluster.journal().remove(pod).await,
        }
    }

    pub async fn shrink(&self) -> Result<(), Error> {
        if let Self::Local(file) = self { file.shrink().await } else { Ok(()) }
    }

    pub async fn close(&self) {
        if let Self::Local(file) = self {
            file.close().await;
        }
    }

    fn journal(&self) -> &dyn Journal {
        match self {
            Self::Local(file) => file,
            Self::Cluster { cluster, .. } => cluster.journal(),
        }
    }
}

impl Journal for Storage {
    fn name(&self) -> String {
        self.journal().name()
    }

    fn claim<'a>(&'a self, pod: &'a str) -> BoxFuture<'a, Result<u64, Error>> {
        self.journal().claim(pod)
    }

    fn append<'a>(&'a self, pod: &'a str, batch: Arc<Batch>) -> BoxFuture<'a, Result<(), Error>> {
        self.journal().append(pod, batch)
    }

    fn stage<'a>(&'a self, pod: &'a str, batch: Arc<Batch>) -> BoxFuture<'a, Result<bool, Error>> {
        self.journal().stage(pod, batch)
    }

    fn head<'a>(&'a self, pod: &'a str) -> BoxFuture<'a, Result<Option<Head>, Error>> {
        self.journal().head(pod)
    }

    fn read<'a>(&'a self, pod: &'a str, after: u64) -> BoxFuture<'a, Result<Vec<Record>, Error>> {
        self.journal().read(pod, after)
    }

    fn post<'a>(&'a self, pod: &'a str, body: String) -> BoxFuture<'a, Result<(), Error>> {
        self.journal().post(pod, body)
    }

    fn mail<'a>(&'a self, pod: &'a str) -> BoxFuture<'a, Result<Vec<Record>, Error>> {
        self.journal().mail(pod)
    }
}
