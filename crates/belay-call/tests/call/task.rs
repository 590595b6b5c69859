//! One call: spawning, waiting, dropping, guards, timeouts and the grace.

use std::future::pending;
use std::io;
use std::time::Duration;

use anyhow::{Context, anyhow};
use belay_call::{
    Cause, DEFAULT_GRACE, HookRun, Interrupted, Label, Outcome, Panic, Strategy, Task, Verdict,
};
use futures_util::FutureExt;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::spans;
use crate::support::{LONG, Log, SHORT, busy, deaf, error, obedient, open, run_until, value};

const ON_THE_RUNTIME: [Strategy; 2] = [Strategy::Inline, Strategy::Task];
const IN_PROCESS: [Strategy; 3] = [Strategy::Inline, Strategy::Task, Strategy::Thread];

pub fn trials() -> Vec<libtest_mimic::Trial> {
    trials! {
        virtual_time: [
            building_starts_nothing_and_spawn_is_idempotent,
            a_task_dropped_before_spawn_never_runs,
            a_guard_intercepts_without_opening_a_window,
            an_undecided_guard_leaves_the_call_not_started,
            guard_and_tool_share_one_grace,
            a_timeout_counts_from_the_opening_of_the_window,
            the_first_cause_stands,
            cleanup_may_take_the_whole_grace,
            only_a_second_cancel_ends_the_grace,
            a_hook_has_a_grace_of_its_own,
            a_panicking_hook_replaces_the_result,
            a_panic_while_the_tool_is_dropped_is_an_error,
            an_interrupt_is_recognised_under_context_and_in_an_io_error,
            another_calls_interrupt_is_an_error,
            a_leaked_cx_cannot_commit_after_the_call,
        ],
        real_time: [
            every_wait_gives_the_same_outcome,
            a_dropped_wait_loses_nothing,
            dropping_a_running_task_interrupts_it,
            a_tool_can_interrupt_itself,
            a_timeout_is_an_interrupt,
            a_tool_or_hook_that_is_always_busy_is_still_dropped,
            an_inline_task_dropped_on_another_thread_still_cleans_up,
            spawning_outside_a_runtime_is_an_error,
        ],
    }
}

fn noting(log: &Log) -> Task<u8> {
    let log = log.clone();
    Task::plain(async move {
        log.note("ran");
        Ok(7)
    })
}

async fn building_starts_nothing_and_spawn_is_idempotent() {
    let log = Log::default();
    let mut task = noting(&log);
    let handle = task.handle();
    sleep(LONG).await;
    assert_eq!((log.events().len(), handle.is_alive(), handle.started_at()), (0, false, None));

    task.spawn();
    task.spawn();
    assert!(handle.is_alive());
    handle.ended().await;
    task.spawn();
    assert_eq!(value(task.join().await), 7);
    assert_eq!(log.events(), ["ran"]);
}

async fn a_task_dropped_before_spawn_never_runs() {
    let log = Log::default();
    let handle = log.hooked(noting(&log)).handle();
    handle.ended().await;
    sleep(LONG).await;
    assert_eq!((log.events().len(), handle.started_at()), (0, None));
}

async fn every_wait_gives_the_same_outcome() {
    for strategy in IN_PROCESS {
        let tasks = [
            (Task::plain(async { Ok(1) }), "ok"),
            (Task::plain(async { Err(anyhow!("no")) }), "error"),
            (Task::plain(async { panic!("no") }), "error"),
        ];
        for (task, outcome) in tasks {
            let mut task = task.strategy(strategy);
            assert_eq!(task.wait().await.outcome.name(), outcome);
            let first = format!("{:?}", task.wait().await);
            task.handle().cancel();
            assert_eq!(format!("{:?}", task.wait().await), first);
            assert_eq!(format!("{:?}", task.join().await), first);
        }
    }
}

async fn a_dropped_wait_loses_nothing() {
    for strategy in IN_PROCESS {
        let (answer, answered) = oneshot::channel();
        let mut task = Task::plain(async { Ok(answered.await?) }).strategy(strategy);
        open(&mut task).await;
        assert!(task.wait().now_or_never().is_none());
        answer.send(7).unwrap();
        let report = task.join().await;
        assert_eq!((report.interrupt, value(report)), (None, 7));
    }
}

async fn dropping_a_running_task_interrupts_it() {
    for strategy in IN_PROCESS {
        let log = Log::default();
        let notes = log.clone();
        let task = Task::<()>::cooperative(async move |cx| {
            let interrupted = cx.until_interrupted().await;
            sleep(Duration::from_millis(1)).await;
            notes.note("cleanup");
            Err(interrupted.into())
        });
        let mut task = log.hooked(task).strategy(strategy).grace(LONG);
        open(&mut task).await;
        let handle = task.handle();
        drop(task);
        handle.ended().await;
        assert_eq!(log.events(), ["cleanup", "hook"]);
    }
}

async fn an_inline_task_dropped_on_another_thread_still_cleans_up() {
    let log = Log::default();
    let mut task = log.hooked(Task::<()>::cooperative(obedient)).strategy(Strategy::Inline);
    open(&mut task).await;
    let handle = task.handle();
    std::thread::spawn(|| drop(task)).join().unwrap();
    handle.ended().await;
    assert_eq!(log.events(), ["hook"]);
}

async fn spawning_outside_a_runtime_is_an_error() {
    let join = || pollster::block_on(Task::plain(async { Ok(()) }).join());
    assert!(error(&std::thread::spawn(join).join().unwrap()).contains("runtime"));
}

async fn a_tool_can_interrupt_itself() {
    for strategy in IN_PROCESS {
        let task = Task::cooperative(async |cx| {
            cx.handle().interrupt();
            Ok(cx.commit()?)
        });
        assert_eq!(task.strategy(strategy).grace(LONG).join().await.outcome.name(), "not_started");
    }
}

async fn a_guard_intercepts_without_opening_a_window() {
    type Decide = fn() -> belay_call::Result<Verdict<u8>>;
    let guards: [(Decide, _); 4] = [
        (|| Ok(Verdict::Deny("no".into())), "denied"),
        (|| Ok(Verdict::Answer(1)), "ok"),
        (|| Err(anyhow!("broken")), "error"),
        (|| panic!("broken"), "error"),
    ];
    for (index, (decide, outcome)) in guards.into_iter().enumerate() {
        let (log, id) = (Log::default(), format!("guarded {index}"));
        let label = Label { id: id.as_str().into(), name: "n".into(), ..Label::default() };
        let task = log.hooked(noting(&log)).label(label);
        let task = task.guard(move |_| std::future::ready(decide()));
        let handle = task.handle();
        handle.interrupt();
        let report = task.join().await;
        assert_eq!((report.outcome.name(), report.intercepted), (outcome, true));
        assert_eq!((report.hook, handle.started_at()), (HookRun::NotDue, None));
        assert_eq!(log.events(), [""; 0]);
        let outcome = format!("outcome={outcome:?}");
        assert_eq!(
            spans::history(&id),
            [r#"open name="n""#, &outcome, "interrupted=true", "close"]
        );
    }
}

async fn an_undecided_guard_leaves_the_call_not_started() {
    let log = Log::default();
    let task = noting(&log).guard(|_| pending());
    task.handle().interrupt();
    let report = task.join().await;
    assert_eq!((report.outcome.name(), log.events().len()), ("not_started", 0));
}

async fn guard_and_tool_share_one_grace() {
    for strategy in ON_THE_RUNTIME {
        let task = Task::<()>::cooperative(|_| pending()).strategy(strategy).guard(async |_| {
            sleep(DEFAULT_GRACE * 9 / 10).await;
            Ok(Verdict::Allow)
        });
        task.handle().interrupt();
        let report = timeout(DEFAULT_GRACE * 3 / 2, task.join()).await.unwrap();
        assert_eq!(report.outcome.name(), "not_started");
    }
}

async fn a_timeout_is_an_interrupt() {
    for strategy in IN_PROCESS {
        let log = Log::default();
        let task = Task::<()>::cooperative(async |cx| Err(cx.until_interrupted().await.into()));
        let report = log.hooked(task).strategy(strategy).grace(LONG).timeout(SHORT).join().await;
        assert_eq!((report.interrupt, report.observed), (Some(Cause::Timeout(SHORT)), true));
        assert_eq!(log.events(), ["hook"]);
    }
}

async fn a_timeout_counts_from_the_opening_of_the_window() {
    let task = Task::plain(async { Ok(sleep(SHORT).map(|()| 1).await) }).guard(async |_| {
        sleep(LONG).await;
        Ok(Verdict::Allow)
    });
    let report = task.timeout(SHORT * 2).join().await;
    assert_eq!((report.interrupt, value(report)), (None, 1));
}

async fn the_first_cause_stands() {
    let mut task = Task::<()>::cooperative(deaf).timeout(SHORT);
    let handle = task.handle();
    run_until(&mut task, handle.until_interrupted()).await;
    handle.cancel();
    assert_eq!(task.wait().await.interrupt, Some(Cause::Timeout(SHORT)));
}

async fn cleanup_may_take_the_whole_grace() {
    for strategy in ON_THE_RUNTIME {
        for (tenths, outcome) in [(9, "interrupted"), (11, "killed")] {
            let task = Task::<()>::cooperative(async move |cx| {
                let stopped = obedient(cx).await;
                sleep(DEFAULT_GRACE * tenths / 10).await;
                stopped
            });
            let report = task.strategy(strategy).timeout(SHORT).join().await;
            assert_eq!(report.outcome.name(), outcome);
        }
    }
}

async fn only_a_second_cancel_ends_the_grace() {
    for strategy in ON_THE_RUNTIME {
        let mut task = Task::<()>::cooperative(deaf).strategy(strategy).grace(LONG);
        open(&mut task).await;
        let handle = task.handle();
        handle.cancel();
        handle.interrupt();
        handle.interrupt();
        run_until(&mut task, sleep(LONG / 2)).await;
        handle.cancel();
        assert_eq!(timeout(SHORT, task.wait()).await.unwrap().outcome.name(), "killed");
    }
}

async fn a_tool_or_hook_that_is_always_busy_is_still_dropped() {
    for strategy in ON_THE_RUNTIME {
        let task = Task::<()>::cooperative(|_| busy()).on_interrupt(busy);
        task.handle().interrupt();
        let report = task.strategy(strategy).grace(SHORT).join().await;
        assert_eq!((report.outcome.name(), report.hook), ("not_started", HookRun::CutShort));
    }
}

async fn a_hook_has_a_grace_of_its_own() {
    for strategy in ON_THE_RUNTIME {
        for (tenths, hook) in [(9, HookRun::Ran), (11, HookRun::CutShort)] {
            let task = Task::<()>::cooperative(deaf).strategy(strategy).timeout(SHORT);
            let task = task.on_interrupt(move || sleep(DEFAULT_GRACE * tenths / 10).map(Ok));
            let report = task.join().await;
            assert_eq!((report.outcome.name(), report.hook), ("killed", hook));
        }
    }
}

async fn a_panicking_hook_replaces_the_result() {
    let task = Task::cooperative(async |_| Ok(1)).on_interrupt(async || panic!("in the hook"));
    task.handle().interrupt();
    let report = task.join().await;
    assert!(error(&report).starts_with("on_interrupt failed: panicked: in the hook"));
    assert!(matches!(report.outcome, Outcome::Error(error) if error.is::<Panic>()));
}

async fn a_panic_while_the_tool_is_dropped_is_an_error() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("in drop");
        }
    }
    for strategy in ON_THE_RUNTIME {
        let task = Task::<()>::cooperative(async |cx| {
            let _bomb = Bomb;
            deaf(cx).await
        });
        assert!(error(&task.strategy(strategy).timeout(SHORT).join().await).contains("in drop"));
    }
}

async fn an_interrupt_is_recognised_under_context_and_in_an_io_error() {
    let task = Task::<()>::cooperative(async |cx| {
        cx.commit()?;
        let interrupted = cx.until_interrupted().await.with_output("so far");
        Err(io::Error::from(interrupted)).context("while reading")
    });
    let outcome = task.timeout(SHORT).join().await.outcome;
    assert!(matches!(outcome, Outcome::Interrupted(Some(output)) if output == "so far"));
}

async fn another_calls_interrupt_is_an_error() {
    let task = Task::<()>::plain(async { Err(Interrupted::default().into()) });
    assert_eq!(error(&task.join().await), "interrupted");
}

async fn a_leaked_cx_cannot_commit_after_the_call() {
    let label = Label { id: "call-7".into(), ..Label::default() };
    let cx = value(Task::cooperative(async |cx| Ok(cx)).label(label).join().await);
    assert_eq!(cx.id(), "call-7");
    assert!(cx.commit().is_err());
}
