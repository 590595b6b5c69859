//! Snapshots of a pod.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::event::{Approval, Job, Reason, State};
use crate::settings::{Settings, Spend};

/// A pod in brief. The journal keeps the latest, so that listing pods reads no entries.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Summary {
    /// What it is doing, or was when its host ended.
    pub status: State,
    /// Why it is paused: `paused`, `limit` or `error`.
    pub paused_by: Option<Reason>,
    /// What it waits on, or why it is paused, in a few words.
    pub waiting_on: Option<String>,
    /// The number of its latest turn.
    pub turn: u64,
    /// How many items its inbox holds.
    pub inbox_items: usize,
    /// Their size.
    pub inbox_bytes: usize,
    /// What it has used.
    pub spend: Spend,
    /// What it and its descendants have used, which is what its limits count.
    pub tree_spend: Spend,
    /// The names of its children that are open, and so are hosted whenever it is.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub open_children: Vec<String>,
    /// Its settings.
    pub settings: Settings,
}

/// A live pod in full.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Status {
    /// Its name.
    pub name: String,
    /// The brief part.
    #[serde(flatten)]
    pub summary: Summary,
    /// Whether nothing runs, is about to, or is waited for, in it or its descendants.
    pub quiet: bool,
    /// The model of its next request.
    pub model: String,
    /// About how many tokens that request holds.
    pub context_tokens: u64,
    /// How many it may hold, if that is known.
    pub context_window: Option<u64>,
    /// The last entry of its journal.
    pub seq: u64,
    /// Input that has not entered history, oldest first.
    pub inbox: Vec<InboxItem>,
    /// The ids of the calls that have no result yet.
    pub calls: Vec<String>,
    /// Open questions, its descendants' too.
    pub approvals: Vec<Approval>,
    /// Running jobs, and the latest that ended.
    pub jobs: Vec<Job>,
    /// Its children, but for those that were stopped.
    pub children: Vec<Child>,
    /// How its latest turn ended.
    pub last_turn: Option<Ending>,
}

/// Input that waits in the inbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InboxItem {
    /// What to withdraw it by.
    pub id: u64,
    /// `queue`, `steer`, `interrupt`, `notification` or `compact`.
    pub kind: String,
    /// The start of its text.
    pub text: String,
    /// Whether it starts no turn, and waits for the next one.
    pub held: bool,
}

/// How a turn ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ending {
    /// The turn's number.
    pub turn: u64,
    /// Why it ended.
    pub reason: Reason,
    /// The limit or error, in words.
    pub cause: Option<String>,
    /// The text of its last reply.
    pub answer: String,
}

/// A child pod, as its parent knows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Child {
    /// Its whole name: its parent's, `/`, and its own.
    pub name: String,
    /// Whether it is hosted whenever its parent is. Until it is stopped, it holds its scope.
    pub open: bool,
    /// The real paths where it writes, and no sibling does.
    pub scope: Vec<PathBuf>,
    /// What its host needs to describe it again, such as its model.
    pub settings: Map<String, Value>,
    /// What it is doing.
    #[serde(flatten)]
    pub standing: Standing,
}

impl Child {
    /// Whether `path` is in its scope, or holds part of it.
    pub fn overlaps(&self, path: &Path) -> bool {
        self.scope.iter().any(|own| own.starts_with(path) || path.starts_with(own))
    }
}

/// What a child and its descendants are doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Standing {
    /// The child's own state.
    pub status: State,
    /// Whether its parent has more to wait for.
    pub busy: bool,
    /// The number of its latest turn.
    pub turn: u64,
    /// What they have used.
    pub spend: Spend,
    /// The ancestor whose Resume continues it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused_with: Option<String>,
    /// The first of them that is paused with work undone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stalled: Option<Stall>,
}

impl Standing {
    /// Whether they could be stopped with no work left undone.
    pub(crate) fn is_idle(&self) -> bool {
        matches!(self.status, State::Idle | State::Paused) && !self.busy && self.stalled.is_none()
    }
}

/// A pod that is paused with work undone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stall {
    /// Its name.
    pub pod: String,
    /// `paused`, `limit` or `error`.
    pub reason: Reason,
    /// The limit or error, in words.
    pub cause: Option<String>,
}
