//! What the tests share.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

use belay_call::{Cx, Outcome, Report, Result, Task};
use libtest_mimic::Trial;
use tokio::runtime::{Builder, Runtime};

/// A grace that no test outlasts.
pub const LONG: Duration = Duration::from_secs(3600);
/// A grace that a test waits out.
pub const SHORT: Duration = Duration::from_millis(30);
/// When a test counts as hung.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Trials for async functions, each on a fresh runtime of the kind named.
macro_rules! trials {
    ($($runtime:ident: [$($test:ident),* $(,)?]),* $(,)?) => {
        vec![$($({
            let module = module_path!().trim_start_matches("call::");
            let name = format!("{module}::{}", stringify!($test));
            $crate::support::trial(name, || $crate::support::$runtime().block_on($test()))
        }),*),*]
    };
}

pub fn trial(name: String, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name.clone(), move || {
        let (passed, verdict) = mpsc::channel();
        thread::Builder::new().name(name).spawn(move || {
            test();
            passed.send(())
        })?;
        verdict.recv_timeout(PATIENCE).map_err(|error| match error {
            RecvTimeoutError::Timeout => "hung".into(),
            RecvTimeoutError::Disconnected => "panicked".into(),
        })
    })
}

pub fn real_time() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

pub fn virtual_time() -> Runtime {
    Builder::new_current_thread().enable_all().start_paused(true).build().unwrap()
}

pub fn two_threads() -> Runtime {
    Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap()
}

/// What happened, in order.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn note(&self, event: impl Into<String>) {
        self.0.lock().unwrap().push(event.into());
    }

    pub fn events(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// Gives `task` a hook that notes "hook".
    pub fn hooked<T: Send>(&self, task: Task<T>) -> Task<T> {
        let log = self.clone();
        task.on_interrupt(async move || {
            log.note("hook");
            Ok(())
        })
    }
}

/// A tool that commits, and stops when asked.
pub async fn obedient<T>(cx: Cx) -> Result<T> {
    cx.commit()?;
    Err(cx.until_interrupted().await.into())
}

/// A tool that commits, and yields but never stops.
pub async fn deaf<T>(cx: Cx) -> Result<T> {
    cx.commit()?;
    std::future::pending().await
}

/// Yields only because it has used up its tokio budget, as a reader of a flooded pipe does.
pub async fn busy<T>() -> T {
    loop {
        tokio::task::consume_budget().await;
    }
}

/// Drives `task` until `event`, which has to come before its report.
pub async fn run_until<T: Send, R>(task: &mut Task<T>, event: impl Future<Output = R>) -> R {
    tokio::select! {
        biased;
        event = event => event,
        report = task.wait() => panic!("ended early: {}", report.outcome.name()),
    }
}

/// Drives `task` until its window is open.
pub async fn open<T: Send>(task: &mut Task<T>) {
    let handle = task.handle();
    run_until(task, handle.opened()).await;
}

/// Drives `task` until it has put out a whole line, and gives that line.
pub async fn first_line<T: Send>(task: Task<T>) -> (Task<T>, String) {
    let (sink, mut output) = tokio::sync::watch::channel(String::new());
    let mut task = task.on_output(move |text| {
        sink.send_if_modified(|seen| {
            !seen.contains('\n') && {
                seen.push_str(text);
                true
            }
        });
    });
    let seen = run_until(&mut task, output.wait_for(|seen| seen.contains('\n'))).await;
    let line = seen.unwrap().lines().next().unwrap().to_owned();
    (task, line)
}

#[track_caller]
pub fn value<T: std::fmt::Debug>(report: Report<T>) -> T {
    match report.outcome {
        Outcome::Ok(value) => value,
        other => panic!("no value: {other:?}"),
    }
}

#[track_caller]
pub fn error<T: std::fmt::Debug>(report: &Report<T>) -> String {
    match &report.outcome {
        Outcome::Error(error) => format!("{error:#}"),
        other => panic!("no error: {other:?}"),
    }
}

/// Whether the process exists, if only as a zombie.
pub fn exists(pid: &str) -> bool {
    assert!(pid.parse::<u32>().is_ok(), "not a process id: {pid:?}");
    Path::new("/proc").join(pid).exists()
}

/// The process's state letter and its parent.
pub fn state_and_parent(pid: &str) -> Option<(String, String)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ').map(str::to_owned);
    fields.next().zip(fields.next())
}

/// Kills a descendant of this process, and refuses any other.
pub fn kill_descendant(pid: &str) {
    let mut ancestors = std::iter::successors(Some(pid.to_owned()), |pid| {
        state_and_parent(pid).map(|(_, parent)| parent)
    });
    assert!(ancestors.any(|ancestor| ancestor == std::process::id().to_string()));
    let pid = rustix::process::Pid::from_raw(pid.parse().unwrap()).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::KILL).unwrap();
}

/// Polls for a change in `/proc`, which announces none.
pub async fn eventually(condition: impl Fn() -> bool) {
    while !condition() {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}
