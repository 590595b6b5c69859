//! Why a request failed.

use std::time::Duration;

/// What kind of failure it was, which decides whether and for how long it is retried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The key is missing, wrong or not allowed to do this. Not retried.
    Auth,
    /// The account is out of credit, or of its quota for the day. Not retried.
    Quota,
    /// The conversation does not fit the context window. Not retried: shrink it.
    Overflow,
    /// The request was refused, or the reply is unusable. Not retried.
    Invalid,
    /// Too many requests or tokens for now. Retried patiently.
    RateLimit,
    /// The provider is overloaded or down. Retried patiently.
    Unavailable,
    /// A server error, or a stream that broke or stalled. Retried briefly.
    Transient,
    /// An endpoint that has never answered cannot be connected to. Retried twice at most.
    Unreachable,
}

/// A failed request. It displays as one line, which never holds the key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    retry_after: Option<Duration>,
    /// The server said not to retry, whatever the kind.
    pub(crate) is_final: bool,
}

impl Error {
    /// A failure that displays as `message`.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None, is_final: false }
    }

    /// Sets the wait that the server asked for.
    #[must_use]
    pub fn with_retry_after(self, delay: Duration) -> Self {
        Self { retry_after: Some(delay), ..self }
    }

    /// What kind of failure it was.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The wait that the server asked for.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// Applies the server's own word on whether to retry, if it gave one.
    pub(crate) fn with_verdict(self, should_retry: Option<bool>) -> Self {
        match (should_retry, self.kind) {
            (Some(false), _) => Self { is_final: true, ..self },
            (Some(true), ErrorKind::Auth | ErrorKind::Quota | ErrorKind::Invalid) => {
                Self { kind: ErrorKind::Transient, ..self }
            }
            _ => self,
        }
    }

    pub(crate) fn map_message(self, change: impl FnOnce(String) -> String) -> Self {
        Self { message: change(self.message), ..self }
    }
}
