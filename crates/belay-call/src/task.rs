//! One call: how it is described, started and awaited.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem, thread};

use anyhow::{Context, anyhow};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, err};
use tokio::runtime;
use tokio::sync::oneshot;
use tracing::field::Empty;

use crate::Result;
use crate::cx::Cx;
use crate::handle::Handle;
use crate::panics::Panic;
use crate::report::{HookRun, Outcome, Report};
use crate::run::{self, Guard, Hook, Runner, Verdict, Work};
use crate::window::{Ask, Cause};

/// How long an interrupted call may take to stop, unless [`Task::grace`] says otherwise.
pub const DEFAULT_GRACE: Duration = Duration::from_secs(1);

/// Where a call runs. The fourth place, a process of its own, is [`Task::process`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strategy {
    /// On the waiter's own task, while it waits. One that never yields cannot be stopped.
    Inline,
    /// On a tokio task of its own. One that never yields is abandoned, and holds a runtime thread.
    #[default]
    Task,
    /// On a thread of its own, where it may block. One that will not stop is abandoned.
    Thread,
}

/// The fields of a call's trace span.
#[derive(Clone, Debug, Default)]
pub struct Label {
    /// Also given to the tool, as [`Cx::id`].
    pub id: Arc<str>,
    /// The tool's name.
    pub name: Arc<str>,
    /// The call's arguments.
    pub arguments: Option<Arc<serde_json::Value>>,
    /// The model that asked for the call.
    pub model: Option<Arc<str>>,
}

struct Plan<T> {
    work: Work<T>,
    hook: Option<Hook>,
    guard: Option<Box<dyn FnOnce(Handle) -> Guard<T> + Send>>,
    strategy: Strategy,
    timeout: Option<Duration>,
    label: Label,
}

enum Stage<T> {
    Planned(Box<Plan<T>>),
    /// The future gives the report. It lives here, so that dropping a `wait` loses nothing.
    Spawned(BoxFuture<'static, Report<T>>, runtime::Handle),
    Ended,
}

/// One call. Building it starts nothing; dropping it while it runs interrupts it.
///
/// It needs a tokio runtime with timers. Settings have no effect once it is spawned.
#[must_use = "a task does nothing until it is spawned or awaited"]
pub struct Task<T: Send + 'static> {
    cx: Cx,
    stage: Stage<T>,
    report: Option<Report<T>>,
}

impl<T: Send + 'static> Task<T> {
    /// A call that commits first, so it never starts after an interrupt. At a later one it is
    /// dropped at its next await.
    pub fn plain(future: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self::cooperative(|cx| plainly(cx, future))
    }

    /// A call that commits and stops for itself. It is entered even if it was interrupted
    /// beforehand, and polled until the grace is over.
    pub fn cooperative<F>(work: impl FnOnce(Cx) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let label = Label::default();
        let (window, id) = (Arc::default(), label.id.clone());
        let cx = Cx { window, id, grace: DEFAULT_GRACE, output: None, host_gate: None };
        let work: Work<T> = Box::new(|cx| work(cx).boxed());
        let strategy = Strategy::default();
        let plan = Plan { work, hook: None, guard: None, strategy, timeout: None, label };
        Self { cx, stage: Stage::Planned(Box::new(plan)), report: None }
    }

    /// A cooperative call that blocks, on a thread of its own.
    pub fn blocking(work: impl FnOnce(Cx) -> Result<T> + Send + 'static) -> Self {
        Self::cooperative(|cx| async move { work(cx) }).strategy(Strategy::Thread)
    }

    fn plan(mut self, change: impl FnOnce(&mut Plan<T>, &mut Cx)) -> Self {
        if let Stage::Planned(plan) = &mut self.stage {
            change(plan, &mut self.cx);
        }
        self
    }

    /// Chooses where it runs.
    pub fn strategy(self, strategy: Strategy) -> Self {
        self.plan(|plan, _| plan.strategy = strategy)
    }

    /// How long the call, and then its hook, may take to stop.
    pub fn grace(self, grace: Duration) -> Self {
        self.plan(|_, cx| cx.grace = grace)
    }

    /// Interrupts the call once its window has been open for `limit`.
    pub fn timeout(self, limit: Duration) -> Self {
        self.plan(|plan, _| plan.timeout = Some(limit))
    }

    /// Names the call in its trace span.
    pub fn label(self, label: Label) -> Self {
        self.plan(|plan, cx| (cx.id, plan.label) = (label.id.clone(), label))
    }

    /// Receives what the tool passes to [`Cx::output`].
    pub fn on_output(self, sink: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.plan(|_, cx| cx.output = Some(Arc::new(sink)))
    }

    /// Runs `hook` once, where the tool ran and after its window has closed, if an interrupt was
    /// issued. If it fails, its error replaces the result.
    ///
    /// A worker's hook is [`Worker::on_interrupt`](crate::Worker::on_interrupt); one set here
    /// would run in the host instead.
    pub fn on_interrupt<F>(self, hook: impl FnOnce() -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.hook(Box::new(|| hook().map(|result| result.map(|()| HookRun::Ran)).boxed()))
    }

    pub(crate) fn hook(self, hook: Hook) -> Self {
        self.plan(|plan, _| plan.hook = Some(hook))
    }

    /// Asks `guard`, at spawn, whether the window may open. A guard that is still undecided when
    /// an interrupt's grace is over leaves the call not started.
    pub fn guard<F>(self, guard: impl FnOnce(Handle) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<Verdict<T>>> + Send + 'static,
    {
        self.plan(|plan, _| plan.guard = Some(Box::new(|handle| guard(handle).boxed())))
    }

    /// Interrupts and watches the call.
    pub fn handle(&self) -> Handle {
        self.cx.handle()
    }

    /// Starts the call, unless it was started before. An inline call makes progress only while
    /// it is awaited.
    pub fn spawn(&mut self) {
        self.stage = match mem::replace(&mut self.stage, Stage::Ended) {
            Stage::Planned(plan) => plan.launch(self.cx.clone()).unwrap_or_else(|error| {
                self.report = Some(failed(&self.cx, error));
                Stage::Ended
            }),
            spawned => spawned,
        };
    }

    /// Spawns the call if need be, and gives its report, the same every time. Cancel safe.
    pub async fn wait(&mut self) -> &Report<T> {
        let report = self.take_report().await;
        self.report.insert(report)
    }

    async fn take_report(&mut self) -> Report<T> {
        self.spawn();
        let report = match &mut self.stage {
            Stage::Spawned(report, _) => Some(report.await),
            _ => self.report.take(),
        };
        self.stage = Stage::Ended;
        report.unwrap_or_else(|| failed(&self.cx, anyhow!("the call's report was lost")))
    }

    /// As [`wait`](Self::wait), giving the report away.
    pub async fn join(mut self) -> Report<T> {
        self.take_report().await
    }
}

pub(crate) async fn plainly<T>(cx: Cx, future: impl Future<Output = Result<T>>) -> Result<T> {
    cx.commit()?;
    cx.interruptible(future).await?
}

fn failed<T>(cx: &Cx, error: anyhow::Error) -> Report<T> {
    let report = Report::new(Outcome::Error(error), &cx.window.close(), HookRun::NotDue);
    cx.window.settle(false);
    report
}

impl<T: Send + 'static> Plan<T> {
    fn launch(self, cx: Cx) -> Result<Stage<T>> {
        let Self { work, hook, guard, strategy, timeout, label } = self;
        let runtime = runtime::Handle::try_current()?;
        let shared = run::share(tracing::info_span!(
            "call",
            id = &*label.id,
            name = &*label.name,
            arguments = label.arguments.as_ref().map(display),
            model = label.model.as_deref(),
            outcome = Empty,
            interrupted = Empty,
        ));
        cx.window.spawn();
        let guard = guard.map(|guard| {
            Panic::catch(|| guard(cx.handle())).unwrap_or_else(|panic| err(panic.into()).boxed())
        });
        let has_hook = hook.is_some();
        let (publish, mut published) = oneshot::channel();
        let runner = Runner { cx: cx.clone(), guard, work, hook, timeout, shared: shared.clone() };
        let call = runner.run(publish);
        let inline = match strategy {
            Strategy::Inline => Some(call),
            Strategy::Task => {
                runtime.spawn(call);
                None
            }
            Strategy::Thread => {
                let runtime = runtime.clone();
                let thread = thread::Builder::new().name("belay-call".into()).spawn(move || {
                    // Not tokio's `block_on`, under which blocking calls panic.
                    let _timers = runtime.enter();
                    pollster::block_on(call);
                });
                thread.context("cannot start a thread")?;
                None
            }
        };
        let report = Box::pin(async move {
            if let Some(call) = inline {
                call.await;
            }
            let report = tokio::select! {
                biased;
                report = &mut published => report,
                () = run::overdue(&cx) => {
                    return run::abandon(&cx.window, &shared, has_hook, published);
                }
            };
            report.unwrap_or_else(|_| failed(&cx, anyhow!("the runtime shut down")))
        });
        Ok(Stage::Spawned(report, runtime))
    }
}

impl<T: Send + 'static> Drop for Task<T> {
    fn drop(&mut self) {
        match mem::replace(&mut self.stage, Stage::Ended) {
            Stage::Planned(_) => self.cx.window.settle(false),
            Stage::Spawned(report, runtime) if !self.cx.window.state().settled => {
                self.cx.window.mark(Ask::Interrupt(Cause::Dropped));
                // Someone still has to run an inline call's cleanup, or to abandon a stuck call.
                runtime.spawn(report);
            }
            Stage::Spawned(..) | Stage::Ended => {}
        }
    }
}

impl<T: Send + 'static> fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").field("id", &self.cx.id).finish_non_exhaustive()
    }
}
