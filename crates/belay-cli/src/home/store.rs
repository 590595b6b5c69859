//! The pods of a home: their records, their locks, and the way to their hosts.

use std::fs;
use std::path::Path;
use std::time::Duration;

use belay::journal::Journal;
use belay::socket::Client;
use belay::{Address, ErrorKind, RuntimeDir, Settings, Sqlite, StoredPod};
use tokio::time::{Instant, sleep, timeout_at};

use super::folders::{Home, short_name};
use crate::cluster::Cluster;
use crate::failure::{Failure, Result};
use crate::storage::Storage;

/// How long a host that holds a pod's lock may take to listen, or to finish stopping.
const HANDOVER: Duration = Duration::from_secs(30);
const LOOK_AGAIN: Duration = Duration::from_millis(5);

/// Who has a pod.
pub enum Claim {
    /// This process, until this is dropped.
    Ours(RuntimeDir),
    /// The host at the other end.
    Theirs(Client),
}

/// A home whose journal is open. What starts, stops or changes its pods is in `link`.
#[derive(Clone, Debug)]
pub struct Store {
    pub home: Home,
    pub journal: Storage,
}

impl Store {
    /// The one that the environment names.
    pub async fn open() -> Result<Self> {
        let home = Home::find()?;
        match std::env::var_os("BELAY_CLUSTER").unwrap_or_default().to_string_lossy().trim() {
            "" => Self::local(home),
            url => {
                let cluster = Cluster::open(url).await?;
                Ok(Self { home, journal: Storage::Cluster { cluster, is_worker: false } })
            }
        }
    }

    pub fn local(home: Home) -> Result<Self> {
        let (pods, path) = (home.state_dir("pods")?, home.journal_path());
        // To SQLite an empty file is a new database. Pods' folders are made after it has content.
        let had_pods = fs::read_dir(&pods).is_ok_and(|mut pods| pods.next().is_some());
        if had_pods && fs::metadata(&path).is_ok_and(|file| file.len() == 0) {
            let path = path.display();
            return Err(Failure::failed(format!(
                "the journal {path} is damaged: it is empty. Restore it, or delete it to start anew"
            )));
        }
        Ok(Store { journal: Storage::Local(Sqlite::open(path)?), home })
    }

    /// The cluster that pods are reached through, if they are.
    pub fn cluster(&self) -> Option<&Cluster> {
        match &self.journal {
            Storage::Cluster { cluster, is_worker: false } => Some(cluster),
            _ => None,
        }
    }

    pub async fn has(&self, name: &str) -> Result<bool> {
        Ok(self.journal.head(name).await?.is_some())
    }

    /// Fails if there is no such pod.
    pub async fn pod(&self, name: &str) -> Result<StoredPod> {
        Ok(StoredPod::open(self.journal.clone(), name).await?)
    }

    /// A name that no pod has, which tells where it works.
    pub async fn new_name(&self, folder: &Path) -> Result<String> {
        let place = short_name(folder);
        loop {
            let tag: String = std::iter::repeat_with(|| fastrand::digit(36)).take(6).collect();
            let name = format!("{place}-{tag}");
            if !self.has(&name).await? {
                return Ok(name);
            }
        }
    }

    /// A connection to the pod's host, if one listens.
    pub async fn connect(&self, name: &str) -> Result<Option<Client>> {
        if let Some(cluster) = self.cluster() {
            return cluster.connect(name).await;
        }
        let Some(address) = Address::read(&self.home.runtime_dir(name)) else {
            return Ok(None);
        };
        match Client::connect(address.socket).await {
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
                    Ok(Err(error)) if has_gone(&error) => sleep(LOOK_AGAIN).await,
                    _ => break,
                },
            }
        }
        Ok(None)
    }

    /// The pod's lock, if its host lets go in time. It is not reached, since a client would keep it.
    pub async fn lock_within(&self, name: &str, patience: Duration) -> Option<RuntimeDir> {
        let give_up = Instant::now() + patience;
        loop {
            match RuntimeDir::lock(self.home.runtime_dir(name)) {
                Err(error) if error.kind() == ErrorKind::Owned && Instant::now() < give_up => {
                    sleep(LOOK_AGAIN).await;
                }
                locked => return locked.ok(),
            }
        }
    }

    /// The settings that the pod remembers, or `None` if it is new.
    pub async fn remembered(&self, name: &str) -> Result<Option<Settings>> {
        let head = self.journal.head(name).await?;
        Ok(head.map(|head| head.summary()).transpose()?.map(|summary| summary.settings))
    }
}

/// Whether the host went away. Only methods that are safe to repeat may be sent again on this.
pub fn has_gone(error: &belay::Error) -> bool {
    matches!(error.kind(), ErrorKind::Stopped | ErrorKind::Connection)
}
