//! The controller's rules, as one pure function: no I/O and no clock.

use crate::event::{Reason, State};
use crate::fold::inbox::PendingRun;
use crate::method::Mode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Idle,
    Paused,
    Running,
    /// The turn has been asked to stop, and is draining.
    Stopping(Stop),
    /// The loop ends, and the pod will reopen in this state.
    Exiting(State),
}

/// What a turn is stopping for. A later one outranks an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stop {
    Interrupt,
    Pause,
    Cancel,
    /// The Cancel decides how the turn ends, and the Pause still keeps the next from starting.
    CancelThenPause,
    Shutdown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Signal {
    /// `input` is the id that the prompt gets if it is accepted.
    Run {
        input: u64,
        mode: Mode,
    },
    /// Something has entered the inbox: a notification, a child's report, a job's end.
    Inbox,
    Resume,
    /// Also a deadline, or a journal that fails.
    Pause {
        gentle: bool,
    },
    Cancel,
    Shutdown,
    /// With the turn's own reason, or none if it only did as it was asked.
    TurnEnded(Option<Reason>),
}

/// What the rules need to know of the journal.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Facts {
    /// The turn that the inbox calls for. A run staged during a turn waits there, so it cannot be
    /// overwritten, and a Cancel unstages it by holding it.
    pub inbox_wants: Option<PendingRun>,
    /// The oldest prompt that is owed a turn of its own.
    pub first_queued: Option<u64>,
    /// There is a turn to continue.
    pub unfinished: bool,
    /// A Cancel came during this turn.
    pub cancelled: bool,
    pub limit_spent: bool,
    /// It has open children, whose news could wake it, or an ancestor has paused it.
    pub in_tree: bool,
}

/// Done in order, so a stop is delivered before it is written down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// Start nothing more, and let running calls finish.
    Coast,
    Interrupt,
    /// As `Interrupt`, but the second one ends the grace.
    Cancel,
    StopJobs,
    HoldInbox,
    GiveUp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    NotPaused,
    AlreadyRunning,
    LimitSpent,
    Exiting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Step {
    pub phase: Phase,
    /// Launched at the top of the loop, before the next method is read.
    pub needs_run: Option<PendingRun>,
    pub effects: &'static [Effect],
}

pub(super) fn transition(phase: Phase, signal: Signal, facts: Facts) -> Result<Step, Refusal> {
    use Effect as E;
    use Phase::{Exiting, Idle, Paused, Running, Stopping};

    let to = |phase, effects| Step { phase, needs_run: None, effects };
    let stage = |needs_run, effects| Step { phase: Idle, needs_run, effects };
    let stopping = |stop: Stop| match (phase, stop) {
        (Stopping(Stop::Cancel), Stop::Pause) => Stopping(Stop::CancelThenPause),
        (Stopping(Stop::CancelThenPause), Stop::Cancel) => Stopping(Stop::Cancel),
        (Stopping(earlier), _) => Stopping(stop.max(earlier)),
        _ => Stopping(stop),
    };
    Ok(match (signal, phase) {
        (_, Exiting(_)) => return Err(Refusal::Exiting),

        (Signal::Run { .. }, _) if facts.limit_spent => return Err(Refusal::LimitSpent),
        (Signal::Run { input, .. }, Idle) => match facts.inbox_wants {
            None | Some(PendingRun::RunForNotification) => {
                stage(Some(PendingRun::Run { input }), &[])
            }
            earlier => stage(earlier, &[]),
        },
        (Signal::Run { input, mode }, Paused) => {
            let input = facts.first_queued.filter(|_| mode == Mode::Queue).unwrap_or(input);
            stage(Some(PendingRun::InterruptAndRun { input }), &[E::GiveUp])
        }
        (Signal::Run { mode: Mode::Interrupt, .. }, Running) => {
            to(stopping(Stop::Interrupt), &[E::Interrupt])
        }
        (Signal::Run { .. }, Running | Stopping(_)) => to(phase, &[]),

        (Signal::Inbox, Idle) => stage(facts.inbox_wants, &[]),
        (Signal::Inbox, Paused | Running | Stopping(_)) => to(phase, &[]),

        (Signal::Resume, Idle) => return Err(Refusal::NotPaused),
        (Signal::Resume, Running | Stopping(_)) => return Err(Refusal::AlreadyRunning),
        (Signal::Resume, Paused) if facts.limit_spent => return Err(Refusal::LimitSpent),
        (Signal::Resume, Paused) => match facts.inbox_wants {
            Some(PendingRun::InterruptAndRun { .. }) => stage(facts.inbox_wants, &[E::GiveUp]),
            _ if facts.unfinished => stage(Some(PendingRun::Resume), &[]),
            wanted => stage(wanted, &[]),
        },

        (Signal::Pause { .. }, Idle | Paused) => to(Paused, &[]),
        (Signal::Pause { gentle: true }, _) => to(stopping(Stop::Pause), &[E::Coast]),
        (Signal::Pause { gentle: false }, _) => to(stopping(Stop::Pause), &[E::Interrupt]),

        (Signal::Cancel, Idle | Paused) => to(Idle, &[E::HoldInbox, E::GiveUp]),
        (Signal::Cancel, _) => to(stopping(Stop::Cancel), &[E::Cancel, E::HoldInbox]),

        (Signal::Shutdown, Idle) => to(Exiting(State::Idle), &[E::StopJobs]),
        (Signal::Shutdown, Paused) => to(Exiting(State::Paused), &[E::StopJobs]),
        (Signal::Shutdown, _) => to(stopping(Stop::Shutdown), &[E::Interrupt, E::StopJobs]),

        (Signal::TurnEnded(_), Stopping(Stop::Shutdown)) => {
            to(Exiting(State::Paused), if facts.cancelled { &[E::GiveUp] } else { &[] })
        }
        (Signal::TurnEnded(_), Stopping(Stop::CancelThenPause))
            if facts.inbox_wants.is_some() || facts.in_tree =>
        {
            to(Paused, &[E::GiveUp])
        }
        (
            Signal::TurnEnded(_),
            Stopping(Stop::Interrupt | Stop::Cancel | Stop::CancelThenPause),
        )
        | (Signal::TurnEnded(Some(Reason::Finished | Reason::Cancelled)), Running) => {
            stage(facts.inbox_wants, &[E::GiveUp])
        }
        (Signal::TurnEnded(_), Running | Stopping(Stop::Pause)) => to(Paused, &[]),
        (Signal::TurnEnded(_), Idle | Paused) => to(phase, &[]),
    })
}

impl Phase {
    /// The state that clients see, and that the journal keeps.
    pub fn state(self) -> State {
        match self {
            Self::Idle => State::Idle,
            Self::Paused => State::Paused,
            Self::Running | Self::Stopping(_) => State::Running,
            Self::Exiting(reopens) => reopens,
        }
    }
}
