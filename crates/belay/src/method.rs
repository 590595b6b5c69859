//! What can be asked of a pod. The socket carries these same types.

use belay_model::Image;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::event::{PodEvent, State};
use crate::status::{Ending, Status};
use crate::util::is_default;

/// A request to a pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "method", content = "params", rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Method {
    /// Gives it a user's input.
    Run(Input),
    /// Gives it data to look at. A `key` that it has seen before makes this a no-op.
    Notify { text: String, key: Option<String> },
    /// Reports for its child `child`. `key` is as for `notify`.
    PodEvent { child: String, event: PodEvent, key: Option<String> },
    /// Interrupts its turn, and keeps it from waking. `gentle` lets running calls finish first.
    Pause {
        #[serde(default)]
        gentle: bool,
    },
    /// Continues a paused turn, and the descendants that its pause stopped.
    Resume {},
    /// Gives up its turn, and holds what the inbox has. With `turn`, only if that is the current
    /// one. With `call`, interrupts that call alone. A second cancel ends the grace.
    Cancel { turn: Option<u64>, call: Option<String> },
    /// Ends its turn and jobs, and stops hosting it.
    Shutdown {},
    /// Changes settings, from the next request on. A null removes one.
    Configure(Map<String, Value>),
    /// Takes an item out of the inbox, or the last prompt out of history if it was cancelled
    /// before any reply.
    Withdraw { input: u64 },
    /// Allows the call that waits on question `id`, and with `always` all that its rule covers.
    Approve {
        id: String,
        #[serde(default)]
        always: bool,
    },
    /// Refuses that call. The model is told `reason`.
    Deny { id: String, reason: Option<String> },
    /// Summarises its history, before the next request or at once if it is idle.
    Compact {},
    /// Stops a background job.
    StopJob { id: u64 },
    /// Starts its descendant `pod`, if that is stopped, and replies once it listens.
    Open { pod: String },
    /// Has it read notifications that were posted to its journal.
    Collect {},
    /// Replies with its status.
    Status {},
    /// Replies with its status, once it is quiet.
    Wait {},
    /// On a socket: sends the events after `after`, or else from now on.
    Subscribe { after: Option<u64> },
}

/// A user's input.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// What the user typed.
    pub text: String,
    /// What to do with it if a turn is running.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: Mode,
    /// Images that go with it: objects with `media_type` and base64 `data`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<std::collections::BTreeMap<String, String>>")]
    pub images: Vec<Image>,
    /// A key that the pod has seen before makes this a no-op, so that sending can be retried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Whether the reply waits for the end of the turn that takes it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wait: bool,
}

impl Input {
    /// Input that joins the running turn's next request.
    pub fn steer(text: impl Into<String>) -> Self {
        Self { mode: Mode::Steer, ..text.into().into() }
    }

    /// Input that displaces the running turn.
    pub fn interrupt(text: impl Into<String>) -> Self {
        Self { mode: Mode::Interrupt, ..text.into().into() }
    }
}

impl From<String> for Input {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl From<&str> for Input {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

/// What becomes of input that arrives during a turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// It gets a turn of its own, later.
    #[default]
    Queue,
    /// It joins the next model request.
    Steer,
    /// The turn is given up, and a new one takes it.
    Interrupt,
}

/// A method's reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Reply {
    /// To `status` and `wait`.
    Status(Box<Status>),
    /// To any other, once its effect has settled and is durable.
    Done(Done),
}

/// What a method did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Done {
    /// The pod's state after it.
    pub status: State,
    /// The inbox item that it made. None if its key had been seen before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<u64>,
    /// For `run` with `wait`: how the turn ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ending: Option<Ending>,
    /// For `withdraw`: the whole text of what was taken back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}
