//! Run a call so that it can be interrupted exactly.
//!
//! A [`Task`] is one call and a [`Group`] runs several. Whatever the moment of an interrupt,
//! the call ends with one [`Report`] that says what happened, and once the interrupt has
//! returned, no [`Cx::commit`] succeeds.
//!
//! ```
//! use belay_call::{Outcome, Task};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let mut task = Task::plain(async { Ok("the effect") });
//! task.handle().interrupt();
//! assert!(matches!(task.wait().await.outcome, Outcome::NotStarted));
//! # }
//! ```
//!
//! Foreign programs run under [`Keepers`], and need [`enter`] at the top of `main`.

mod claim;
mod cx;
mod entry;
mod group;
mod handle;
#[cfg(test)]
#[cfg(belay_loom)]
mod interleavings;
mod keeper;
mod panics;
mod report;
mod run;
mod task;
mod window;
mod worker;

pub use claim::Claim;
pub use cx::Cx;
pub use entry::enter;
pub use group::{Group, GroupHandle};
pub use handle::Handle;
pub use keeper::{Child, Command, Exit, Keepers, Stdio};
pub use panics::{Panic, catch_async};
pub use report::{HookRun, Interrupted, Late, Outcome, Report};
pub use run::Verdict;
pub use task::{DEFAULT_GRACE, Label, Strategy, Task};
pub use window::Cause;
pub use worker::Worker;

/// What a call returns. Any error converts with `?`.
pub type Result<T, E = anyhow::Error> = std::result::Result<T, E>;

/// The primitives that loom replaces when it checks this crate.
mod sync {
    #[cfg(belay_loom)]
    pub(crate) use loom::sync::{Condvar, Mutex, MutexGuard};
    #[cfg(not(belay_loom))]
    pub(crate) use std::sync::{Condvar, Mutex, MutexGuard};

    /// No caller's code runs under these locks, so a poisoned one still holds whole state.
    pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}
