//! Lists of pods, from the journal's summaries.

use std::path::{Path, PathBuf};

use belay::{Address, Reason, Settings, Spend, State};
use serde::Serialize;
use serde_json::Value;

use super::store::Store;
use crate::failure::Result;

#[derive(Serialize)]
pub struct Listed {
    pub name: String,
    pub status: State,
    pub parent: Option<String>,
    pub pid: Option<u32>,
    pub socket: Option<PathBuf>,
    /// Set also for a stopped pod that will reopen paused.
    pub paused_by: Option<Reason>,
    pub waiting_on: Option<String>,
    pub folder: Option<PathBuf>,
    pub model: Option<String>,
    pub spend: Spend,
    /// With that of its descendants.
    pub tree_spend: Spend,
    pub created_ms: u64,
    pub updated_ms: u64,
}

impl Listed {
    /// Input and output together, with those of its descendants.
    pub fn tokens(&self) -> u64 {
        self.tree_spend.input_tokens.saturating_add(self.tree_spend.output_tokens)
    }
}

/// A root pod that has had a turn. The order is that of their last activity.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Used {
    pub updated_ms: u64,
    pub name: String,
    pub folder: PathBuf,
}

pub fn folder_of(settings: &Settings) -> Option<&Path> {
    settings.host.get("folder")?.as_str().map(Path::new)
}

impl Store {
    /// Every pod, each before its children. No host is asked, so a stuck one holds nothing up.
    pub async fn list(&self) -> Result<Vec<Listed>> {
        let mut heads = self.journal.list().await?;
        heads.sort_by(|a, b| a.name.split('/').cmp(b.name.split('/')));
        let mut pods = Vec::with_capacity(heads.len());
        let in_cluster = match self.cluster() {
            Some(cluster) => Some(cluster.up().await?),
            None => None,
        };
        for head in heads {
            let mut summary = head.summary()?;
            let address =
                Address::read(&self.home.runtime_dir(&head.name)).filter(|_| in_cluster.is_none());
            let is_up = match &in_cluster {
                Some(up) => up.contains(&head.name),
                // A host whose backlog is full is there too.
                None => address.is_some() && !matches!(self.connect(&head.name).await, Ok(None)),
            };
            if !is_up {
                if summary.status == State::Running {
                    summary.paused_by = Some(Reason::Error);
                    summary.waiting_on = Some("the host died in mid-turn".into());
                } else if summary.status == State::Idle {
                    summary.waiting_on = None;
                }
                summary.status = State::Stopped;
            }
            let (pid, socket) = address.filter(|_| is_up).map(|at| (at.pid, at.socket)).unzip();
            pods.push(Listed {
                parent: belay::parent_of(&head.name).map(Into::into),
                folder: folder_of(&summary.settings).map(Into::into),
                model: summary.settings.host.get("model").and_then(Value::as_str).map(Into::into),
                name: head.name,
                status: summary.status,
                pid,
                socket,
                paused_by: summary.paused_by,
                waiting_on: summary.waiting_on,
                spend: summary.spend,
                tree_spend: summary.tree_spend,
                created_ms: head.created_ms,
                updated_ms: head.updated_ms,
            });
        }
        Ok(pods)
    }

    /// The conversations that can be continued, in `within` or anywhere, the latest first.
    pub async fn used(&self, within: Option<&Path>) -> Result<Vec<Used>> {
        let mut used = Vec::new();
        for head in self.journal.list().await? {
            // One damaged pod must not hide the others.
            let summary = head.summary().unwrap_or_default();
            if let Some(folder) = folder_of(&summary.settings)
                && within.is_none_or(|within| within == folder)
                && summary.turn > 0
                && belay::parent_of(&head.name).is_none()
            {
                used.push(Used {
                    updated_ms: head.updated_ms,
                    name: head.name,
                    folder: folder.into(),
                });
            }
        }
        used.sort_unstable_by(|a, b| b.cmp(a));
        Ok(used)
    }
}
