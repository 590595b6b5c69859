//! Stands in for `cluster.rs` in a build without that feature, so that no other file need know.

use std::collections::HashSet;

use belay::Sqlite;
use belay::socket::Client;

use crate::args;
use crate::config::Options;
use crate::failure::{Failure, Result};
use crate::home::Store;

const NOT_BUILT: &str = "this belay was built without `--features cluster`";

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

    pub async fn start(&self, _: &str, _: &Options) -> Result<Option<Client>> {
        match *self {}
    }

    pub async fn up(&self) -> Result<HashSet<String>> {
        match *self {}
    }
}

pub async fn work(_: &Store, _: args::Worker) -> Result {
    Err(Failure::usage(NOT_BUILT))
}
