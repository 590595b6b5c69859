//! The journal's entries. This is a stored format: add to it, and never change a meaning.
//!
//! An entry makes at most one event, so a client can resume from any sequence number.

use std::fmt;
use std::sync::Arc;

use belay_model::{Arguments, Block, Image, Message, Part, Stop, ToolCall, ToolSpec, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::event::{Approval, Child, EventKind, Job, Outcome, PodEvent, Reason, State, Trigger};
use crate::method::Mode;
use crate::settings::Settings;
use crate::util::{clip, is_default};

/// How much of an inbox item's text is shown before it enters history.
pub(crate) const PREVIEW: usize = 1000;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    /// A pod begins: afresh, or as a fork that keeps only the history and settings before this.
    Born {
        uid: String,
    },
    Prefix {
        system: String,
        tools: Vec<ToolSpec>,
    },
    Settings(Box<Settings>),
    Status {
        status: State,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<Reason>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cause: Option<String>,
    },
    Queued {
        input: u64,
        item: Box<Item>,
    },
    Withdrawn {
        input: u64,
    },
    /// The last message of the conversation, a prompt that got no reply, leaves it.
    Retracted {
        input: u64,
    },
    /// The pod's mail is in its inbox, through this letter.
    MailTaken {
        letter: u64,
    },
    /// A Cancel: nothing that the pod has by now may start a turn.
    Held,
    /// The unfinished turn will not be continued.
    GaveUp,
    /// `input` is owed no other turn: it joins the next request, whichever turn makes that.
    TurnStart {
        turn: u64,
        trigger: Trigger,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        input: Option<u64>,
    },
    TurnEnd {
        turn: u64,
        reason: Reason,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cause: Option<String>,
    },
    User {
        input: u64,
        content: Vec<Part>,
    },
    Notification {
        input: u64,
        source: String,
        text: String,
    },
    Note {
        text: String,
    },
    /// A reply is its blocks, then its calls, then `Replied`, in one batch. Calls come last, so
    /// that the first of them confirms all the streamed text; `place` restores their order.
    Block(Block),
    Call {
        place: usize,
        call: ToolCall,
    },
    /// `stop` is `None` for a reply that was interrupted.
    Replied {
        model: String,
        stop: Option<Stop>,
        usage: Usage,
        cost: Option<f64>,
    },
    /// A request that left no reply: a summary, which is a step, or a failed attempt.
    Spent {
        step: bool,
        usage: Usage,
        cost: Option<f64>,
    },
    Retry {
        attempt: u32,
        delay_ms: u64,
        cause: String,
    },
    Asked(Approval),
    Answered {
        id: String,
        answer: Answer,
    },
    /// The call may commit once this is durable. It lapses when its turn ends in order.
    Intent {
        call: String,
    },
    Result {
        call: String,
        outcome: Outcome,
        content: Vec<Part>,
    },
    Job(Job),
    Memo {
        key: String,
        value: Value,
    },
    /// The whole new conversation. `prompts` says which of its messages a user wrote.
    Compacted {
        summary: String,
        messages: Vec<Message>,
        prompts: Vec<usize>,
    },
    /// A child's report was received. `key`, or its `entry` in the child's journal, makes that
    /// happen once.
    Reported {
        child: String,
        event: PodEvent,
        key: Option<String>,
        entry: Option<u64>,
    },
    /// A report for the parent, of work that began after the parent's Cancel `since`.
    Report {
        event: PodEvent,
        since: u64,
    },
    /// The Cancel that is this entry of the parent's journal has reached the pod.
    Obeyed {
        cancel: u64,
    },
    /// The ancestor whose Resume lifts the pause that is coming or has come, if it is one.
    PausedWith {
        pod: Option<String>,
    },
    /// Whether the pause that is coming or has come is only for a change of host.
    CarryOn(bool),
    Child(Box<Child>),
    /// A child never began, or was deleted.
    ChildForgotten {
        name: String,
    },
    AskedBelow {
        pod: String,
        approval: Approval,
    },
    AnsweredBelow {
        pod: String,
        id: String,
        allowed: bool,
    },
}

/// What is done about an entry that nobody waits for.
pub(crate) enum Urgency {
    /// It goes with the next write, which is soon.
    Soon,
    /// It is written at once, and synced soon.
    Store,
    Sync,
}

/// Input that has not entered history.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Item {
    pub kind: ItemKind,
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// It starts no turn, and goes with the next one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: bool,
    /// Not stored: whoever waits for a typed answer does not outlive the process.
    #[serde(skip)]
    pub format: Option<Arc<AnswerFormat>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ItemKind {
    Prompt(Mode),
    Notification { source: String },
    Compact,
}

/// What the final answer to a prompt must look like.
pub(crate) struct AnswerFormat {
    pub instruction: String,
    pub fault: Box<FindFault>,
}

/// Says what is wrong with an answer.
type FindFault = dyn Fn(&str) -> Option<String> + Send + Sync;

impl fmt::Debug for AnswerFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.instruction.fmt(f)
    }
}

impl Item {
    pub fn new(kind: ItemKind, text: String) -> Self {
        Self { kind, text, images: Vec::new(), key: None, held: false, format: None }
    }

    pub fn notification(source: impl Into<String>, text: String) -> Self {
        Self::new(ItemKind::Notification { source: source.into() }, text)
    }

    pub fn size(&self) -> usize {
        self.text.len() + self.images.iter().map(|image| image.data.len()).sum::<usize>()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer {
    Once,
    Always,
    Deny(Option<String>),
}

/// Content as one text, with images named.
pub(crate) fn text_of(content: &[Part]) -> String {
    let texts = content.iter().map(|part| match part {
        Part::Text(text) => text.clone(),
        Part::Image(image) => format!("[{}]", image.media_type),
    });
    Vec::from_iter(texts).join("\n")
}

pub(crate) fn arguments_of(call: &ToolCall) -> Value {
    match &call.arguments {
        Arguments::Json(arguments) => arguments.clone(),
        Arguments::Malformed(raw) | Arguments::CutOff(raw) => raw.as_str().into(),
    }
}

impl Entry {
    pub fn urgency(&self) -> Urgency {
        match self {
            Self::Result { .. } => Urgency::Store,
            // A Cancel is answered only when its turn's end is durable, which mostly comes at once.
            Self::Held => Urgency::Soon,
            // What follows these at once is urgent, and takes them along.
            Self::Block(_)
            | Self::Call { .. }
            | Self::Replied { .. }
            | Self::Memo { .. }
            | Self::Prefix { .. }
            | Self::User { .. }
            | Self::Notification { .. }
            | Self::Note { .. } => Urgency::Soon,
            _ => Urgency::Sync,
        }
    }

    pub fn event(&self) -> Option<EventKind> {
        use EventKind as E;
        Some(match self {
            Self::Status { status, cause, .. } => {
                E::Status { status: *status, cause: cause.clone() }
            }
            Self::Queued { input, item } => {
                E::Queued { input: *input, text: clip(&item.text, PREVIEW) }
            }
            Self::Withdrawn { input } | Self::Retracted { input } => E::Withdrawn { input: *input },
            Self::TurnStart { turn, trigger, .. } => {
                E::TurnStart { turn: *turn, trigger: *trigger }
            }
            Self::TurnEnd { turn, reason, cause } => {
                E::TurnEnd { turn: *turn, reason: *reason, cause: cause.clone() }
            }
            Self::User { input, content } => E::User { text: text_of(content), input: *input },
            Self::Notification { input, text, .. } => {
                E::Notification { text: text.clone(), input: *input }
            }
            Self::Note { text } => E::Note { text: text.clone() },
            Self::Block(Block::Text { text, .. }) => E::Text { text: text.clone() },
            Self::Block(Block::Reasoning { text, .. }) => E::Reasoning { text: text.clone() },
            Self::Call { call, .. } => {
                let (id, name) = (call.id.clone(), call.name.clone());
                E::ToolCall { id, name, arguments: arguments_of(call) }
            }
            Self::Replied { usage, cost, .. } | Self::Spent { usage, cost, .. } => {
                let Usage { input_tokens, cached_tokens, output_tokens, .. } = *usage;
                E::Usage { input_tokens, cached_tokens, output_tokens, cost: *cost }
            }
            Self::Retry { attempt, delay_ms, cause } => {
                E::Retry { attempt: *attempt, delay_ms: *delay_ms, cause: cause.clone() }
            }
            Self::Asked(approval) | Self::AskedBelow { approval, .. } => {
                E::Approval(approval.clone())
            }
            Self::AnsweredBelow { id, allowed, .. } => {
                E::Answered { id: id.clone(), allowed: *allowed }
            }
            Self::Child(child) => E::Child(child.clone()),
            Self::Answered { id, answer } => {
                E::Answered { id: id.clone(), allowed: !matches!(answer, Answer::Deny(_)) }
            }
            Self::Result { call, outcome, content } => {
                E::ToolResult { id: call.clone(), outcome: *outcome, output: text_of(content) }
            }
            Self::Job(job) => E::Job(job.clone()),
            Self::Compacted { summary, .. } => E::Compaction { summary: summary.clone() },
            Self::Reported { child, event, .. } => {
                E::PodEvent { child: child.clone(), event: event.clone() }
            }
            Self::Born { .. }
            | Self::Prefix { .. }
            | Self::Settings(_)
            | Self::MailTaken { .. }
            | Self::Held
            | Self::Report { .. }
            | Self::Obeyed { .. }
            | Self::PausedWith { .. }
            | Self::CarryOn(_)
            | Self::ChildForgotten { .. }
            | Self::GaveUp
            | Self::Block(_)
            | Self::Intent { .. }
            | Self::Memo { .. } => return None,
        })
    }
}
