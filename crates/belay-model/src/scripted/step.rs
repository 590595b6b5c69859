//! One scripted reply.

use std::time::Duration;

use serde_json::Value;

use crate::{Arguments, Block, Draft, Error, Stop, ToolCall, Usage};

/// What the model does in answer to one request, in order. The default is an empty reply.
#[derive(Clone, Debug, Default)]
pub struct Step {
    actions: Vec<Action>,
    usage: Usage,
    stop: Option<Stop>,
}

#[derive(Clone, Debug)]
enum Action {
    Send(Block),
    Wait(Duration),
    Stall,
    Fail(Error),
}

impl Step {
    /// Starts with a piece of text.
    pub fn text(piece: impl Into<String>) -> Self {
        Self::default().and_text(piece)
    }

    /// Starts with a call.
    pub fn call(name: impl Into<String>, arguments: Value) -> Self {
        Self::default().and_call(name, arguments)
    }

    /// Fails.
    pub fn error(error: Error) -> Self {
        Self::default().and_error(error)
    }

    /// Never answers.
    pub fn stall() -> Self {
        Self::default().and_stall()
    }

    /// Then sends a piece of text.
    #[must_use]
    pub fn and_text(self, piece: impl Into<String>) -> Self {
        self.and_block(Block::text(piece))
    }

    /// Then makes a call, with a new id each time that the step is played.
    #[must_use]
    pub fn and_call(self, name: impl Into<String>, arguments: Value) -> Self {
        let arguments = Arguments::parse(arguments.to_string());
        let call = ToolCall { id: String::new(), name: name.into(), arguments, native: None };
        self.and_block(Block::Call(call))
    }

    /// Then sends any block. Unsigned text or reasoning joins the like before it.
    #[must_use]
    pub fn and_block(self, block: Block) -> Self {
        self.and(Action::Send(block))
    }

    /// Then waits, on tokio's clock.
    #[must_use]
    pub fn and_wait(self, delay: Duration) -> Self {
        self.and(Action::Wait(delay))
    }

    /// Then sends nothing more, until the request is dropped.
    #[must_use]
    pub fn and_stall(self) -> Self {
        self.and(Action::Stall)
    }

    /// Then fails.
    #[must_use]
    pub fn and_error(self, error: Error) -> Self {
        self.and(Action::Fail(error))
    }

    /// Reports `usage`, before anything else.
    #[must_use]
    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    /// Ends with `stop`, in place of [`Stop::Done`].
    #[must_use]
    pub fn with_stop(self, stop: Stop) -> Self {
        Self { stop: Some(stop), ..self }
    }

    fn and(mut self, action: Action) -> Self {
        self.actions.push(action);
        self
    }

    pub(super) async fn play(self, draft: &mut Draft<'_>) -> Result<Stop, Error> {
        *draft.usage_mut() = self.usage;
        for action in self.actions {
            match action {
                Action::Send(block) => send(block, draft)?,
                Action::Wait(delay) => tokio::time::sleep(delay).await,
                Action::Stall => std::future::pending().await,
                Action::Fail(error) => return Err(error),
            }
            tokio::task::coop::consume_budget().await;
        }
        Ok(self.stop.unwrap_or(Stop::Done))
    }
}

fn send(block: Block, draft: &mut Draft<'_>) -> Result<(), Error> {
    match block {
        Block::Text { text, native } => {
            draft.text(&text)?;
            native.map_or(Ok(()), |native| draft.sign_text(native))
        }
        Block::Reasoning { text, native } => {
            draft.reasoning(&text)?;
            native.map_or(Ok(()), |native| draft.sign_reasoning(native))
        }
        Block::Call(call) => draft.call(call),
        Block::Opaque(item) => draft.opaque(item),
    }
}
