//! What a coding pod can do: files, search and a shell, inside a scope that the kernel enforces.
//!
//! ```no_run
//! use belay::{Model, Pod};
//! use belay_tools::{Coding, Rights};
//!
//! fn main() -> anyhow::Result<()> {
//!     belay_tools::enter([]);
//!     let coding = Coding::new(|_| Rights::new("/home/me/project"));
//!     let pod = coding.install(Pod::builder("coder", Model::from_env()?));
//!     tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
//!         pod.spawn().await?.run("Make the tests pass").await?.await?;
//!         Ok(())
//!     })
//! }
//! ```

mod coding;
mod fetch;
mod files;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
#[cfg(feature = "mcp")]
pub mod mcp;
mod memory;
mod pods;
mod policy;
mod printed;
mod rights;
mod rules;
mod sandbox;
mod saved;
mod schema;
mod scope;
mod shell;
mod wording;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use coding::Coding;
pub use files::image_part;
pub use memory::Memory;
pub use pods::{Delegation, worktree};
#[doc(hidden)]
pub use printed::Printed;
pub use rights::{Approve, Rights};
pub use rules::check_rule;
pub use sandbox::Support;
pub use scope::git_dir;

/// Call this first in `main`, in place of [`belay::enter`], whose `workers` it takes.
///
/// In a process that was started to keep or confine commands, it does that job and exits.
pub fn enter(workers: impl IntoIterator<Item = belay::call::Worker>) {
    sandbox::enter();
    belay::enter(workers);
}

/// No caller's code runs under these locks, so a poisoned one still holds whole state.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
