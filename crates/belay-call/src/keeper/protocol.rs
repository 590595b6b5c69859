//! What host and keeper say on the lifeline: one JSON value a line.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::command::Command;

/// The argument that makes a program a keeper.
pub(crate) const FLAG: &str = "--belay-keeper";

/// A keeper runs one command at a time, and takes the next once it has no descendants.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Order {
    /// The command's stdin, stdout and stderr travel with the line's first byte.
    Spawn {
        command: Command,
        grace: Duration,
    },
    /// TERM now, and KILL when the grace is over.
    Stop,
    Kill,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum News {
    /// The command could not be started.
    Failed(String),
    /// The command itself has ended. `signalled` is what it had been sent by then. Unless it is
    /// `alone`, it left processes behind, and `Empty` follows some time.
    Exited {
        status: i32,
        signalled: Option<Signalled>,
        alone: bool,
    },
    Empty {
        signalled: Option<Signalled>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Signalled {
    Term,
    Kill,
}

pub(crate) fn line(message: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}
