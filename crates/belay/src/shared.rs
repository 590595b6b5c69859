//! What a pod's controller, turn and handles have in common.

use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use belay_model::Model;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::context::PodContext;
use crate::error::Result;
use crate::event::State;
use crate::fold::Fold;
use crate::hooks::Hooks;
use crate::ledger::Ledger;
use crate::settings::Settings;
use crate::status::Status;
use crate::util::lock;

/// How far a pod has got with stopping.
#[derive(Clone, Debug)]
pub(crate) enum Life {
    Alive,
    /// Nothing of it runs, and another host may open it. With whether all is on record.
    Ended(Result<()>),
    /// Its socket's clients have had their last lines too.
    Gone(Result<()>),
}

/// What Configure changes.
struct Live {
    model: Model,
    /// On the runtime's clock, which tests can advance.
    deadline: Option<Instant>,
}

pub(crate) struct Shared {
    pub context: PodContext,
    pub hooks: Hooks,
    pub grace: Duration,
    pub parallel_calls: usize,
    pub life: watch::Sender<Life>,
    live: Mutex<Live>,
}

impl Shared {
    pub fn new(
        context: PodContext,
        model: Model,
        hooks: Hooks,
        grace: Duration,
        parallel_calls: usize,
    ) -> Self {
        let live = Mutex::new(Live::new(model, &context.settings()));
        Self { context, hooks, grace, parallel_calls, life: watch::Sender::new(Life::Alive), live }
    }

    pub fn ledger(&self) -> &Arc<Ledger> {
        &self.context.ledger
    }

    pub fn model(&self) -> Model {
        lock(&self.live).model.clone()
    }

    pub fn configure(&self, model: Model, settings: &Settings) {
        *lock(&self.live) = Live::new(model, settings);
    }

    /// Says which limit is spent, if one is. Either clock may say that the deadline has passed.
    pub fn limit_spent(&self, fold: &Fold) -> Option<String> {
        let limits = &fold.settings.limits;
        let passed = lock(&self.live).deadline.is_some_and(|deadline| deadline <= Instant::now());
        let now = limits.deadline.filter(|_| passed).unwrap_or_else(SystemTime::now);
        let above = || {
            let (ancestor, spent) = self.spent_above()?;
            Some(format!("for the tree of {ancestor}, {spent}"))
        };
        limits.spent(&fold.tree_spend(), now).or_else(above)
    }

    /// The ancestor whose limit is spent, and which.
    pub fn spent_above(&self) -> Option<(Arc<str>, String)> {
        self.ledger().spent_above(&self.model())
    }

    /// When the deadline is, if there is one.
    pub fn deadline_at(&self) -> Option<Instant> {
        lock(&self.live).deadline
    }

    /// Waits for the deadline, if there is one. Cancel safe.
    pub async fn deadline(&self) {
        let Some(deadline) = self.deadline_at() else { return pending().await };
        sleep_until(deadline).await;
    }

    pub fn status_of(&self, fold: &Fold) -> Status {
        let (model, mut summary) = (self.model(), fold.summary());
        let alive = matches!(*self.life.borrow(), Life::Alive);
        if !alive {
            summary.status = State::Stopped;
        }
        Status {
            name: self.context.name().into(),
            summary,
            quiet: !alive || fold.is_quiet(),
            model: model.id().into(),
            context_tokens: fold.history.tokens,
            context_window: model.context_window(),
            seq: fold.seq,
            inbox: fold.inbox.list(),
            calls: fold.history.open_calls().map(|open| open.call.id.clone()).collect(),
            approvals: fold.questions("").map(|(_, asked)| asked.clone()).collect(),
            children: fold.children.open().cloned().collect(),
            jobs: fold.jobs.list(),
            last_turn: fold.last_turn.clone(),
        }
    }
}

impl Live {
    fn new(model: Model, settings: &Settings) -> Self {
        let left = |at: SystemTime| at.duration_since(SystemTime::now()).unwrap_or_default();
        let deadline = settings.limits.deadline.and_then(|at| Instant::now().checked_add(left(at)));
        Self { model, deadline }
    }
}
