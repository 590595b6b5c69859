//! The process strategy.

use std::io::Write;
use std::process;
use std::sync::{Arc, Mutex};

use belay_call::{Cx, Group, HookRun, Keepers, Label, Result, Task, Worker};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::keeper::shell;
use crate::support::{LONG, SHORT, error, eventually, exists, first_line, kill_descendant, value};

pub fn trials() -> Vec<libtest_mimic::Trial> {
    trials! {
        real_time: [
            large_arguments_and_results_travel,
            the_id_reaches_the_worker,
            what_a_worker_prints_is_its_output,
            a_crash_is_an_error_of_that_call_alone,
            a_killed_worker_is_an_error,
            bad_names_arguments_and_results_are_errors,
            a_worker_that_prints_without_end_is_killed,
            what_a_worker_started_is_gone_when_it_returns,
            a_stuck_hook_is_killed_and_the_result_stands,
            a_worker_can_interrupt_itself,
            a_worker_can_run_commands,
        ],
    }
}

pub fn workers() -> Vec<Worker> {
    let say_pid = |cx: &Cx| cx.output(&format!("{}\n", process::id()));
    vec![
        Worker::plain("echo", async |text: String| Ok(text)),
        Worker::cooperative("id", async |(): (), cx| Ok(cx.id().to_owned())),
        Worker::cooperative("print", async |text: String, cx| {
            print!("{text}");
            cx.output("!");
            Ok(())
        }),
        Worker::plain("exit", async |(): ()| -> Result<()> { process::exit(3) }),
        Worker::plain("panic", async |(): ()| -> Result<()> { panic!("in a worker") }),
        Worker::cooperative("hang", async move |(): (), cx| {
            cx.commit()?;
            say_pid(&cx);
            std::future::pending::<Result<()>>().await
        }),
        Worker::plain("flood", async |(): ()| -> Result<()> {
            loop {
                std::io::stdout().write_all(&[b'\n'; 1 << 16])?;
            }
        }),
        Worker::plain("litter", async |(): ()| {
            Ok([process::id(), process::Command::new("sleep").arg("300").spawn()?.id()])
        })
        .on_interrupt(async |(): ()| Ok(())),
        Worker::cooperative("stuck hook", async |(): (), _| Ok(7)).on_interrupt(async |(): ()| {
            println!("{}", process::id());
            std::future::pending().await
        }),
        Worker::cooperative("give up", async |commit: bool, cx| {
            cx.handle().interrupt();
            Ok(if commit { cx.commit() } else { Ok(()) }?)
        }),
        Worker::plain("shell", async |script: String| {
            Ok(value(shell(&Keepers::default(), &script).join().await).1)
        }),
    ]
}

pub fn call<T: DeserializeOwned + Send>(name: &str, args: impl Serialize) -> Task<T> {
    Task::process(&Keepers::default(), name, args).grace(LONG)
}

async fn large_arguments_and_results_travel() {
    let text = "é\n".repeat(200_000);
    assert!(value(call::<String>("echo", &text).join().await) == text);
}

async fn the_id_reaches_the_worker() {
    let task = call::<String>("id", ()).label(Label { id: "w-1".into(), ..Label::default() });
    assert_eq!(value(task.join().await), "w-1");
}

async fn what_a_worker_prints_is_its_output() {
    let (text, output) = ("€".repeat(100_000), Arc::new(Mutex::new(String::new())));
    let sink = output.clone();
    let task =
        call::<()>("print", &text).on_output(move |text| sink.lock().unwrap().push_str(text));
    value(task.join().await);
    assert!(*output.lock().unwrap() == text + "!");
}

async fn a_crash_is_an_error_of_that_call_alone() {
    let mut group = Group::<String>::new(3);
    group.push(call("exit", ()));
    group.push(call("panic", ()));
    group.push(call("echo", "fine"));
    let mut reports = group.join().await;
    assert_eq!(error(&reports[0]), "the worker ended without a result: exit status: 3");
    assert!(error(&reports[1]).starts_with("panicked: in a worker"));
    assert_eq!(value(reports.remove(2)), "fine");
}

async fn a_killed_worker_is_an_error() {
    let (task, pid) = first_line(call::<()>("hang", ())).await;
    kill_descendant(&pid);
    let report = task.join().await;
    assert!(error(&report).contains("SIGKILL") && report.committed);
}

async fn bad_names_arguments_and_results_are_errors() {
    assert!(error(&call::<()>("nobody", ()).join().await).contains("no worker named `nobody`"));
    let report = call::<String>("echo", 7).join().await;
    assert!(error(&report).contains("expected a string") && !report.committed);
    assert!(error(&call::<u8>("echo", "text").join().await).contains("expected u8"));
}

async fn a_worker_that_prints_without_end_is_killed() {
    let (task, _) = first_line(call::<()>("flood", ()).grace(SHORT)).await;
    task.handle().interrupt();
    assert_eq!(task.join().await.outcome.name(), "killed");
}

async fn what_a_worker_started_is_gone_when_it_returns() {
    let pids = value(call::<[u32; 2]>("litter", ()).join().await);
    assert_eq!(pids.map(|pid| exists(&pid.to_string())), [false; 2]);
}

async fn a_stuck_hook_is_killed_and_the_result_stands() {
    let task = call::<u8>("stuck hook", ());
    task.handle().cancel();
    let (task, pid) = first_line(task).await;
    task.handle().cancel();
    let report = task.join().await;
    assert_eq!((report.hook, value(report)), (HookRun::CutShort, 7));
    eventually(|| !exists(&pid)).await;
}

async fn a_worker_can_interrupt_itself() {
    for (commit, outcome) in [(true, "not_started"), (false, "ok")] {
        let report = call::<()>("give up", commit).join().await;
        assert_eq!((report.outcome.name(), report.interrupt.is_some()), (outcome, true));
    }
}

async fn a_worker_can_run_commands() {
    assert_eq!(value(call::<String>("shell", "echo nested").join().await), "nested\n");
}
