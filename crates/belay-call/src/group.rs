//! Calls side by side.

use std::collections::BTreeMap;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, Stream, StreamExt};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::coop::unconstrained;

use crate::claim::Claim;
use crate::handle::Handle;
use crate::report::Report;
use crate::sync::{Mutex, lock};
use crate::task::Task;
use crate::window::{Ask, Cause};

#[derive(Debug, Default)]
struct Members {
    /// The calls whose reports have not been handed over, by request order.
    open: BTreeMap<usize, Handle>,
    /// What was asked of the group so far, which holds for calls pushed later too.
    interrupted: bool,
    cancels: u8,
}

/// Runs calls side by side, in any mix of strategies, up to a limit.
///
/// Calls start in request order, while the group is awaited. It is a [`Stream`] of what
/// [`next`](Self::next) gives. Dropping it interrupts the calls that run.
pub struct Group<T> {
    calls: FuturesUnordered<BoxFuture<'static, (usize, Report<T>)>>,
    members: Arc<Mutex<Members>>,
    claims: BTreeMap<usize, (Claim, Handle)>,
    slots: Arc<Semaphore>,
    pushed: usize,
}

impl<T: Send + 'static> Group<T> {
    /// A group that runs at most `limit` calls at once, and at least one.
    pub fn new(limit: usize) -> Self {
        Self {
            calls: FuturesUnordered::new(),
            members: Arc::default(),
            claims: BTreeMap::new(),
            slots: Arc::new(Semaphore::new(limit.clamp(1, Semaphore::MAX_PERMITS))),
            pushed: 0,
        }
    }

    /// Adds a call that conflicts with none, and returns its place in request order.
    pub fn push(&mut self, task: Task<T>) -> usize {
        self.push_claiming(task, Claim::Free)
    }

    /// Adds a call that waits for the earlier ones whose claims conflict with its own.
    pub fn push_claiming(&mut self, task: Task<T>, claim: Claim) -> usize {
        let (index, handle, slots) = (self.pushed, task.handle(), self.slots.clone());
        self.pushed += 1;
        self.enrol(index, &handle);

        let mut earlier = Vec::new();
        if claim != Claim::Free {
            let rivals = self.claims.values().filter(|(other, _)| other.conflicts_with(&claim));
            earlier.extend(rivals.map(|(_, rival)| rival.clone()));
            self.claims.insert(index, (claim, handle.clone()));
        }
        self.calls.push(Box::pin(async move {
            // Out of tokio's budget, calls would join the queue late and in any order.
            let _slot = unconstrained(take_turn(&handle, &slots, earlier)).await;
            (index, task.join().await)
        }));
        index
    }

    fn enrol(&self, index: usize, handle: &Handle) {
        let mut members = lock(&self.members);
        if members.interrupted {
            handle.interrupt();
        }
        for _ in 0..members.cancels {
            handle.cancel();
        }
        members.open.insert(index, handle.clone());
    }

    /// Interrupts the whole group. One call is interrupted through its own [`Handle`].
    pub fn handle(&self) -> GroupHandle {
        GroupHandle(self.members.clone())
    }

    /// The next call to end, with its place in request order. Cancel safe.
    pub async fn next(&mut self) -> Option<(usize, Report<T>)> {
        StreamExt::next(self).await
    }

    /// The reports that [`next`](Self::next) has not handed over, in request order.
    pub async fn join(self) -> Vec<Report<T>> {
        self.collect::<BTreeMap<_, _>>().await.into_values().collect()
    }
}

async fn take_turn<'a>(
    call: &Handle,
    slots: &'a Semaphore,
    rivals: Vec<Handle>,
) -> Option<SemaphorePermit<'a>> {
    // Slots go out in request order, so the rivals have theirs: this cannot deadlock.
    let turn = async {
        let slot = slots.acquire().await;
        for rival in rivals {
            rival.ended().await;
        }
        slot
    };
    // An interrupted call cannot commit, so it need not wait: all graces run at once.
    tokio::select! {
        biased;
        slot = turn => slot.ok(),
        () = call.until_interrupted() => None,
    }
}

impl<T> Stream for Group<T> {
    type Item = (usize, Report<T>);

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let ended = ready!(self.calls.poll_next_unpin(task));
        if let Some((index, _)) = &ended {
            lock(&self.members).open.remove(index);
            self.claims.remove(index);
        }
        Poll::Ready(ended)
    }
}

impl<T> Drop for Group<T> {
    fn drop(&mut self) {
        GroupHandle(self.members.clone()).ask(Ask::Interrupt(Cause::Dropped));
    }
}

impl<T> fmt::Debug for Group<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group").field("open", &self.calls.len()).finish_non_exhaustive()
    }
}

/// Interrupts every call of a [`Group`], from any thread, without blocking.
#[derive(Clone, Debug)]
pub struct GroupHandle(Arc<Mutex<Members>>);

impl GroupHandle {
    /// Interrupts every call that has not finished, and any pushed later. Once this returns, no
    /// commit succeeds in the group.
    pub fn interrupt(&self) {
        self.ask(Ask::Interrupt(Cause::Asked));
    }

    /// As [`interrupt`](Self::interrupt), but a second cancel ends the grace at once.
    pub fn cancel(&self) {
        self.ask(Ask::Cancel);
    }

    fn ask(&self, ask: Ask) {
        let open: Vec<Handle> = {
            let mut members = lock(&self.0);
            members.interrupted = true;
            if matches!(ask, Ask::Cancel) && members.cancels < 2 {
                members.cancels += 1;
            }
            members.open.values().cloned().collect()
        };
        // Mark all, then wake. Last first, as a call can notice its mark without being woken, and
        // would make way for a later one that is not marked yet.
        let wakeups: Vec<_> = open.iter().rev().map(|call| call.0.mark(ask)).collect();
        wakeups.into_iter().rev().for_each(drop);
    }
}
