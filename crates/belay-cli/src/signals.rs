//! The signals that ask a host to stop.

use rustix::process::Signal as Number;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::failure::{Failure, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caught(Number);

impl Caught {
    pub fn is_ctrl_c(self) -> bool {
        self.0 == Number::INT
    }
}

impl From<Caught> for Failure {
    fn from(Caught(number): Caught) -> Self {
        Self::silent(128 + number.as_raw() as u8)
    }
}

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Signal,
}

impl Signals {
    /// From now on they no longer end the process.
    pub fn catch() -> Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: signal(SignalKind::hangup())?,
        })
    }

    /// Cancel safe.
    pub async fn next(&mut self) -> Caught {
        Caught(tokio::select! {
            _ = self.interrupt.recv() => Number::INT,
            _ = self.terminate.recv() => Number::TERM,
            _ = self.hangup.recv() => Number::HUP,
        })
    }

    /// Waits for `work`, unless a signal comes first.
    pub async fn unless_caught<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Caught> {
        tokio::select! {
            biased;
            caught = self.next() => Err(caught),
            done = work => Ok(done),
        }
    }
}
