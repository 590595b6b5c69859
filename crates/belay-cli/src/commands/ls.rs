//! `belay ls`.

use std::path::PathBuf;

use belay::{Address, Reason, Spend, State};
use serde::Serialize;

use crate::failure::Result;
use crate::home::Store;
use crate::output::{age, cost, first_line, json_line, say, table, tokens};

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
            let setting = |key| summary.settings.host.get(key).and_then(|value| value.as_str());
            pods.push(Listed {
                parent: belay::parent_of(&head.name).map(Into::into),
                folder: setting("folder").map(Into::into),
                model: setting("model").map(Into::into),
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
}

pub async fn ls(store: &Store, json: bool) -> Result {
    let pods = store.list().await?;
    if json {
        return say(json_line(&pods).trim_end());
    }
    let row = |pod: &Listed| {
        let reopens = (pod.status == State::Stopped && pod.paused_by.is_some()).then_some("resume");
        [
            "  ".repeat(pod.name.matches('/').count()) + &pod.name,
            pod.status.to_string(),
            pod.tree_spend.steps.to_string(),
            tokens(pod.tree_spend.input_tokens.saturating_add(pod.tree_spend.output_tokens)),
            cost(pod.tree_spend.cost),
            age(pod.created_ms),
            first_line(pod.waiting_on.as_deref().or(reopens).unwrap_or_default(), 60),
        ]
    };
    let head = ["NAME", "STATUS", "STEPS", "TOKENS", "COST", "AGE", "WAITING ON"].map(String::from);
    say(table(&Vec::from_iter([head].into_iter().chain(pods.iter().map(row)))))
}
