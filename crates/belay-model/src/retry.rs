//! When to try again.

use std::time::Duration;

use crate::{Error, ErrorKind};

/// A server may ask for any wait; a longer one than this is taken for a mistake, and shortened.
const LONGEST_WAIT: Duration = Duration::from_hours(24);

/// How often, and after what wait, a failed request is repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retries {
    /// Retries after a rate limit or an outage. 20 by default, which takes about 13 minutes.
    pub patient: u32,
    /// Retries after a server error, or a stream that broke or stalled. 5 by default.
    pub brief: u32,
    /// The first wait, which doubles each time. Half a second by default.
    pub first_delay: Duration,
    /// Where the doubling ends. A minute by default. The server's own delay may be longer.
    pub max_delay: Duration,
}

impl Default for Retries {
    fn default() -> Self {
        let (first_delay, max_delay) = (Duration::from_millis(500), Duration::from_mins(1));
        Self { patient: 20, brief: 5, first_delay, max_delay }
    }
}

impl Retries {
    /// The first failure is final.
    pub fn none() -> Self {
        Self::at_most(0)
    }

    /// Up to `retries` of each sort.
    pub(crate) fn at_most(retries: u32) -> Self {
        Self { patient: retries, brief: retries, ..Self::default() }
    }
}

/// The retries of one request. The sorts count apart, so that one broken stream at the end of a
/// long overload does not fail the request.
pub(crate) struct Backoff {
    retries: Retries,
    patient: u32,
    brief: u32,
}

impl Backoff {
    pub fn new(retries: Retries) -> Self {
        Self { retries, patient: 0, brief: 0 }
    }

    /// The retries granted so far.
    pub fn granted(&self) -> u32 {
        self.patient.saturating_add(self.brief)
    }

    /// The wait before the next attempt, or `None` to give up.
    pub fn after(&mut self, error: &Error) -> Option<Duration> {
        let Retries { patient, brief, first_delay, max_delay } = self.retries;
        let (used, allowed) = match error.kind() {
            ErrorKind::RateLimit | ErrorKind::Unavailable => (&mut self.patient, patient),
            ErrorKind::Transient => (&mut self.brief, brief),
            ErrorKind::Unreachable => (&mut self.brief, brief.min(2)),
            ErrorKind::Auth | ErrorKind::Quota | ErrorKind::Overflow | ErrorKind::Invalid => {
                return None;
            }
        };
        if *used >= allowed || error.is_final {
            return None;
        }
        let doubled = first_delay.saturating_mul(2_u32.saturating_pow(*used));
        let backoff = doubled.min(max_delay).min(LONGEST_WAIT);
        *used += 1;

        // Jitter keeps pods that failed together from returning together. It only ever lengthens
        // the server's delay, and does so by less than the first wait.
        let jitter = fastrand::f64() / 4.0;
        Some(match error.retry_after() {
            Some(asked) => asked.min(LONGEST_WAIT) + first_delay.min(backoff).mul_f64(jitter),
            None => backoff.mul_f64(1.0 - jitter),
        })
    }
}
