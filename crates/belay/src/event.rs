//! What clients see of a pod.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::settings::Spend;

/// Something that happened in a pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
    /// The pod's name. An `approval` or `answered` of a descendant has the descendant's.
    pub pod: Arc<str>,
    /// Its place in the journal, where it is durable. Live events have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    /// When it was recorded, in milliseconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_ms: Option<u64>,
}

/// The kinds of [`Event`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum EventKind {
    /// A turn began. Exactly one `turn_end` follows.
    TurnStart { turn: u64, trigger: Trigger },
    /// A user's message entered history. `input` is its id in the inbox.
    User { text: String, input: u64 },
    /// A notification entered history.
    Notification { text: String, input: u64 },
    /// The pod or a hook told the model something.
    Note { text: String },
    /// The next piece of the answer. One with no `seq` is provisional until a `text`, `reasoning`,
    /// `tool_call` or `usage` that has one; a `retry`, a `turn_end` or a reconnection voids it.
    Text { text: String },
    /// The next piece of the model's reasoning, provisional as `text` is.
    Reasoning { text: String },
    /// The model asked for a call. `arguments` is a string if they were not a JSON object.
    ToolCall { id: String, name: String, arguments: Value },
    /// A running call printed something. Live only, and skipped in a flood.
    ToolOutput { id: String, text: String },
    /// A call's one result, as the model is told it.
    ToolResult { id: String, outcome: Outcome, output: String },
    /// What one model request used. `cost` is in US dollars, and null if the price is unknown.
    Usage { input_tokens: u64, cached_tokens: u64, output_tokens: u64, cost: Option<f64> },
    /// A request failed and is tried again after `delay_ms`.
    Retry { attempt: u32, delay_ms: u64, cause: String },
    /// A call waits for someone to allow it.
    Approval(Approval),
    /// Someone answered the question `id`, or the descendant that asked it has withdrawn it.
    Answered { id: String, allowed: bool },
    /// An item was accepted into the inbox.
    Queued { input: u64, text: String },
    /// An item left the inbox without entering history, or a prompt with no reply left history.
    Withdrawn { input: u64 },
    /// A background job began or ended.
    Job(Job),
    /// Earlier history was replaced, for the model, by this summary.
    Compaction { summary: String },
    /// A child pod was spawned, or stands otherwise than before.
    Child(Box<Child>),
    /// A child pod reported.
    PodEvent { child: String, event: PodEvent },
    /// The pod's state changed.
    Status { status: State, cause: Option<String> },
    /// A warning for people. Live only; recent ones are replayed to new clients.
    Alert { text: String },
    /// A turn ended. The pod's state has changed by now.
    TurnEnd { turn: u64, reason: Reason, cause: Option<String> },
    /// An event of a later version.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

/// What a pod is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Between turns: input starts one.
    #[default]
    Idle,
    /// In a turn, or stopping one.
    Running,
    /// Nothing wakes it but Run or Resume.
    Paused,
    /// No process hosts it.
    Stopped,
}

/// What started a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    /// A user's input.
    Run,
    /// A user's input that displaced a running or paused turn.
    InterruptAndRun,
    /// A notification, a job's exit or a child's report.
    Notification,
    /// Resume.
    Resume,
}

/// Why a turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// The model had no more to do.
    Finished,
    /// By Pause or Shutdown. Resume continues it.
    Paused,
    /// It was given up.
    Cancelled,
    /// A limit or the loop guard stopped it. The pod is paused.
    Limit,
    /// It failed. The pod is paused.
    Error,
}

/// What became of a tool call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// It returned a result.
    Ok,
    /// It failed, or its name or arguments were wrong.
    Error,
    /// A hook or a person refused it.
    Denied,
    /// Nothing was done.
    NotStarted,
    /// It had started, may have had effects, and stopped when asked.
    Interrupted,
    /// It had started, may have had effects, and was stopped by force.
    Killed,
    /// It may still be running.
    Abandoned,
    /// The host died while it may have been running.
    Unknown,
}

/// A question that a call waits on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    /// What to answer. A child pod's is its name, `:` and a number.
    pub id: String,
    /// The call's id.
    pub call: String,
    /// What is asked.
    pub question: String,
    /// What an answer of "always" would allow from now on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
}

/// Work that outlives its turn, and ends with the pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Job {
    /// Its number in this pod.
    pub id: u64,
    /// What it runs.
    pub label: String,
    /// Whether its end wakes the pod.
    pub waited: bool,
    /// The file that holds what it printed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// How it ended, once it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<String>,
}

/// What a child pod tells its parent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum PodEvent {
    /// A turn of the child was `finished`, with this answer, or `cancelled`.
    TurnEnded { reason: Reason, answer: String },
    /// The child failed, or reached a limit, and is paused.
    Errored { cause: String },
    /// The child was shut down.
    ShutDown,
    /// The child handed part of its scope on to the pod `to`, or with none, has it back. This
    /// wakes nobody.
    ScopeSubDelegated { to: String, scope: Vec<PathBuf> },
}

macro_rules! display_as_in_json {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
display_as_in_json!(State, Trigger, Reason, Outcome);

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
