//! What became of a call.

use std::{fmt, io};

use tokio::sync::oneshot;

use crate::window::{Cause, State};

/// How a call ended.
#[derive(Debug)]
pub enum Outcome<T> {
    /// It returned this, even if an interrupt came meanwhile.
    Ok(T),
    /// It failed or panicked, or its `on_interrupt` hook did.
    Error(anyhow::Error),
    /// Its guard refused it, for this reason.
    Denied(String),
    /// It was interrupted before it had committed: nothing was done.
    NotStarted,
    /// It had committed, and stopped when asked. With its last words, if it left any.
    Interrupted(Option<String>),
    /// It had committed, and was dropped or killed when the grace was over.
    Killed(Option<String>),
    /// It would not stop, and may still be running. It can no longer commit.
    Abandoned(Option<String>),
}

impl<T> Outcome<T> {
    /// The outcome's name, as in traces.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Ok(_) => "ok",
            Self::Error(_) => "error",
            Self::Denied(_) => "denied",
            Self::NotStarted => "not_started",
            Self::Interrupted(_) => "interrupted",
            Self::Killed(_) => "killed",
            Self::Abandoned(_) => "abandoned",
        }
    }

    /// What a tool's return value means, given the state in which its window closed.
    pub(crate) fn of(result: crate::Result<T>, state: &State) -> Self {
        let error = match result {
            Ok(value) => return Self::Ok(value),
            Err(error) => error,
        };
        // With no interrupt issued here, an `Interrupted` is some other call's, so an error.
        let Some(stop) = Interrupted::find(&error).filter(|_| state.interrupt.is_some()) else {
            return Self::Error(error);
        };
        let output = stop.output.clone();
        match stop.force {
            Force::Abandoned => Self::Abandoned(output),
            _ if !state.committed => Self::NotStarted,
            Force::Killed => Self::Killed(output),
            Force::None => Self::Interrupted(output),
        }
    }
}

/// What became of the `on_interrupt` hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookRun {
    /// There is no hook, the window never opened, or no interrupt was issued.
    NotDue,
    /// It ran to its end.
    Ran,
    /// It failed or panicked, and its error is the outcome.
    Failed,
    /// It outlasted its grace and was dropped. The outcome stands.
    CutShort,
    /// Its process was killed or had crashed.
    Skipped,
    /// The call was abandoned: the hook runs, or ends, when its thread gets there.
    Late,
}

/// The one result of a call, and how it came about.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report<T> {
    /// How it ended.
    pub outcome: Outcome<T>,
    /// Why an interrupt was issued, if one was.
    pub interrupt: Option<Cause>,
    /// Whether the tool saw that interrupt.
    pub observed: bool,
    /// Whether the tool passed the commit gate.
    pub committed: bool,
    /// Whether the guard ended the call, so that no window opened.
    pub intercepted: bool,
    /// What became of the hook.
    pub hook: HookRun,
    /// For a call that was left running: what it comes to in the end.
    pub late: Option<Late<T>>,
}

impl<T> Report<T> {
    pub(crate) fn new(outcome: Outcome<T>, state: &State, hook: HookRun) -> Self {
        let State { interrupt, observed, committed, .. } = *state;
        Self { outcome, interrupt, observed, committed, intercepted: false, hook, late: None }
    }
}

/// The result that an abandoned call may still produce.
#[derive(Debug)]
pub struct Late<T>(pub(crate) Box<oneshot::Receiver<Report<T>>>);

impl<T> Late<T> {
    /// Waits for it, which may be for ever. `None` if there is nothing more to tell.
    pub async fn wait(self) -> Option<Report<T>> {
        self.0.await.ok()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Force {
    #[default]
    None,
    Killed,
    Abandoned,
}

/// The error by which a tool says that it stopped because it was asked to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Interrupted {
    pub(crate) output: Option<String>,
    pub(crate) force: Force,
}

impl Interrupted {
    /// Adds the call's last words, such as its output so far.
    #[must_use]
    pub fn with_output(self, output: impl Into<String>) -> Self {
        Self { output: Some(output.into()), ..self }
    }

    pub(crate) fn by(force: Force) -> Self {
        Self { output: None, force }
    }

    /// Finds it under any context, also inside an [`io::Error`], which hides it from `source`.
    pub(crate) fn find(error: &anyhow::Error) -> Option<&Self> {
        error.chain().find_map(|cause| {
            let wrapped = || cause.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref();
            cause.downcast_ref().or_else(wrapped)
        })
    }
}

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("interrupted")
    }
}

impl std::error::Error for Interrupted {}

impl From<Interrupted> for io::Error {
    fn from(interrupted: Interrupted) -> Self {
        // Not `ErrorKind::Interrupted`, which readers and writers retry.
        Self::other(interrupted)
    }
}
