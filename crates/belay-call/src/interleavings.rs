//! Every interleaving of an interrupt with a call, checked by loom on the real code:
//!
//! ```sh
//! RUSTFLAGS="--cfg belay_loom" cargo test -p belay-call --lib --target-dir target/loom
//! ```
//!
//! A lost wake-up shows as a deadlock. Time stands still, so no grace ever ends.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use loom::future::block_on;
use loom::thread::{Builder, JoinHandle};

use crate::window::{Ask, FORCED, INTERRUPTED, Phase, State, Window};
use crate::{Claim, Group, Handle, Outcome, Strategy, Task};

/// `preemptions` bounds the search, where a full one would take too long.
fn check(preemptions: Option<usize>, model: fn()) {
    // loom's threads share this one, and so the runtime, which is never driven.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let _entered = runtime.enter();
    let mut search = loom::model::Builder::new();
    search.preemption_bound = preemptions;
    search.check(move || spawn(model).join().unwrap());
}

fn spawn<R: Send + 'static>(code: impl FnOnce() -> R + Send + 'static) -> JoinHandle<R> {
    Builder::new().stack_size(1 << 15).spawn(code).unwrap()
}

/// Two threads that each cancel, and give the state in which they left the window.
fn two_cancellers(window: &Arc<Window>) -> [JoinHandle<State>; 2] {
    [window.clone(), window.clone()].map(|window| {
        spawn(move || {
            Handle(window.clone()).cancel();
            window.state()
        })
    })
}

fn assert_settled_by_cancel(acknowledged: &State, committed: bool, interrupted: bool) {
    assert_eq!(committed, acknowledged.committed, "a commit after the cancel");
    assert!(interrupted || acknowledged.phase == Phase::Finished, "a lost cancel");
    assert_eq!(interrupted, acknowledged.interrupt.is_some(), "an interrupt after the finish");
}

fn inline(task: Task<()>) -> Task<()> {
    task.strategy(Strategy::Inline)
}

#[test]
fn two_cancels_against_open_commit_and_close() {
    check(None, || {
        let window = Arc::<Window>::default();
        let cancellers = two_cancellers(&window);
        window.open();
        let committed = window.commit();
        let interrupted = window.close().interrupt.is_some();
        for canceller in cancellers {
            assert_settled_by_cancel(&canceller.join().unwrap(), committed, interrupted);
        }
        assert_eq!(window.state().cancels, 2);
    });
}

#[test]
fn two_cancels_wake_a_future_and_end_the_grace() {
    check(Some(3), || {
        let window = Arc::<Window>::default();
        two_cancellers(&window);
        block_on(window.until(INTERRUPTED));
        block_on(window.until(FORCED));
    });
}

#[test]
fn a_cancel_wakes_a_sleeping_thread() {
    check(None, || {
        let window = Arc::<Window>::default();
        let sleeper = window.clone();
        spawn(move || sleeper.block_until(Duration::MAX, INTERRUPTED));
        window.mark(Ask::Cancel);
    });
}

#[test]
fn two_cancels_against_a_task() {
    check(Some(3), || {
        let (effects, hooks) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
        let (effect, hook) = (effects.clone(), hooks.clone());
        let task = Task::plain(async move { Ok(_ = effect.fetch_add(1, SeqCst)) });
        let task = inline(task).on_interrupt(async move || Ok(_ = hook.fetch_add(1, SeqCst)));
        let cancellers = two_cancellers(&task.handle().0);
        let report = block_on(task.join());

        let interrupted = report.interrupt.is_some();
        for canceller in cancellers {
            assert_settled_by_cancel(&canceller.join().unwrap(), report.committed, interrupted);
        }
        assert_eq!(hooks.load(SeqCst), usize::from(interrupted));
        match (report.outcome, report.committed, effects.load(SeqCst)) {
            (Outcome::Ok(()), true, 1) => {}
            (Outcome::NotStarted, false, 0) | (Outcome::Interrupted(_), true, 0) => {
                assert!(interrupted);
            }
            untrue => panic!("{untrue:?}"),
        }
    });
}

#[test]
fn a_group_marks_all_before_it_wakes_any() {
    struct Witness([Handle; 2], AtomicUsize);
    impl Wake for Witness {
        fn wake(self: Arc<Self>) {
            assert!(self.0.iter().all(Handle::interrupted), "woken before all were marked");
            self.1.fetch_add(1, SeqCst);
        }
    }

    check(Some(3), || {
        let tasks = [(); 2].map(|()| Task::plain(async { Ok(()) }));
        let witness = Arc::new(Witness(tasks.each_ref().map(Task::handle), AtomicUsize::new(0)));
        let mut group = Group::new(2);
        for task in tasks {
            group.push(task);
        }
        let waker = Waker::from(witness.clone());
        let mut waits = witness.0.each_ref().map(|call| Box::pin(call.until_interrupted()));
        for wait in &mut waits {
            assert!(wait.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        }
        let (one, other) = (group.handle(), group.handle());
        let canceller = spawn(move || one.cancel());
        other.cancel();
        canceller.join().unwrap();
        assert_eq!(witness.1.load(SeqCst), 2);
    });
}

#[test]
fn a_call_that_waited_for_an_interrupted_one_never_commits() {
    check(Some(2), || {
        let mut group = Group::new(1);
        let endless = Task::plain(std::future::pending());
        for task in [endless, Task::plain(async { Ok(()) })] {
            group.push_claiming(inline(task), Claim::Write("file".into()));
        }
        for canceller in [group.handle(), group.handle()] {
            spawn(move || canceller.interrupt());
        }
        let reports = block_on(group.join());
        assert!(matches!(reports[1].outcome, Outcome::NotStarted), "{:?}", reports[1]);
    });
}

#[test]
fn a_cancel_reaches_a_call_that_is_being_pushed() {
    check(None, || {
        let (mut group, task) = (Group::new(1), Task::plain(async { Ok(()) }));
        let (call, canceller) = (task.handle(), group.handle());
        let canceller = spawn(move || canceller.cancel());
        group.push(task);
        canceller.join().unwrap();
        assert!(call.interrupted() && call.0.state().cancels == 1);
    });
}
