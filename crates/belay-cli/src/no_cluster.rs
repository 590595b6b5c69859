//! Stands in for `cluster.rs` in a build without that feature.

use std::collections::HashSet;

use belay::socket::Client;
use belay::{Error, Sqlite};
use serde_json::Value;

use crate::failure::{Failure, Result};

pub const NOT_BUILT: &str = "this belay was built without `--features cluster`";

/// There can be none.
#[derive(Clone, Debug)]
pub enum Cluster {}

impl Cluster {
    pub async fn open(_: &str) -> Result<Self> {
        Err(Failure::usage(format!("BELAY_CLUSTER is set, but {NOT_BUILT}")))
    }

    pub fn journal(&self) -> &Sqlite {
        match *self {}
    }

    pub async fn connect(&self, _: &str) -> Result<Option<Client>> {
        match *self {}
    }

    pub async fn start(&self, _: &str, _: Value) -> Result<Client, Error> {
        match *self {}
    }

    pub async fn up(&self) -> Result<HashSet<String>> {
        match *self {}
    }
}
