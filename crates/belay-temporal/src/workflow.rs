//! All that Temporal knows of a pod: a workflow of its name, which is open while it needs a worker.

#![allow(missing_docs, reason = "the SDK's macros make public items")]

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use belay::{Error, ErrorKind};
use temporalio_client::{Client, WorkflowStartOptions};
use temporalio_common::RetryPolicy;
use temporalio_macros::{activities, workflow, workflow_methods};
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::{
    ActivityOptions, ContinueAsNewOptions, SyncWorkflowContext, WorkflowContext, WorkflowResult,
};
use tokio::task::JoinHandle;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::Result;

pub(crate) const TASK_QUEUE: &str = "belay";

/// How long a workflow task that a lost worker took holds the pod up. If it is much shorter, a busy
/// worker's tasks time out too, and their retries keep it busy.
const TASK_TIMEOUT: Duration = Duration::from_secs(10);
/// Temporal wants some limit, and past it the pod only moves.
const LONGEST_STAY: Duration = Duration::from_secs(365 * 24 * 3600);
pub(crate) const HEARTBEATS_PER_TIMEOUT: u32 = 3;

#[workflow]
#[derive(Default)]
pub struct PodWorkflow {
    /// How long a worker may be silent.
    fail_over: Duration,
    woken: bool,
}

impl PodWorkflow {
    pub fn new(fail_over: Duration) -> Self {
        Self { fail_over, woken: false }
    }
}

#[workflow_methods]
impl PodWorkflow {
    #[run(name = "belay_pod")]
    pub async fn run(ctx: &mut WorkflowContext<Self>, root: String) -> WorkflowResult<()> {
        ctx.state_mut(|pod| pod.woken = false);
        let retry = RetryPolicy::builder()
            .initial_interval(Duration::from_millis(100))
            .maximum_interval(Duration::from_secs(2));
        let options = ActivityOptions::with_start_to_close_timeout(LONGEST_STAY)
            .heartbeat_timeout(ctx.state(|pod| pod.fail_over))
            .retry_policy(retry.build());
        ctx.execute_activity(Hosting::host, root.clone(), options.build()).await?;
        // An order may have come just as the worker let go.
        if ctx.state(|pod| pod.woken) {
            ctx.continue_as_new(root, ContinueAsNewOptions::default())?;
        }
        Ok(())
    }

    #[signal]
    pub fn wake(&mut self, _: &mut SyncWorkflowContext<Self>) {
        self.woken = true;
    }
}

/// Has some worker host the tree, now or once its present host lets go.
pub(crate) async fn wake(temporal: &Client, root: &str) -> anyhow::Result<()> {
    let options = WorkflowStartOptions::new(TASK_QUEUE, root).task_timeout(TASK_TIMEOUT).build();
    temporal
        .signal_with_start_workflow(PodWorkflow::run, root.into(), PodWorkflow::wake, (), options)
        .await?;
    Ok(())
}

/// One try at hosting a tree.
pub(crate) struct Attempt {
    pub root: String,
    /// When Temporal started it, in microseconds.
    pub started: i64,
    /// Temporal has given it up, or the worker is shutting down.
    pub leave: CancellationToken,
}

pub struct Hosting {
    pub(crate) host: Box<dyn Fn(Attempt) -> JoinHandle<Result> + Send + Sync>,
    /// The worker is shutting down.
    pub(crate) leave: CancellationToken,
}

#[activities]
impl Hosting {
    /// Fails, and so is tried again elsewhere, unless the tree has gone to sleep or stopped.
    #[activity(name = "belay_host")]
    pub async fn host(
        self: Arc<Self>,
        ctx: ActivityContext,
        root: String,
    ) -> Result<(), ActivityError> {
        let info = ctx.info();
        let (started, timeout) = (info.started_time.zip(info.heartbeat_timeout))
            .ok_or_else(|| Error::new(ErrorKind::Invalid, "the activity has no times"))?;
        let started = started.duration_since(UNIX_EPOCH)?.as_micros().try_into()?;
        let leave = self.leave.child_token();
        let _if_dropped = leave.clone().drop_guard();
        let mut hosting =
            (self.host)(Attempt { root: root.clone(), started, leave: leave.clone() });
        loop {
            tokio::select! {
                hosted = &mut hosting => {
                    return Ok(hosted?.inspect_err(|error| tracing::warn!(pod = root, "{error}"))?);
                }
                () = sleep(timeout / HEARTBEATS_PER_TIMEOUT) => ctx.record_heartbeat(()).await?,
                () = ctx.cancelled(), if !leave.is_cancelled() => leave.cancel(),
            }
        }
    }
}
