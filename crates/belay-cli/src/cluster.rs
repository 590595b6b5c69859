//! How commands reach the pods of a cluster.

use std::collections::HashSet;

use belay::Error;
use belay::socket::Client;
use belay_temporal::Postgres;
use serde_json::Value;

use crate::failure::Result;

#[derive(Clone, Debug)]
pub struct Cluster(pub belay_temporal::Cluster);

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

    pub async fn start(&self, name: &str, flags: Value) -> Result<Client, Error> {
        self.0.start(name, flags).await
    }

    pub async fn up(&self) -> Result<HashSet<String>> {
        Ok(self.0.up().await?)
    }
}
