//! The life of a call, the same on every strategy: ask the guard, open the window, run the tool,
//! close the window, run the hook, publish.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep, timeout};
use tracing::{Instrument, Span};

use crate::Result;
use crate::cx::Cx;
use crate::panics::catch_async;
use crate::report::{Force, HookRun, Interrupted, Late, Outcome, Report};
use crate::sync::{Mutex, lock};
use crate::window::{Ask, CLOSED, Cause, INTERRUPTED, Window};

/// How long killed processes may take to disappear before their call is abandoned.
pub(crate) const REAPING: Duration = Duration::from_secs(1);

/// How long a call's own task gets to drop it and say so, once a grace is over.
const SLACK: Duration = Duration::from_millis(100);

pub(crate) type Work<T> = Box<dyn FnOnce(Cx) -> BoxFuture<'static, Result<T>> + Send>;
pub(crate) type Hook = Box<dyn FnOnce() -> BoxFuture<'static, Result<HookRun>> + Send>;
pub(crate) type Guard<T> = BoxFuture<'static, Result<Verdict<T>>>;

/// What a [guard](crate::Task::guard) decides.
#[derive(Debug)]
pub enum Verdict<T> {
    /// Open the window and run the tool.
    Allow,
    /// Refuse, for this reason.
    Deny(String),
    /// Answer in the tool's place.
    Answer(T),
}

/// What the runner shares with the waiter, which may have to report in its place.
pub(crate) struct Progress<T> {
    /// The tool's outcome while the hook runs, so that a stuck hook cannot lose it.
    outcome: Option<Outcome<T>>,
    span: Option<Span>,
}

pub(crate) type Shared<T> = Arc<Mutex<Progress<T>>>;

pub(crate) fn share<T>(span: Span) -> Shared<T> {
    Arc::new(Mutex::new(Progress { outcome: None, span: Some(span) }))
}

pub(crate) struct Runner<T> {
    pub cx: Cx,
    pub guard: Option<Guard<T>>,
    pub work: Work<T>,
    pub hook: Option<Hook>,
    pub timeout: Option<Duration>,
    pub shared: Shared<T>,
}

impl<T> Runner<T> {
    pub async fn run(self, publish: oneshot::Sender<Report<T>>) {
        let (window, shared) = (self.cx.window.clone(), self.shared.clone());
        let span = lock(&shared).span.clone().unwrap_or_else(Span::none);
        let report = self.call().instrument(span).await;
        if let Some(report) = &report {
            end_span(&shared, report);
        }
        window.settle(false);
        if let Some(report) = report {
            // Nobody listens if the task was dropped.
            let _ = publish.send(report);
        }
    }

    /// `None` if the waiter has given up on the hook and taken the outcome.
    async fn call(self) -> Option<Report<T>> {
        let Self { cx, guard, work, hook, timeout, shared } = self;
        if let Some(guard) = guard
            && let Some(outcome) = intercept(&cx, guard).await
        {
            let report = Report::new(outcome, &cx.window.close(), HookRun::NotDue);
            return Some(Report { intercepted: true, ..report });
        }

        cx.window.open();
        if let Some(limit) = timeout {
            tokio::spawn(time_out(cx.window.clone(), Instant::now(), limit));
            rouse_runtime();
        }
        let result = bounded(&cx, async { work(cx.clone()).await }).await;
        let state = cx.window.close();
        let outcome = Outcome::of(result, &state);
        let Some(hook) = hook.filter(|_| state.interrupt.is_some()) else {
            return Some(Report::new(outcome, &state, HookRun::NotDue));
        };

        lock(&shared).outcome = Some(outcome);
        cx.window.renew_grace(Instant::now().into_std());
        let ran = catch_async(async {
            tokio::select! {
                biased;
                ran = hook() => ran,
                () = cx.grace_over() => Ok(HookRun::CutShort),
            }
        });
        let ran = ran.await;
        let outcome = lock(&shared).outcome.take();
        Some(match ran {
            Ok(ran) => Report::new(outcome?, &state, ran),
            Err(error) => {
                let error = error.context("on_interrupt failed");
                Report::new(Outcome::Error(error), &state, HookRun::Failed)
            }
        })
    }
}

/// The outcome of a call that its guard does not let through.
async fn intercept<T>(cx: &Cx, guard: Guard<T>) -> Option<Outcome<T>> {
    match bounded(cx, guard).await {
        Ok(Verdict::Allow) => None,
        Ok(Verdict::Deny(reason)) => Some(Outcome::Denied(reason)),
        Ok(Verdict::Answer(value)) => Some(Outcome::Ok(value)),
        Err(error) => Some(Outcome::of(Err(error), &cx.window.state())),
    }
}

/// Runs `future` until the grace is over. It is also dropped inside the catch, as `Drop` can panic.
async fn bounded<T>(cx: &Cx, future: impl Future<Output = Result<T>>) -> Result<T> {
    catch_async(async {
        tokio::select! {
            biased;
            result = future => result,
            () = out_of_time(cx, Duration::ZERO) => Err(Interrupted::by(Force::Killed).into()),
        }
    })
    .await
}

/// A tool that waits for its processes to be reaped reports for itself, so it gets that long more.
async fn out_of_time(cx: &Cx, slack: Duration) {
    cx.grace_over().await;
    if !slack.is_zero() {
        unconstrained(sleep(slack)).await;
    }
    if cx.window.state().process_waits > 0 {
        unconstrained(sleep(REAPING + SLACK)).await;
    }
}

/// Resolves when a runner that yields would have published. Nothing that the runner does wakes
/// this, as tokio would then queue it on the runner's thread, which may be about to block.
pub(crate) async fn overdue(cx: &Cx) {
    cx.window.until(INTERRUPTED).await;
    rouse_runtime();
    loop {
        let began = cx.window.begin_grace(Instant::now().into_std());
        out_of_time(cx, SLACK).await;
        // Otherwise the hook has begun meanwhile.
        if cx.window.state().grace_began == Some(began) {
            return;
        }
    }
}

/// A tool that blocks a runtime thread can stall the timers, and the last task that the thread
/// queued, while the other threads sleep. One more task makes one of those take over.
fn rouse_runtime() {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(async {});
    }
}

/// The waiter's report on a call whose runner is stuck.
pub(crate) fn abandon<T>(
    window: &Window,
    shared: &Shared<T>,
    has_hook: bool,
    late: oneshot::Receiver<Report<T>>,
) -> Report<T> {
    let outcome = lock(shared).outcome.take().unwrap_or(Outcome::Abandoned(None));
    let hook = if has_hook { HookRun::Late } else { HookRun::NotDue };
    let report = Report::new(outcome, &window.state(), hook);
    end_span(shared, &report);
    window.settle(true);
    Report { late: Some(Late(Box::new(late))), ..report }
}

/// Only the first report is recorded.
fn end_span<T>(shared: &Shared<T>, report: &Report<T>) {
    let span = lock(shared).span.take();
    if let Some(span) = span {
        span.record("outcome", report.outcome.name());
        span.record("interrupted", report.interrupt.is_some());
    }
}

/// Interrupts the call once its window has been open for `limit`.
async fn time_out(window: Arc<Window>, opened: Instant, limit: Duration) {
    if timeout(limit.saturating_sub(opened.elapsed()), window.until(CLOSED)).await.is_err() {
        window.mark(Ask::Interrupt(Cause::Timeout(limit)));
    }
}
