//! Why a command did not succeed, and the exit status that says so.

use std::fmt::Display;
use std::io;
use std::path::Path;

use belay::model::ConfigError;
use belay::{ErrorKind, Reason, Stall, Status};
use serde::{Deserialize, Serialize};

pub type Result<T = (), E = Failure> = std::result::Result<T, E>;

const NO_MODEL: &str = "no model is set. Do one of these:
  export ANTHROPIC_API_KEY=...   (or OPENAI_API_KEY, GEMINI_API_KEY, OPENROUTER_API_KEY)
  export BELAY_MODEL=ollama/NAME (or any PROVIDER/MODEL; `belay demo` needs no model)";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub status: u8,
    /// Empty if there is nothing to say.
    pub message: String,
}

impl Failure {
    fn new(status: u8, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn silent(status: u8) -> Self {
        Self::new(status, "")
    }

    pub fn failed(message: impl Display) -> Self {
        Self::new(1, message)
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(2, message)
    }

    pub fn is_usage(&self) -> bool {
        self.status == 2
    }

    pub fn limit(message: impl Display) -> Self {
        Self::new(3, message)
    }

    pub fn stopped(message: impl Display) -> Self {
        Self::new(4, message)
    }

    pub fn cannot_use(path: &Path, error: io::Error) -> Self {
        Self::failed(format!("cannot use {}: {error}", path.display()))
    }

    /// A tree is not done while one of its pods is paused with work undone.
    pub fn unless_children_are_done(status: &Status) -> Result {
        let stalled = status.children.iter().find_map(|child| child.standing.stalled.as_ref());
        stalled.map_or(Ok(()), |Stall { pod, reason, cause }| {
            Self::unless_finished(pod, *reason, cause.as_deref())
        })
    }

    /// What a turn of `pod` that ended for `reason` means for a command that waited for it.
    pub fn unless_finished(pod: &str, reason: Reason, cause: Option<&str>) -> Result {
        let because = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        Err(match reason {
            Reason::Finished => return Ok(()),
            Reason::Error => Self::failed(format!("`{pod}` failed, and is paused{because}")),
            Reason::Limit => Self::limit(format!("`{pod}` is paused{because}")),
            Reason::Paused => Self::stopped(format!("`{pod}` was paused{because}")),
            Reason::Cancelled => Self::stopped(format!("`{pod}` was cancelled{because}")),
        })
    }
}

impl From<belay::Error> for Failure {
    fn from(error: belay::Error) -> Self {
        match error.kind() {
            ErrorKind::Invalid => Self::usage(error),
            ErrorKind::Limit => Self::limit(error),
            _ => Self::failed(error),
        }
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        if error == ConfigError::NoModel { Self::usage(NO_MODEL) } else { Self::usage(error) }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            // As if by SIGPIPE: the reader has all that it wants.
            io::ErrorKind::BrokenPipe => Self::silent(141),
            _ => Self::failed(error),
        }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}
