//! The stretch of a call that an interrupt belongs to.
//!
//! One mutex orders everything. The runner alone opens and closes a window, the tool commits and
//! observes, and anyone may interrupt. Every change returns the [`Wakeup`] that it owes, so that
//! waiters are woken outside the lock, and a group can mark all its windows before it wakes any.
//! No tokio type appears here, so loom sees all of it.

use std::pin::Pin;
use std::sync::PoisonError;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use crate::sync::{Condvar, Mutex, lock};

/// Why an interrupt was issued. The first cause stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Someone asked.
    Asked,
    /// The call ran for this long, which was its limit.
    Timeout(Duration),
    /// The task was dropped.
    Dropped,
}

/// A request to stop.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Ask {
    /// Asking again changes nothing.
    Interrupt(Cause),
    /// The second of these ends the grace.
    Cancel,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    #[default]
    Idle,
    Running,
    Finished,
}

/// All that is known of a call, short of its result.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct State {
    pub phase: Phase,
    /// Held while idle, issued while running.
    pub interrupt: Option<Cause>,
    pub cancels: u8,
    pub observed: bool,
    pub committed: bool,
    /// The call has processes, which take a moment to reap once the grace is over.
    pub keeps_processes: bool,
    /// The call's code may be running. This outlasts `settled` if it was abandoned.
    pub alive: bool,
    /// The call has its report.
    pub settled: bool,
    pub started_at: Option<Instant>,
    pub finished_at: Option<Instant>,
}

pub(crate) type Condition = fn(&State) -> bool;

pub(crate) const OPENED: Condition = |state| state.phase != Phase::Idle;
pub(crate) const INTERRUPTED: Condition = |state| state.interrupt.is_some();
pub(crate) const FORCED: Condition = |state| state.cancels > 1;
pub(crate) const CLOSED: Condition = |state| state.phase == Phase::Finished;
pub(crate) const SETTLED: Condition = |state| state.settled;

#[derive(Default)]
struct Inner {
    state: State,
    waiters: Vec<(u64, Condition, Waker)>,
    last_waiter: u64,
    /// Threads on the condition variable. Notifying none would still cost a system call.
    sleepers: usize,
}

#[derive(Default)]
pub(crate) struct Window {
    inner: Mutex<Inner>,
    changed: Condvar,
}

/// The waiters that a change has satisfied. Dropping it wakes them.
pub(crate) struct Wakeup<'a> {
    wakers: Vec<Waker>,
    sleepers: Option<&'a Condvar>,
}

impl Drop for Wakeup<'_> {
    fn drop(&mut self) {
        self.wakers.drain(..).for_each(Waker::wake);
        if let Some(sleepers) = self.sleepers {
            sleepers.notify_all();
        }
    }
}

impl Window {
    pub fn state(&self) -> State {
        lock(&self.inner).state
    }

    fn change<R>(&self, change: impl FnOnce(&mut State) -> R) -> (R, Wakeup<'_>) {
        let mut inner = lock(&self.inner);
        let result = change(&mut inner.state);
        let Inner { state, waiters, sleepers, .. } = &mut *inner;
        let due = waiters.extract_if(.., |(_, condition, _)| condition(state));
        let wakers = due.map(|(_, _, waker)| waker).collect();
        (result, Wakeup { wakers, sleepers: (*sleepers > 0).then_some(&self.changed) })
    }

    /// Closes the commit gate. On a finished window this does nothing, except that a second
    /// cancel still cuts short the hook of an earlier interrupt.
    pub fn mark(&self, ask: Ask) -> Wakeup<'_> {
        let ((), wakeup) = self.change(|state| {
            let cause = match ask {
                Ask::Interrupt(cause) => cause,
                Ask::Cancel => {
                    state.cancels = state.cancels.saturating_add(1);
                    Cause::Asked
                }
            };
            if state.phase != Phase::Finished {
                state.interrupt.get_or_insert(cause);
            }
        });
        wakeup
    }

    pub fn spawn(&self) {
        self.change(|state| state.alive = true);
    }

    pub fn open(&self) {
        self.change(|state| {
            // A call that was abandoned in its guard stays finished.
            if state.phase == Phase::Idle {
                state.phase = Phase::Running;
                state.started_at = Some(Instant::now());
            }
        });
    }

    /// Whether the tool may have effects.
    pub fn commit(&self) -> bool {
        let (granted, _) = self.change(|state| {
            let granted = state.phase == Phase::Running && state.interrupt.is_none();
            state.committed |= granted;
            state.observed |= state.interrupt.is_some();
            granted
        });
        granted
    }

    /// Whether an interrupt was issued, noting that the tool now knows.
    pub fn observe(&self) -> bool {
        let (issued, _) = self.change(|state| {
            state.observed |= state.interrupt.is_some();
            state.interrupt.is_some()
        });
        issued
    }

    pub fn keep_processes(&self) {
        self.change(|state| state.keeps_processes = true);
    }

    /// From here on an interrupt is a no-op, so the state returned is final.
    pub fn close(&self) -> State {
        let (state, _) = self.change(|state| {
            state.phase = Phase::Finished;
            state.finished_at.get_or_insert_with(Instant::now);
            *state
        });
        state
    }

    /// The call has its report. `alive` says whether its code may still be running.
    pub fn settle(&self, alive: bool) {
        self.change(|state| {
            state.phase = Phase::Finished;
            state.settled = true;
            state.alive &= alive;
        });
    }

    /// Resolves once `condition` holds. Cancel safe.
    pub fn until(&self, condition: Condition) -> Until<'_> {
        Until { window: self, condition, waiter: None }
    }

    /// Blocks the thread until `done` holds or `limit` has passed.
    pub fn block_until(&self, limit: Duration, done: impl Fn(&State) -> bool) {
        let began = Instant::now();
        let mut inner = lock(&self.inner);
        inner.sleepers += 1;
        while !done(&inner.state) && began.elapsed() < limit {
            let left = limit.saturating_sub(began.elapsed());
            let woken = self.changed.wait_timeout(inner, left);
            inner = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
        inner.sleepers -= 1;
    }

    /// Makes threads in [`Self::block_until`] look again.
    pub fn rouse(&self) {
        self.change(|_| ());
    }
}

pub(crate) struct Until<'a> {
    window: &'a Window,
    condition: Condition,
    waiter: Option<u64>,
}

impl Future for Until<'_> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<()> {
        let mut inner = lock(&self.window.inner);
        if (self.condition)(&inner.state) {
            // The change that satisfied it has taken it off the list.
            self.waiter = None;
            return Poll::Ready(());
        }
        match inner.waiters.iter_mut().find(|(id, ..)| Some(*id) == self.waiter) {
            Some((_, _, waker)) => waker.clone_from(task.waker()),
            None => {
                inner.last_waiter += 1;
                let id = inner.last_waiter;
                inner.waiters.push((id, self.condition, task.waker().clone()));
                self.waiter = Some(id);
            }
        }
        Poll::Pending
    }
}

impl Drop for Until<'_> {
    fn drop(&mut self) {
        if let Some(waiter) = self.waiter {
            lock(&self.window.inner).waiters.retain(|(id, ..)| *id != waiter);
        }
    }
}
