//! What host and keeper say on the lifeline: one JSON value a line.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A program to run under a keeper.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Command {
    /// Looked up in the `PATH` of `env`, unless it has a slash.
    pub program: OsString,
    /// Its arguments.
    pub args: Vec<OsString>,
    /// Its whole environment.
    pub env: Vec<(OsString, OsString)>,
    /// Its working folder.
    pub dir: OsString,
}

impl Command {
    /// `program` with this process's environment and working folder.
    pub fn new(
        program: impl Into<OsString>,
        args: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        Self {
            program: program.into(),
            args: args.into_iter().map(Into::into).collect(),
            env: std::env::vars_os().collect(),
            dir: std::env::current_dir().map_or_else(|_| "/".into(), Into::into),
        }
    }
}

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
    /// The command itself has ended. `stopped` if it had been signalled by then, and `alone` if
    /// it left nothing behind; otherwise `Empty` follows some time.
    Exited {
        status: i32,
        stopped: Option<Signalled>,
        alone: bool,
    },
    Empty {
        stopped: Option<Signalled>,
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
