//! Stops and resumes, which go on to a pod's descendants, and all else that a parent directs.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::PodController;
use super::handlers::{Handled, now};
use super::table::{Phase, Signal, Stop};
use crate::error::{Error, ErrorKind, Result};
use crate::event::{PodEvent, Reason, State};
use crate::fold::entry::Entry;
use crate::order::{Ack, Below, Directive};
use crate::pen::Pen;
use crate::tree::Leaving;

/// A turn that ends each host it comes to would spend for ever, and no limit would see that.
const MAX_MOVES: u32 = 20;

impl PodController {
    pub(super) fn obey(&mut self, pen: &mut Pen, directive: Directive) -> Result<Handled> {
        match directive {
            Directive::Wake { cancel, paused_by } => self.wake(pen, cancel, paused_by).map(now),
            // The parent starts the pod again for it, where it would otherwise wait unread.
            Directive::Task(_) if self.shared.context.family.leaving.get().is_some() => {
                Err(Error::stopped())
            }
            Directive::Task(item) => self.prompt(pen, item),
            Directive::Pause { by, gentle } => self.pause(pen, by, gentle),
            Directive::Resume { by } => self.resume(pen, by),
            Directive::Cancel { mark } => {
                let handled = self.cancel(pen);
                pen.append(Entry::Obeyed { cancel: mark });
                handled
            }
            Directive::Shutdown { by } => self.shut_down(pen, by, Leaving::WithParent),
            Directive::Dismiss { if_idle: true } if !self.can_be_spared(pen) => {
                Err(Error::new(ErrorKind::WrongState, "the pod has work"))
            }
            Directive::Dismiss { .. } => self.shut_down(pen, self.own_name(), Leaving::Dismissed),
            Directive::Answer(method) => self.method(pen, method),
        }
    }

    pub(super) fn own_name(&self) -> Arc<str> {
        self.shared.ledger().pod.clone()
    }

    fn can_be_spared(&self, pen: &Pen) -> bool {
        self.shared.ledger().standing(pen).is_idle()
    }

    /// A child's first step: it catches up with its parent, and only then hosts its own children.
    fn wake(&mut self, pen: &mut Pen, cancel: u64, paused_by: Option<Arc<str>>) -> Result<()> {
        if cancel != pen.obeyed {
            self.obey(pen, Directive::Cancel { mark: cancel })?;
        }
        if let Some(by) = paused_by.filter(|_| pen.inbox.wants().is_some() || pen.carries_on) {
            self.pause(pen, by, false)?;
        }
        self.shared.context.reopen_children(pen);
        self.shared.ledger().link_up(pen);
        self.get_going(pen)
    }

    /// A pod that has just been opened takes up its last turn, if it is to, or else its inbox.
    pub(super) fn get_going(&mut self, pen: &mut Pen) -> Result<()> {
        if pen.carries_on {
            if pen.moves <= MAX_MOVES && self.signal(pen, Signal::Resume).is_ok() {
                return Ok(());
            }
            pen.append(Entry::CarryOn(false));
            pen.report_turn();
        }
        self.signal(pen, Signal::Inbox).map(drop)
    }

    pub(super) fn pause(&mut self, pen: &mut Pen, by: Arc<str>, gentle: bool) -> Result<Handled> {
        if pen.carries_on {
            pen.append(Entry::CarryOn(false));
        }
        self.note_pauser(pen, &by);
        self.signal(pen, Signal::Pause { gentle })?;
        Ok(self.stopped(&Directive::Pause { by, gentle }))
    }

    pub(super) fn cancel(&mut self, pen: &mut Pen) -> Result<Handled> {
        let gives_up = pen.history.owed || pen.inbox.wants().is_some() || !pen.is_quiet();
        if gives_up && self.phase.state() != State::Running {
            let event = PodEvent::TurnEnded { reason: Reason::Cancelled, answer: String::new() };
            pen.report(event, pen.obeyed);
        }
        self.signal(pen, Signal::Cancel)?;
        Ok(self.stopped(&Directive::Cancel { mark: pen.last_cancel }))
    }

    pub(super) fn shut_down_by_itself(&mut self, pen: &mut Pen) -> Result<Handled> {
        self.shut_down(pen, self.own_name(), Leaving::ByItself { since: pen.obeyed })
    }

    fn shut_down(&mut self, pen: &mut Pen, by: Arc<str>, how: Leaving) -> Result<Handled> {
        if self.phase.state() == State::Running {
            self.note_pauser(pen, &by);
        }
        let goes_on =
            matches!(self.phase, Phase::Running | Phase::Stopping(Stop::Interrupt | Stop::Cancel));
        if goes_on && self.shared.context.family.handing_over.load(Relaxed) {
            pen.append(Entry::CarryOn(true));
        }
        self.signal(pen, Signal::Shutdown)?;
        self.shared.context.family.leaving.get_or_init(|| how);
        // Its end waits for theirs.
        drop(self.stopped(&Directive::Shutdown { by }));
        Ok(now(()))
    }

    /// Lifts the pauses that `by` caused, here and below. It fails only if there was none.
    pub(super) fn resume(&mut self, pen: &mut Pen, by: Arc<str>) -> Result<Handled> {
        let is_own = *by == *pen.name();
        let is_theirs = pen.paused_with.as_deref() == Some(&*by);
        let own = match self.phase {
            Phase::Stopping(_) if is_own => return self.signal(pen, Signal::Resume).map(now),
            Phase::Stopping(_) if is_theirs => {
                self.resumes_when_stopped = true;
                Ok(())
            }
            _ if is_own || is_theirs => self.signal(pen, Signal::Resume).map(drop),
            _ => Err(Error::new(ErrorKind::WrongState, "the pod is not paused")),
        };
        match own {
            Err(error) if is_own && error.kind() != ErrorKind::WrongState => Err(error),
            own => Ok(self.here_or_below(own, &Directive::Resume { by })),
        }
    }

    /// For a method that succeeds if it applies to any pod of the subtree.
    pub(super) fn here_or_below(&self, own: Result<()>, directive: &Directive) -> Handled {
        let below = self.pass_on(directive);
        Handled::Now(Ack { below, refusal: own.err(), optional: true, ..Ack::default() })
    }

    /// The nearest pod that has paused this one is the one whose Resume counts.
    fn note_pauser(&mut self, pen: &mut Pen, by: &str) {
        let is_pausing = matches!(
            self.phase,
            Phase::Paused | Phase::Stopping(Stop::Pause | Stop::CancelThenPause | Stop::Shutdown)
        );
        let earlier = pen.paused_with.as_deref().unwrap_or(pen.name());
        if !is_pausing || self.resumes_when_stopped || by.len() > earlier.len() {
            pen.set_paused_with(by);
        }
    }

    fn stopped(&mut self, directive: &Directive) -> Handled {
        self.resumes_when_stopped = false;
        let ack = Ack { below: self.pass_on(directive), ..Ack::default() };
        match self.phase.state() {
            State::Running => Handled::WhenSettled(ack),
            _ => Handled::Now(ack),
        }
    }

    fn pass_on(&self, directive: &Directive) -> Vec<Below> {
        self.shared.context.family.pass_on(directive)
    }
}
