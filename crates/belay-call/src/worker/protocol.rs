//! What host and worker say to each other: one JSON value a line.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The argument that makes a program a worker.
pub(crate) const FLAG: &str = "--belay-worker";

/// The most that a worker's result may take, as JSON.
pub(super) const MAX_MESSAGE: usize = 64 << 20;

#[derive(Serialize, Deserialize)]
pub(super) enum ToWorker {
    Start { name: String, id: String, args: Value, interrupted: bool },
    Interrupt,
    Granted(bool),
    RunHook,
}

#[derive(Serialize, Deserialize)]
pub(super) enum ToHost {
    /// The worker's window is interrupted, which is news if the tool did that itself.
    Interrupted,
    Commit,
    Output(String),
    Returned {
        result: Returned,
        observed: bool,
        has_hook: bool,
    },
    HookRan(Result<(), String>),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Returned {
    Ok(Value),
    Error(String),
    Interrupted(Option<String>),
}
