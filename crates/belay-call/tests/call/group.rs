//! Calls side by side: the limit, order, claims, and interrupts.

use std::time::Duration;

use belay_call::{Claim, DEFAULT_GRACE, Group, Report, Strategy, Task, Verdict};
use tokio::time::{sleep, timeout};

use crate::support::{LONG, Log, SHORT, deaf, obedient, value};

pub fn trials() -> Vec<libtest_mimic::Trial> {
    trials! {
        virtual_time: [
            results_come_as_they_finish_or_all_in_request_order,
            no_more_than_the_limit_run_at_once,
            a_limit_of_one_is_sequential_however_many_calls_wait,
            calls_whose_claims_conflict_run_in_request_order,
            an_interrupted_call_does_not_let_a_rival_overtake,
            an_interrupt_keeps_finished_results,
            a_cancel_during_a_guard_starts_neither_write,
            all_graces_run_at_once,
            a_second_cancel_ends_every_grace,
            a_call_pushed_after_an_interrupt_is_interrupted,
            dropping_a_group_interrupts_what_runs,
        ],
    }
}

/// Notes `+id`, takes `seconds`, and notes `-id`.
fn timed(log: &Log, id: usize, seconds: u64) -> Task<usize> {
    let log = log.clone();
    Task::plain(async move {
        log.note(format!("+{id}"));
        sleep(Duration::from_secs(seconds)).await;
        log.note(format!("-{id}"));
        Ok(id)
    })
}

fn group_of(limit: usize, tasks: impl IntoIterator<Item = Task<usize>>) -> Group<usize> {
    let mut group = Group::new(limit);
    for task in tasks {
        group.push(task);
    }
    group
}

fn write(file: &str) -> Claim {
    Claim::Write(file.into())
}

fn names(reports: &[Report<usize>]) -> Vec<&'static str> {
    reports.iter().map(|report| report.outcome.name()).collect()
}

/// Drives the group for a moment, in which no call may end.
async fn start(group: &mut Group<usize>) {
    assert!(timeout(SHORT, group.next()).await.is_err());
}

async fn results_come_as_they_finish_or_all_in_request_order() {
    let log = Log::default();
    let mut group = group_of(4, [4, 1, 3, 2].iter().zip(0..).map(|(&s, id)| timed(&log, id, s)));
    let (index, first) = group.next().await.unwrap();
    assert_eq!((index, value(first)), (1, 1));
    assert_eq!(Vec::from_iter(group.join().await.into_iter().map(value)), [0, 2, 3]);
}

async fn no_more_than_the_limit_run_at_once() {
    let log = Log::default();
    group_of(2, [5, 1, 1, 9].iter().zip(0..).map(|(&s, id)| timed(&log, id, s))).join().await;
    assert_eq!(log.events().join(" "), "+0 +1 -1 +2 -2 +3 -0 -3");
}

/// The first call uses up the waiter's tokio budget, which must not reorder the queue.
async fn a_limit_of_one_is_sequential_however_many_calls_wait() {
    for claim in [Claim::Free, write("a")] {
        let (log, mut group) = (Log::default(), Group::new(1));
        let greedy = Task::plain(async {
            for _ in 0..1000 {
                tokio::task::consume_budget().await;
            }
            Ok(0)
        });
        group.push(greedy.strategy(Strategy::Inline));
        for id in 0..300 {
            group.push_claiming(timed(&log, id, 1).strategy(Strategy::Inline), claim.clone());
        }
        timeout(LONG, group.join()).await.expect("a deadlock");
        let expected = (0..300).flat_map(|id| [format!("+{id}"), format!("-{id}")]);
        assert!(log.events().into_iter().eq(expected), "out of order");
    }
}

async fn calls_whose_claims_conflict_run_in_request_order() {
    let read = |file: &str| Claim::Read(file.into());
    let pairs = [
        (write("a"), write("a"), true),
        (write("a"), read("a"), true),
        (write("a"), Claim::Any, true),
        (write("a"), write("b"), false),
        (write("a"), read("b"), false),
        (write("a"), Claim::Free, false),
        (read("a"), read("a"), false),
        (read("a"), Claim::Any, false),
        (Claim::Any, Claim::Any, false),
    ];
    for (one, other, conflict) in pairs {
        for claims in [[&one, &other], [&other, &one]] {
            let (log, mut group) = (Log::default(), Group::new(8));
            group.push_claiming(timed(&log, 0, 2), claims[0].clone());
            group.push_claiming(timed(&log, 1, 1), claims[1].clone());
            group.join().await;
            let expected = if conflict { "+0 -0 +1 -1" } else { "+0 +1 -1 -0" };
            assert_eq!(log.events().join(" "), expected, "{claims:?}");
        }
    }
}

async fn an_interrupted_call_does_not_let_a_rival_overtake() {
    let (log, mut group) = (Log::default(), Group::new(8));
    let tasks = [0, 1, 2].map(|id| timed(&log, id, 1));
    let middle = tasks[1].handle();
    for task in tasks {
        group.push_claiming(task, write("a"));
    }
    start(&mut group).await;
    middle.interrupt();
    assert_eq!(names(&group.join().await), ["ok", "not_started", "ok"]);
    assert_eq!(log.events().join(" "), "+0 -0 +2 -2");
}

async fn an_interrupt_keeps_finished_results() {
    let log = Log::default();
    let tasks = [(0, 1), (1, 9), (2, 1)].map(|(id, seconds)| log.hooked(timed(&log, id, seconds)));
    let first = tasks[0].handle();
    let mut group = group_of(2, tasks);
    start(&mut group).await;
    first.ended().await;
    group.handle().interrupt();
    assert_eq!(names(&group.join().await), ["ok", "interrupted", "not_started"]);
    assert_eq!(log.events().join(" "), "+0 +1 -0 hook hook");
}

async fn a_cancel_during_a_guard_starts_neither_write() {
    let (log, mut group) = (Log::default(), Group::new(8));
    for (id, file) in ["a", "b"].into_iter().enumerate() {
        let task = timed(&log, id, 1).guard(async |call| {
            call.until_interrupted().await;
            Ok(Verdict::Allow)
        });
        group.push_claiming(task, write(file));
    }
    start(&mut group).await;
    group.handle().cancel();
    assert_eq!(names(&group.join().await), ["not_started"; 2]);
    assert_eq!(log.events(), [""; 0]);
}

async fn all_graces_run_at_once() {
    let mut group = group_of(1, (0..5).map(|_| Task::cooperative(|_| std::future::pending())));
    start(&mut group).await;
    group.handle().interrupt();
    let reports = timeout(DEFAULT_GRACE * 3 / 2, group.join()).await.unwrap();
    assert_eq!(names(&reports), ["not_started"; 5]);
}

async fn a_second_cancel_ends_every_grace() {
    let mut group = group_of(2, (0..2).map(|_| Task::cooperative(deaf).grace(LONG)));
    start(&mut group).await;
    group.handle().cancel();
    start(&mut group).await;
    group.handle().cancel();
    group.push(Task::cooperative(|_| std::future::pending()).grace(LONG));
    let reports = timeout(SHORT, group.join()).await.unwrap();
    assert_eq!(names(&reports), ["killed", "killed", "not_started"]);
}

async fn a_call_pushed_after_an_interrupt_is_interrupted() {
    let (log, mut group) = (Log::default(), Group::new(1));
    group.handle().interrupt();
    group.push(log.hooked(timed(&log, 0, 1)));
    assert_eq!(names(&group.join().await), ["not_started"]);
    assert_eq!(log.events(), ["hook"]);
}

async fn dropping_a_group_interrupts_what_runs() {
    let log = Log::default();
    let running = |strategy| log.hooked(Task::cooperative(obedient)).strategy(strategy);
    let tasks = [running(Strategy::Inline), running(Strategy::Task), timed(&log, 2, 1)];
    let handles = tasks.each_ref().map(Task::handle);
    let mut group = group_of(2, tasks);
    start(&mut group).await;
    drop(group);
    for handle in handles {
        handle.ended().await;
    }
    assert_eq!(log.events(), ["hook", "hook"]);
}
