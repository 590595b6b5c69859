//! A model that follows a script, for tests that run offline.
//!
//! Like a real server, it refuses a history in which calls and results do not pair up.
//!
//! ```
//! use belay_model::scripted::{Script, Step};
//! use serde_json::json;
//!
//! let script = Script::new([
//!     Step::text("Let me look.").and_call("read", json!({"path": "notes.txt"})),
//!     Step::text("The notes are empty."),
//! ]);
//! let model = script.model();
//! ```

mod history;
mod step;

use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::watch;

pub use self::step::Step;
use crate::{Conversation, Draft, Error, ErrorKind, Model, Provider, Stop};

/// How many requests [`Script::requests`] keeps.
const RECORDED_REQUESTS: usize = 256;

/// Gives the step for a conversation, which is the script's nth valid request.
type Source = dyn Fn(&Conversation, usize) -> Step + Send + Sync;

/// The replies to give, and a record of what was asked. Clones share both.
#[derive(Clone)]
pub struct Script {
    source: Arc<Source>,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    unrecorded: bool,
    requests: VecDeque<Conversation>,
    arrived: usize,
    accepted: usize,
    open: usize,
    asked_to_continue: bool,
}

impl Script {
    /// Answers each request with the next step, and with an error once there are no more.
    pub fn new(steps: impl IntoIterator<Item = Step>) -> Self {
        let steps: Vec<Step> = steps.into_iter().collect();
        Self::with_source(move |_, index| {
            steps.get(index).cloned().unwrap_or_else(|| {
                let message = format!("the script has {} steps, and all are used", steps.len());
                Step::error(Error::new(ErrorKind::Invalid, message))
            })
        })
    }

    /// Answers each request with the step that `reply` makes of it.
    pub fn from_fn(reply: impl Fn(&Conversation) -> Step + Send + Sync + 'static) -> Self {
        Self::with_source(move |conversation, _| reply(conversation))
    }

    fn with_source(source: impl Fn(&Conversation, usize) -> Step + Send + Sync + 'static) -> Self {
        Self { source: Arc::new(source), state: watch::Sender::default() }
    }

    /// Neither keeps nor checks requests, so that a step costs the same however long the history.
    #[must_use]
    pub fn unrecorded(self) -> Self {
        self.state.send_modify(|state| state.unrecorded = true);
        self
    }

    /// The model that follows this script. Its id is `scripted/script`.
    pub fn model(&self) -> Model {
        Model::new("scripted/script", self.clone())
    }

    /// The latest 256 requests, oldest first.
    pub fn requests(&self) -> Vec<Conversation> {
        self.state.borrow().requests.iter().cloned().collect()
    }

    /// How many requests have arrived, retries and refused ones included.
    pub fn request_count(&self) -> usize {
        self.state.borrow().arrived
    }

    /// How many requests have neither ended nor been dropped.
    pub fn open_requests(&self) -> usize {
        self.state.borrow().open
    }

    /// Waits until `count` requests have arrived. Cancel safe.
    pub async fn requested(&self, count: usize) {
        // This fails only once every sender is gone, and `self` is one.
        drop(self.state.subscribe().wait_for(|state| state.arrived >= count).await);
    }

    /// Records a request and, if it is valid, says which step is its own.
    fn admit(&self, conversation: &Conversation) -> Result<usize, Error> {
        let mut admitted = Ok(0);
        self.state.send_modify(|state| {
            state.arrived += 1;
            state.open += 1;
            admitted = state.accept(conversation);
        });
        admitted.map_err(|why| Error::new(ErrorKind::Invalid, format!("invalid history: {why}")))
    }
}

impl State {
    fn accept(&mut self, conversation: &Conversation) -> Result<usize, String> {
        if !self.unrecorded {
            if self.requests.len() == RECORDED_REQUESTS {
                self.requests.pop_front();
            }
            self.requests.push_back(conversation.clone());
            history::check(conversation.messages(), self.asked_to_continue)?;
        }
        self.accepted += 1;
        Ok(self.accepted - 1)
    }
}

impl Provider for Script {
    fn reply<'a>(
        &'a self,
        conversation: &'a Conversation,
        draft: &'a mut Draft<'_>,
    ) -> BoxFuture<'a, Result<Stop, Error>> {
        Box::pin(async move {
            let _open = OpenRequest(self);
            let index = self.admit(conversation)?;
            let stop = (self.source)(conversation, index).play(draft).await?;
            self.state.send_modify(|state| state.asked_to_continue = stop == Stop::Continue);
            Ok(stop)
        })
    }
}

struct OpenRequest<'a>(&'a Script);

impl Drop for OpenRequest<'_> {
    fn drop(&mut self) {
        self.0.state.send_modify(|state| state.open -= 1);
    }
}
