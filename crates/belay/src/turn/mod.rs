//! The turn: take the inbox, ask the model, run its calls, repeat.

mod ask;
mod brake;
mod calls;
mod compact;
mod deliver;
mod loop_guard;
mod relay;
mod tell;
mod vet;

use std::fmt::Display;
use std::sync::Arc;

use tracing::Instrument;
use tracing::field::{Empty, display};

pub(crate) use self::brake::Brake;
use self::brake::Stopped;
use crate::event::Reason;
use crate::fold::Fold;
use crate::fold::entry::{AnswerFormat, Entry};
use crate::hooks::{FinalReply, OnTurnEnd};
use crate::ledger::{Ledger, Step};
use crate::looping::LoopGuard;
use crate::pen::Pen;
use crate::shared::Shared;

/// How often the model is asked again for an answer in the right format.
const ANSWER_RETRIES: u32 = 2;

/// Why a turn ends, when that is not because it was asked to.
#[derive(Clone, Debug)]
pub(crate) struct Halt {
    pub reason: Reason,
    pub cause: Option<String>,
}

impl Halt {
    const FINISHED: Self = Self { reason: Reason::Finished, cause: None };

    pub fn new(reason: Reason, cause: impl Display) -> Self {
        Self { reason, cause: Some(format!("{cause:#}")) }
    }

    pub fn error(cause: impl Display) -> Self {
        Self::new(Reason::Error, cause)
    }
}

enum Exit {
    Stopped,
    Halted(Halt),
}

impl From<Stopped> for Exit {
    fn from(_: Stopped) -> Self {
        Self::Stopped
    }
}

impl From<Halt> for Exit {
    fn from(halt: Halt) -> Self {
        Self::Halted(halt)
    }
}

type Flow<T = ()> = Result<T, Exit>;

struct Turn {
    shared: Arc<Shared>,
    brake: Arc<Brake>,
    loop_guard: LoopGuard,
    format: Option<Arc<AnswerFormat>>,
    wrong_answers: u32,
    /// How the turn ends if the model has nothing more to do.
    end: Halt,
}

/// Runs a turn. `None` if it ended because `brake` asked it to.
pub(crate) async fn run(shared: Arc<Shared>, brake: Arc<Brake>, number: u64) -> Option<Halt> {
    let span = tracing::info_span!(
        "turn",
        pod = shared.context.name(),
        turn = number,
        model = shared.model().id(),
        outcome = Empty,
        interrupted = Empty,
    );
    let (loop_guard, end) = (LoopGuard::default(), Halt::FINISHED);
    let mut turn = Turn { shared, brake, loop_guard, format: None, wrong_answers: 0, end };
    let ran = belay_call::catch_async(async { Ok(turn.run().await) }).instrument(span.clone());
    let halt = match ran.await {
        Ok(Ok(())) => Some(turn.end),
        Ok(Err(Exit::Stopped)) => None,
        Ok(Err(Exit::Halted(halt))) => Some(halt),
        Err(panic) => {
            turn.ledger().write(Pen::lose_calls);
            Some(Halt::error(panic))
        }
    };
    span.record("outcome", halt.as_ref().map(|halt| display(halt.reason)));
    span.record("interrupted", halt.is_none());
    halt
}

impl Turn {
    async fn run(&mut self) -> Flow {
        // Those that a Resume finds open.
        self.run_calls().await?;
        loop {
            self.check_limits()?;
            self.take_inbox().await?;
            if !self.is_owed() {
                return Ok(());
            }
            self.ask_model().await?;
            self.run_calls().await?;
            if !self.is_owed() && !self.go_on().await? {
                return Ok(());
            }
        }
    }

    /// Gives the model more to do after a final reply, if its format or a hook calls for that.
    async fn go_on(&mut self) -> Flow<bool> {
        let answer = self.read(|fold| fold.history.answer.clone());
        tracing::trace!(target: "belay::content", answer);
        if let Some(fault) = self.format.as_ref().and_then(|format| (format.fault)(&answer))
            && self.wrong_answers < ANSWER_RETRIES
        {
            self.wrong_answers += 1;
            self.note(format!(
                "That answer cannot be used: {fault}\nReply again, with the JSON alone."
            ));
            return Ok(true);
        }
        for hook in &self.shared.hooks.turn_end {
            let reply = FinalReply { pod: self.shared.context.clone(), answer: answer.clone() };
            match self.brake.unless_stopped(hook.run(reply)).await? {
                Ok(OnTurnEnd::Finish) => {}
                Ok(OnTurnEnd::GoOn(text)) => {
                    self.note(text);
                    return Ok(true);
                }
                Err(error) => {
                    self.shared.context.alert(format!("a turn-end hook failed: {error:#}"))
                }
            }
        }
        Ok(false)
    }

    fn check_limits(&self) -> Flow {
        self.brake.check()?;
        let spent = self.read(|fold| self.shared.limit_spent(fold));
        spent.map_or(Ok(()), |spent| Err(Halt::new(Reason::Limit, spent).into()))
    }

    /// Leave to make a request. Keep it until what that used is recorded.
    async fn take_step(&self) -> Flow<Vec<Step>> {
        let step = self.brake.unless_stopped(self.ledger().reserve_step()).await?;
        self.check_limits().map(|()| step)
    }

    /// Waits until all that has happened is on record.
    async fn sync(&self) -> Flow {
        Ok(self.brake.unless_stopped(self.ledger().durable(self.ledger().seq())).await?)
    }

    fn note(&self, text: String) {
        self.ledger().write(|pen| pen.append(Entry::Note { text }));
    }

    fn is_owed(&self) -> bool {
        self.read(|fold| fold.history.owed)
    }

    fn read<R>(&self, read: impl FnOnce(&Fold) -> R) -> R {
        self.ledger().read(read)
    }

    fn ledger(&self) -> &Arc<Ledger> {
        self.shared.ledger()
    }
}
