//! Tools that block: sleeping, unblocking, and being abandoned.

use std::io::Read;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::time::Duration;

use belay_call::{Cause, HookRun, Task, Verdict};

use crate::support::{LONG, Log, SHORT, first_line, value};

pub fn trials() -> Vec<libtest_mimic::Trial> {
    trials! {
        real_time: [
            sleep_ends_by_itself_or_at_an_interrupt,
            a_blocking_tool_may_use_tokios_blocking_calls,
            an_interrupt_unblocks_a_read,
            nothing_is_unblocked_without_an_interrupt,
            an_abandoned_thread_cannot_commit_and_reports_late,
            a_stuck_hook_does_not_lose_the_result,
            a_stuck_thread_is_abandoned_even_if_its_task_was_dropped,
        ],
        two_threads: [
            a_task_that_blocks_after_an_await_is_abandoned,
            a_task_that_never_yields_times_out,
        ],
    }
}

async fn sleep_ends_by_itself_or_at_an_interrupt() {
    let task = Task::blocking(|cx| {
        cx.commit()?;
        cx.sleep(Duration::from_millis(1))?;
        cx.output("slept\n");
        Ok(cx.sleep(Duration::MAX)?)
    });
    let (task, _) = first_line(task.grace(LONG)).await;
    task.handle().interrupt();
    let report = task.join().await;
    assert_eq!((report.outcome.name(), report.observed), ("interrupted", true));
}

async fn a_blocking_tool_may_use_tokios_blocking_calls() {
    let (answer, answered) = tokio::sync::oneshot::channel();
    answer.send(7).unwrap();
    assert_eq!(value(Task::blocking(|_| Ok(answered.blocking_recv()?)).join().await), 7);
}

async fn an_interrupt_unblocks_a_read() {
    let (socket, _silent_peer) = UnixStream::pair().unwrap();
    let task = Task::blocking(move |cx| {
        cx.commit()?;
        let read = || {
            cx.output("reading\n");
            (&socket).read(&mut [0])
        };
        Ok(cx.unblocking(|| socket.shutdown(Shutdown::Both).unwrap(), read)??)
    });
    let (task, _) = first_line(task.grace(LONG)).await;
    task.handle().interrupt();
    assert_eq!(task.join().await.outcome.name(), "interrupted");
}

async fn nothing_is_unblocked_without_an_interrupt() {
    let log = Log::default();
    let notes = log.clone();
    let task = Task::blocking(move |cx| {
        let before = cx.unblocking(|| notes.note("unblocked"), || 7);
        cx.handle().interrupt();
        let after = cx.unblocking(|| notes.note("unblocked"), || notes.note("blocked"));
        Ok((before.ok(), after.ok()))
    });
    assert_eq!(value(task.grace(LONG).join().await), (Some(7), None));
    assert_eq!(log.events(), [""; 0]);
}

async fn an_abandoned_thread_cannot_commit_and_reports_late() {
    let (log, (release, released)) = (Log::default(), mpsc::channel());
    let task = Task::blocking(move |cx| Ok(released.recv().map(|()| cx.commit().is_ok())?));
    let task = log.hooked(task).grace(SHORT).timeout(SHORT);
    let handle = task.handle();
    let report = task.join().await;
    assert_eq!((report.outcome.name(), report.hook), ("abandoned", HookRun::Late));
    assert_eq!((handle.is_alive(), handle.finished_at(), log.events().len()), (true, None, 0));

    release.send(()).unwrap();
    let late = report.late.unwrap().wait().await.unwrap();
    assert_eq!((late.hook, value(late)), (HookRun::Ran, false));
    assert_eq!((handle.is_alive(), log.events()), (false, vec!["hook".into()]));
}

async fn a_stuck_hook_does_not_lose_the_result() {
    let ((release, released), (enter, entered)) = (mpsc::channel(), mpsc::channel());
    let mut task = Task::blocking(|_| Ok(7)).grace(SHORT).on_interrupt(async move || {
        enter.send(())?;
        Ok(released.recv()?)
    });
    task.handle().interrupt();
    task.spawn();
    entered.recv().unwrap();
    let report = task.join().await;
    assert_eq!((report.hook, value(report)), (HookRun::Late, 7));
    release.send(()).unwrap();
}

async fn a_stuck_thread_is_abandoned_even_if_its_task_was_dropped() {
    let (release, released) = mpsc::channel();
    let mut task = Task::blocking(move |_| Ok(released.recv()?)).grace(SHORT);
    let handle = task.handle();
    task.spawn();
    drop(task);
    handle.ended().await;
    assert!(handle.is_alive());
    release.send(()).unwrap();
}

/// The runtime thread that it blocks is the one that was driving the timers.
async fn a_task_that_blocks_after_an_await_is_abandoned() {
    let (release, released) = mpsc::channel();
    let task = Task::cooperative(async move |cx| {
        tokio::time::sleep(SHORT).await;
        cx.output("blocking\n");
        Ok(released.recv()?)
    });
    let (task, _) = first_line(task.grace(SHORT)).await;
    task.handle().interrupt();
    assert_eq!(task.join().await.outcome.name(), "abandoned");
    release.send(()).unwrap();
}

async fn a_task_that_never_yields_times_out() {
    let (release, released) = mpsc::channel();
    let task = Task::cooperative(async move |_| Ok(released.recv()?)).grace(SHORT).timeout(SHORT);
    let task = task.guard(async |_| {
        tokio::time::sleep(SHORT).await;
        Ok(Verdict::Allow)
    });
    let report = tokio::spawn(task.join()).await.unwrap();
    assert_eq!(report.outcome.name(), "abandoned");
    assert_eq!(report.interrupt, Some(Cause::Timeout(SHORT)));
    release.send(()).unwrap();
}
