//! Where pods are stored: one append-only list of records for each.
//!
//! [`Sqlite`] is the usual journal and [`Memory`] the default. To bring your own, implement
//! [`Journal`]: records are opaque text to it.

mod memory;
mod sqlite;
mod tables;

use std::sync::Arc;

pub use futures_util::future::BoxFuture;
pub use memory::Memory;
pub use sqlite::Sqlite;

use crate::error::{Error, ErrorKind, Result};

/// One entry of a pod's journal, or one letter in its mail.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// Entries count from 1 with no gaps. Letters only need to rise.
    pub seq: u64,
    /// Milliseconds since 1970.
    pub time_ms: u64,
    /// JSON, to be given back unchanged.
    pub body: String,
}

/// What an owner writes at once: all of it, or none.
#[derive(Clone, Debug)]
pub struct Batch {
    /// From [`Journal::claim`].
    pub epoch: u64,
    /// The next records. Any that come again, as after an error, replace those of the same `seq`.
    pub records: Vec<Record>,
    /// JSON that replaces [`Head::summary`].
    pub summary: String,
    /// Letters up to this one are in the records now, and can be deleted.
    pub mail_taken: u64,
}

/// What a journal knows of a pod without reading its records.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Head {
    /// The pod's name.
    pub name: String,
    /// Its last record, or 0.
    pub last_seq: u64,
    /// From its last batch, or empty.
    pub summary: String,
    /// When it was first claimed, in milliseconds since 1970.
    pub created_ms: u64,
    /// The time of its last record.
    pub updated_ms: u64,
}

/// Durable storage for pods.
pub trait Journal: Send + Sync + 'static {
    /// What to call it in messages, such as its path.
    fn name(&self) -> String;

    /// Makes the caller the pod's one owner, creating the pod if need be, and returns an epoch
    /// that no earlier owner had.
    fn claim<'a>(&'a self, pod: &'a str) -> BoxFuture<'a, Result<u64>>;

    /// Returns once the batch, and all before it, would survive a power cut. Fails with [`fenced`]
    /// if the epoch is not the latest.
    fn append<'a>(&'a self, pod: &'a str, batch: Arc<Batch>) -> BoxFuture<'a, Result<()>>;

    /// As [`append`](Self::append), but may return once the batch would survive the death of this
    /// process, if that is quicker. Says whether it would survive a power cut too.
    fn stage<'a>(&'a self, pod: &'a str, batch: Arc<Batch>) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move { self.append(pod, batch).await.map(|()| true) })
    }

    /// The pod's head, if there is such a pod.
    fn head<'a>(&'a self, pod: &'a str) -> BoxFuture<'a, Result<Option<Head>>>;

    /// The next records after `after`, in order: a page of any size, empty only at the end.
    fn read<'a>(&'a self, pod: &'a str, after: u64) -> BoxFuture<'a, Result<Vec<Record>>>;

    /// Durably adds a letter to the pod's mail. Anyone may, so a stopped pod can be notified.
    fn post<'a>(&'a self, pod: &'a str, body: String) -> BoxFuture<'a, Result<()>>;

    /// The letters that have not been deleted, in order.
    fn mail<'a>(&'a self, pod: &'a str) -> BoxFuture<'a, Result<Vec<Record>>>;
}

/// The error for an append by an owner that has been replaced.
pub fn fenced(pod: &str) -> Error {
    Error::new(ErrorKind::Owned, format!("another host has taken over the pod `{pod}`"))
}

/// The error for a pod that the journal does not have.
pub fn no_such_pod(pod: &str) -> Error {
    Error::not_found(format!("there is no pod named `{pod}`"))
}
