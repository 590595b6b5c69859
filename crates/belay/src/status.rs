//! Snapshots of a pod.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::event::{Approval, Child, Job, Reason, State};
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

impl Ending {
    /// For a prompt that no turn has taken.
    pub(crate) fn without_answer(turn: u64, reason: Reason, cause: Option<String>) -> Self {
        Self { turn, reason, cause, answer: String::new() }
    }
}
