//! What a controller is asked, and how it answers.

use std::sync::Arc;

use belay_model::Model;
use futures_util::future::BoxFuture;
use serde_json::{Map, Value};
use tokio::sync::oneshot;

use crate::error::{Error, Result};
use crate::fold::entry::Item;
use crate::method::{Done, Method};
use crate::status::Ending;

/// A [`Method`], or one of the things that only a handle in this process can ask.
pub(crate) enum Order {
    Method(Method),
    /// A prompt, checked and ready for the inbox.
    Prompt(Item),
    Directive(Directive),
    Mail(Vec<(u64, Item)>),
    Configure(Map<String, Value>, Option<Model>),
}

/// What a parent tells a child. `by` is the pod that the method was sent to.
#[derive(Clone, Debug)]
pub(crate) enum Directive {
    /// Always the first: the stops that it missed while nobody hosted it.
    Wake {
        cancel: u64,
        paused_by: Option<Arc<str>>,
    },
    Task(Item),
    Pause {
        by: Arc<str>,
        gentle: bool,
    },
    Resume {
        by: Arc<str>,
    },
    /// `mark` is the entry in which the parent recorded it.
    Cancel {
        mark: u64,
    },
    Shutdown {
        by: Arc<str>,
    },
    /// A Shutdown by the parent's own wish. With `if_idle`, only if that costs no work.
    Dismiss {
        if_idle: bool,
    },
    /// An answer to a question, for whichever descendant asked it.
    Answer(Method),
}

pub(crate) struct Envelope {
    pub order: Order,
    pub reply: oneshot::Sender<Result<Ack>>,
}

/// An order on its way to the controller.
pub(crate) type Sent = oneshot::Receiver<Result<Ack>>;

/// An order has had its effect. Its sender waits for entry `seq` to be durable, not the controller.
#[derive(Default)]
pub(crate) struct Ack {
    pub done: Done,
    pub seq: u64,
    /// For a prompt.
    pub ending: Option<Awaited>,
    /// What went on to the children.
    pub below: Vec<Below>,
    /// Whether the order need not apply to them all.
    pub optional: bool,
    /// The reply, unless it applied to one of them.
    pub refusal: Option<Error>,
}

/// A child's reply to a directive that was passed on.
pub(crate) type Below = BoxFuture<'static, Result<()>>;

/// How to learn the end of the turn that takes a prompt.
#[derive(Debug)]
pub(crate) enum Awaited {
    /// The controller sends it, with the entry that says so.
    Told(oneshot::Receiver<(Ending, u64)>),
    /// The prompt repeats an earlier one with this key.
    Repeated(String),
}
