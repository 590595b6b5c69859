//! Hooks: code that a pod consults on its way through a turn.
//!
//! Hooks of a kind run in the order they were added, and the first objection wins. Each runs as a
//! task of its own, which a stop drops at its next await. One that fails or panics counts as an
//! objection to that prompt, request or call.

use std::sync::Arc;

use anyhow::Result;
use belay_model::Conversation;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use crate::context::PodContext;
use crate::event::Outcome;
use crate::tool::Output;

/// A user's input, before it enters history.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Prompt {
    /// The pod.
    pub pod: PodContext,
    /// The text, as earlier hooks left it.
    pub text: String,
}

/// What becomes of a [`Prompt`].
#[derive(Clone, Debug, PartialEq)]
pub enum OnPrompt {
    /// It goes on unchanged.
    Accept,
    /// History holds this in its place.
    Rewrite(String),
    /// These messages follow it in history, ahead of any notifications.
    Add(Vec<String>),
    /// Nothing of it enters history, for this reason.
    Cancel(String),
}

/// A model request that is about to be sent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The pod.
    pub pod: PodContext,
    /// The model's id.
    pub model: String,
    /// What it will be sent.
    pub conversation: Arc<Conversation>,
}

/// What becomes of a [`Request`].
#[derive(Clone, Debug, PartialEq)]
pub enum OnRequest {
    /// It is sent.
    Send,
    /// This message is added to history first.
    Add(String),
    /// The pod pauses, for this reason. Resume asks again.
    Pause(String),
}

/// A call whose tool exists and whose arguments fit it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call {
    /// The pod.
    pub pod: PodContext,
    /// The call's id, as in events.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// Its arguments, as earlier hooks left them.
    pub arguments: Arc<Value>,
}

/// What becomes of a [`Call`]. All calls of a reply are decided before any of them runs.
#[derive(Clone, Debug, PartialEq)]
pub enum OnCall {
    /// It goes on.
    Allow,
    /// It goes on with these arguments. History keeps the model's own.
    Edit(Value),
    /// The tool does not run, and this is its result.
    Answer(Output),
    /// The tool does not run, and the model is told this reason.
    Deny(String),
    /// It goes on if a client approves.
    Ask {
        /// What the client is asked.
        question: String,
        /// Once a client has answered "always" to this rule, the pod asks no more.
        rule: Option<String>,
    },
}

/// A call that has ended, before its result is recorded.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CallResult {
    /// The call.
    pub call: Call,
    /// How it ended.
    pub outcome: Outcome,
    /// What the model will be told, as earlier hooks left it.
    pub output: Output,
}

/// What becomes of a [`CallResult`]. Its outcome stands in any case.
#[derive(Clone, Debug, PartialEq)]
pub enum OnResult {
    /// It is recorded as it is.
    Keep,
    /// The model is told this instead.
    Replace(Output),
    /// It is recorded, and the pod pauses, for this reason, when running calls have finished.
    Pause(String),
}

/// A reply with no calls, which would end the turn.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FinalReply {
    /// The pod.
    pub pod: PodContext,
    /// The reply's text.
    pub answer: String,
}

/// What follows a [`FinalReply`].
#[derive(Clone, Debug, PartialEq)]
pub enum OnTurnEnd {
    /// The turn ends.
    Finish,
    /// The model is told this, and goes on.
    GoOn(String),
}

pub(crate) struct Hook<In, Out>(Arc<dyn Fn(In) -> BoxFuture<'static, Result<Out>> + Send + Sync>);

impl<In: Send + 'static, Out: Send + 'static> Hook<In, Out> {
    pub fn new<F>(hook: impl Fn(In) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Out>> + Send + 'static,
    {
        Self(Arc::new(move |input| Box::pin(hook(input))))
    }

    /// On a task of its own, so that even a hook that blocks cannot hold up a stop.
    pub async fn run(&self, input: In) -> Result<Out> {
        let hook = self.0.clone();
        let caught = belay_call::catch_async(async move { hook(input).await });
        AbortOnDropHandle::new(tokio::spawn(caught)).await?
    }
}

#[derive(Default)]
pub(crate) struct Hooks {
    pub prompt: Vec<Hook<Prompt, OnPrompt>>,
    pub request: Vec<Hook<Request, OnRequest>>,
    pub call: Vec<Hook<Call, OnCall>>,
    pub result: Vec<Hook<CallResult, OnResult>>,
    pub turn_end: Vec<Hook<FinalReply, OnTurnEnd>>,
}
