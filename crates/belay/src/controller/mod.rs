//! The controller: two short event loops around one pure table.
//!
//! No arm of either `select!` awaits anything. The turn is a task of its own and the journal is
//! written behind, so a stop never waits for other work.

mod handlers;
mod obey;
mod spawn;
mod table;

use std::future::pending;
use std::sync::Arc;

use belay_model::Model;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::Instant;

pub(crate) use self::spawn::Blueprint;
use self::table::{Effect, Facts, Phase, Refusal, Signal, transition};
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Reason, State, Trigger};
use crate::fold::entry::Entry;
use crate::fold::inbox::PendingRun;
use crate::method::Done;
use crate::order::{Ack, Envelope};
use crate::pen::Pen;
use crate::settings::Settings;
use crate::shared::Shared;
use crate::status::Ending;
use crate::turn::{self, Brake, Halt};

/// Checks a pod's settings, and gives the model that they name.
pub(crate) type Configurer = Box<dyn Fn(&Settings) -> anyhow::Result<Model> + Send + Sync>;

pub(crate) struct PodController {
    shared: Arc<Shared>,
    /// `None` once every handle is gone.
    orders: Option<mpsc::Receiver<Envelope>>,
    /// From the parent. They go ahead of other orders.
    directives: Option<mpsc::Receiver<Envelope>>,
    configurer: Option<Configurer>,
    phase: Phase,
    needs_run: Option<PendingRun>,
    brake: Arc<Brake>,
    /// Why the pod is pausing by itself, if it is.
    halt: Option<Halt>,
    /// An ancestor's Resume came while its Pause was still stopping the turn.
    resumes_when_stopped: bool,
    deadline_met: Option<Instant>,
    /// Replies that go out once a staged turn is launched, so that nobody sees a false quiet.
    replies: Vec<(oneshot::Sender<Result<Ack>>, Ack)>,
    /// Replies to stops, which go out when the turn has ended.
    settling: Vec<(oneshot::Sender<Result<Ack>>, Ack)>,
    prompts: Vec<(u64, oneshot::Sender<(Ending, u64)>)>,
}

impl PodController {
    /// Idle and Paused. The only place where a turn is launched.
    async fn controller_loop(&mut self) {
        while !matches!(self.phase, Phase::Exiting(_)) {
            let turn = self.needs_run.take().map(|run| self.launch(run));
            self.send_replies();
            if let Some(turn) = turn {
                self.drive_turn(turn).await;
                continue;
            }
            let busy = self.shared.ledger().read(|fold| !fold.is_quiet());
            let has_deadline = busy && self.shared.deadline_at() != self.deadline_met;
            tokio::select! {
                envelope = next_order(&mut self.directives, &mut self.orders) => self.on_order(envelope),
                () = self.shared.ledger().attention.notified() => self.on_attention(),
                () = self.shared.deadline(), if has_deadline => self.on_deadline(),
            }
        }
        self.send_replies();
    }

    /// Running, and stopping.
    async fn drive_turn(&mut self, mut turn: JoinHandle<Option<Halt>>) {
        loop {
            tokio::select! {
                ended = &mut turn => {
                    return self.on_turn_end(ended.unwrap_or_else(|error| Some(Halt::error(error))));
                }
                envelope = next_order(&mut self.directives, &mut self.orders) => self.on_order(envelope),
                () = self.shared.ledger().attention.notified() => self.on_attention(),
                () = self.shared.deadline(), if self.halt.is_none() => self.on_deadline(),
            }
            self.send_replies();
        }
    }

    fn launch(&mut self, run: PendingRun) -> JoinHandle<Option<Halt>> {
        let (trigger, input) = match run {
            PendingRun::Run { input } => (Trigger::Run, Some(input)),
            PendingRun::InterruptAndRun { input } => (Trigger::InterruptAndRun, Some(input)),
            PendingRun::RunForNotification => (Trigger::Notification, None),
            PendingRun::Resume => (Trigger::Resume, None),
        };
        (self.phase, self.brake, self.halt) = (Phase::Running, Arc::default(), None);
        self.shared.context.family.turn_begins();
        let number = self.shared.ledger().write(|pen| {
            pen.append(Entry::TurnStart { turn: pen.turn + 1, trigger, input });
            pen.set_status(State::Running, None, None);
            pen.turn
        });
        tokio::spawn(turn::run(self.shared.clone(), self.brake.clone(), number))
    }

    /// Consults the table, and does as it says. `pen` makes that atomic with the caller's entries.
    fn signal(&mut self, pen: &mut Pen, signal: Signal) -> Result<&'static [Effect]> {
        let spent = self.shared.limit_spent(pen);
        let facts = Facts {
            inbox_wants: pen.inbox.wants(),
            first_queued: pen.inbox.first_queued(),
            unfinished: pen.history.owed,
            cancelled: pen.cancelling,
            limit_spent: spent.is_some(),
            in_tree: pen.paused_with.is_some() || pen.children.open().next().is_some(),
        };
        let step =
            transition(self.phase, signal, facts).map_err(|refusal| explain(refusal, spent))?;
        (self.phase, self.needs_run) = (step.phase, step.needs_run);
        for effect in step.effects {
            match effect {
                Effect::Coast => self.brake.coast(),
                Effect::Interrupt => self.brake.interrupt(),
                Effect::Cancel => self.brake.cancel(),
                Effect::StopJobs => self.shared.context.jobs.shut_down(),
                Effect::HoldInbox => _ = pen.append(Entry::Held),
                Effect::GiveUp => pen.give_up(),
            }
        }
        // A paused pod that is about to run does not pass through Idle.
        if self.needs_run.is_none() || pen.status == State::Running {
            let state = self.phase.state();
            let halt = self.halt.clone().unwrap_or(Halt { reason: Reason::Paused, cause: None });
            let (reason, cause) =
                (state == State::Paused).then_some((halt.reason, halt.cause)).unzip();
            pen.set_status(state, reason, cause.flatten());
        }
        if self.phase.state() != State::Running {
            self.halt = None;
        }
        Ok(step.effects)
    }

    fn signal_now(&mut self, signal: Signal) -> Result<()> {
        let ledger = self.shared.ledger().clone();
        ledger.write(|pen| self.signal(pen, signal).map(drop))
    }

    fn on_attention(&mut self) {
        match self.shared.ledger().take_failure() {
            Some(error) if error.kind() == ErrorKind::Owned => {
                self.halt = Some(Halt::error(error));
                self.leave();
            }
            Some(error) => self.on_halt(Halt::error(error)),
            None => _ = self.signal_now(Signal::Inbox),
        }
    }

    fn on_halt(&mut self, halt: Halt) {
        self.halt.get_or_insert(halt);
        let ledger = self.shared.ledger().clone();
        _ = ledger.write(|pen| self.pause(pen, self.own_name(), false));
    }

    fn on_deadline(&mut self) {
        self.deadline_met = self.shared.deadline_at();
        let cause = self.shared.ledger().read(|fold| self.shared.limit_spent(fold));
        self.on_halt(Halt { reason: Reason::Limit, cause });
    }

    fn leave(&mut self) {
        let ledger = self.shared.ledger().clone();
        _ = ledger.write(|pen| self.shut_down_by_itself(pen));
    }

    /// `own` is the turn's own reason for ending, if it did not just do as it was asked.
    fn on_turn_end(&mut self, own: Option<Halt>) {
        let finished = own.as_ref().is_some_and(|own| own.reason == Reason::Finished);
        let signal = Signal::TurnEnded(own.as_ref().map(|own| own.reason));
        let pauses = |own: &Halt| !matches!(own.reason, Reason::Finished | Reason::Cancelled);
        self.halt = own.clone().filter(pauses).or(self.halt.take());
        let halt = self.halt.clone();
        let ledger = self.shared.ledger().clone();
        let (status, seq) = ledger.write(|pen| {
            for call in self.brake.cancelled_calls() {
                pen.skip_call(&call);
            }
            let given_up =
                self.signal(pen, signal).is_ok_and(|done| done.contains(&Effect::GiveUp));
            let Halt { reason, cause } = match own {
                Some(own) if finished || own.reason == Reason::Cancelled => own,
                _ if given_up => Halt { reason: Reason::Cancelled, cause: None },
                _ => halt.unwrap_or(Halt { reason: Reason::Paused, cause: None }),
            };
            // A turn that a new prompt displaced is not the end of the work.
            let is_displaced = given_up && !finished && !pen.cancelling && self.needs_run.is_some();
            if let (Reason::Limit, Some((ancestor, _))) = (reason, self.shared.spent_above()) {
                pen.set_paused_with(&ancestor);
            }
            pen.append(Entry::TurnEnd { turn: pen.turn, reason, cause });
            if !is_displaced {
                pen.report_turn();
            }
            self.answer_prompts(pen);
            if std::mem::take(&mut self.resumes_when_stopped) {
                _ = self.signal(pen, Signal::Resume);
            }
            (pen.status, pen.seq)
        });
        for (reply, ack) in self.settling.drain(..) {
            let done = Done { status, ..Done::default() };
            let _ = reply.send(Ok(Ack { done, seq, ..ack }));
        }
    }

    /// Tells each waiting prompt how its turn ended, or that it will get none for now.
    fn answer_prompts(&mut self, pen: &Pen) {
        let Some(ended) = &pen.last_turn else { return };
        for (input, waiter) in std::mem::take(&mut self.prompts) {
            let unrun = |reason, cause| Ending::without_answer(ended.turn, reason, cause);
            let ending = match (pen.inbox.get(input), pen.paused_by) {
                (None, _) => ended.clone(),
                (Some(item), _) if item.held => unrun(Reason::Cancelled, None),
                (Some(_), Some(reason)) => unrun(reason, pen.cause.clone()),
                (Some(_), None) => {
                    self.prompts.extend((!waiter.is_closed()).then_some((input, waiter)));
                    continue;
                }
            };
            let _ = waiter.send((ending, pen.seq));
        }
    }

    fn send_replies(&mut self) {
        if self.replies.is_empty() {
            return;
        }
        let (status, seq) = self.shared.ledger().read(|fold| (fold.status, fold.seq));
        for (reply, ack) in self.replies.drain(..) {
            let _ = reply.send(Ok(Ack { done: Done { status, ..ack.done }, seq, ..ack }));
        }
    }
}

/// `None` once, when the last handle has gone. Cancel safe.
async fn next_order(
    directives: &mut Option<mpsc::Receiver<Envelope>>,
    orders: &mut Option<mpsc::Receiver<Envelope>>,
) -> Option<Envelope> {
    tokio::select! {
        biased;
        Some(directive) = next_in(directives) => Some(directive),
        order = next_in(orders) => order,
    }
}

async fn next_in(orders: &mut Option<mpsc::Receiver<Envelope>>) -> Option<Envelope> {
    let Some(open) = orders else { return pending().await };
    let envelope = open.recv().await;
    orders.take_if(|_| envelope.is_none());
    envelope
}

fn explain(refusal: Refusal, spent: Option<String>) -> Error {
    match refusal {
        Refusal::NotPaused => Error::new(ErrorKind::WrongState, "the pod is not paused"),
        Refusal::AlreadyRunning => Error::new(ErrorKind::WrongState, "the pod is already running"),
        Refusal::LimitSpent => {
            Error::new(ErrorKind::Limit, spent.unwrap_or_default() + "; raise it to go on")
        }
        Refusal::Exiting => Error::stopped(),
    }
}
