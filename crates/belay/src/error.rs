//! The one error type of a pod.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What kind of thing went wrong, for programs to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request or setting makes no sense, or is too large.
    Invalid,
    /// The method does not apply in the pod's state.
    WrongState,
    /// There is no such pod, turn, call, job, question or inbox item.
    NotFound,
    /// One of the pod's limits is spent.
    Limit,
    /// The inbox, or the list of jobs, has no room.
    Full,
    /// The pod has stopped, or is stopping. The method had no effect.
    Stopped,
    /// Another host owns the pod.
    Owned,
    /// The journal or the runtime directory could not be read or written.
    Storage,
    /// The turn gave no usable answer.
    NoAnswer,
    /// The connection to the pod broke. The method may have had its effect.
    #[serde(other)]
    Connection,
}

/// An error with a message for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// An error of this kind.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    /// What kind it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn not_found(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub(crate) fn storage(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Storage, message)
    }

    pub(crate) fn stopped() -> Self {
        Self::new(ErrorKind::Stopped, "the pod has stopped")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
