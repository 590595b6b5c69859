//! Notices the same few steps coming round again and again.

use std::collections::VecDeque;

const NUDGE_AT: usize = 4;
const STOP_AT: usize = 8;
/// The longest cycle of steps that counts as going round.
const LONGEST_CYCLE: usize = 3;

/// Fingerprints of the latest steps, newest first.
#[derive(Default)]
pub(crate) struct LoopGuard {
    steps: VecDeque<u64>,
    nudged: bool,
}

/// What to do about a step, with how many rounds there have been.
pub(crate) enum Looping {
    No,
    Nudge(usize),
    Stop(usize),
}

impl LoopGuard {
    pub fn observe(&mut self, step: u64) -> Looping {
        let rounds = self.rounds(step);
        match (rounds, std::mem::replace(&mut self.nudged, rounds >= NUDGE_AT)) {
            (STOP_AT.., _) => Looping::Stop(rounds),
            (NUDGE_AT.., false) => Looping::Nudge(rounds),
            _ => Looping::No,
        }
    }

    /// How many times in a row the cycle that ends with `step` has now run.
    fn rounds(&mut self, step: u64) -> usize {
        self.steps.push_front(step);
        self.steps.truncate(STOP_AT * LONGEST_CYCLE);
        let rounds_of = |cycle: usize| {
            let pairs = self.steps.iter().zip(self.steps.iter().skip(cycle));
            1 + pairs.take_while(|(step, earlier)| step == earlier).count() / cycle
        };
        (1..=LONGEST_CYCLE).map(rounds_of).max().unwrap_or(1)
    }
}
