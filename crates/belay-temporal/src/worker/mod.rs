//! A process that hosts the pods that Temporal hands it.

mod host;
mod lease;
mod relay;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use belay::{Builder, Error, ErrorKind};
use futures_util::future::BoxFuture;
use serde_json::Value;
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::runtime::{PollerBehavior, RuntimeOptions};
use temporalio_sdk::{Runtime, WorkerOptions};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::workflow::{HEARTBEATS_PER_TIMEOUT, Hosting, PodWorkflow, TASK_QUEUE};
use crate::{Cluster, Result};

const WORKFLOW_SLOTS: usize = 32;
/// How long a worker whose pods have left waits for Temporal to hear of it.
const LAST_WORDS: Duration = Duration::from_secs(2);

type Describe = dyn Fn(Opening) -> BoxFuture<'static, anyhow::Result<Builder>> + Send + Sync;

/// A pod that a worker is about to host.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Opening {
    /// The name that its builder must have.
    pub name: String,
    /// What [`Cluster::start`] was given, if that is why. They are not kept: what the pod needs
    /// when it wakes or fails over belongs in its [`Settings`](belay::Settings).
    pub args: Option<Value>,
}

/// Hosts pods for a cluster.
///
/// ```no_run
/// # async fn serve(shutdown: impl Future) -> anyhow::Result<()> {
/// use belay::{Model, Pod};
/// use belay_temporal::{Cluster, Opening, Worker};
///
/// let cluster = Cluster::connect("postgres://belay@db.internal/belay").await?;
/// let describe = |Opening { name, .. }| async move {
///     Ok(Pod::builder(name, Model::from_env()?).system("You answer support tickets."))
/// };
/// Worker::new(cluster, describe).run(shutdown).await?;
/// # Ok(()) }
/// ```
#[must_use = "a worker does nothing until it is run"]
pub struct Worker {
    cluster: Cluster,
    describe: Arc<Describe>,
    max_pods: usize,
    fail_over: Duration,
}

impl Worker {
    /// The default of [`max_pods`](Self::max_pods).
    pub const MAX_PODS: usize = 256;
    /// The default of [`fail_over`](Self::fail_over).
    pub const FAIL_OVER: Duration = Duration::from_secs(3);

    /// `describe` gives a pod its model, tools and hooks each time that it comes to this worker,
    /// which then gives it its journal. If `describe` fails the pod stops, and its clients are told.
    pub fn new<F>(cluster: Cluster, describe: impl Fn(Opening) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = anyhow::Result<Builder>> + Send + 'static,
    {
        let describe: Arc<Describe> = Arc::new(move |opening| Box::pin(describe(opening)));
        Self { cluster, describe, max_pods: Self::MAX_PODS, fail_over: Self::FAIL_OVER }
    }

    /// How many root pods it hosts at once. Others wait in Temporal's queue.
    pub fn max_pods(self, max_pods: usize) -> Self {
        Self { max_pods, ..self }
    }

    /// How long a worker may be silent before its pods move. Give all workers the same. Each busy
    /// pod sends Temporal three heartbeats in that time.
    pub fn fail_over(self, fail_over: Duration) -> Self {
        Self { fail_over, ..self }
    }

    /// Works until `shutdown` is ready. Then it interrupts its pods, and they go on elsewhere.
    ///
    /// Temporal's SDK makes this future not `Send`: await it in `main`, or in `block_on`.
    pub async fn run(self, shutdown: impl Future) -> Result {
        if self.max_pods == 0 || self.fail_over < Duration::from_secs(1) {
            let message = "a worker needs room for a pod, and a fail-over time of 1s or more";
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let (cluster, hosted, leave) =
            (&self.cluster, TaskTracker::new(), CancellationToken::new());
        let failed = |error: anyhow::Error| cluster.temporal_failed(&error);
        let temporal = cluster.with_temporal(async |client| Ok(client.clone())).await?;
        let runtime = Runtime::from_current_tokio(RuntimeOptions::default());
        let runtime = runtime.map_err(|error| failed(error.into()))?;
        let options = self.options(hosted.clone(), leave.clone()).map_err(failed)?;
        let worker = temporalio_sdk::Worker::new(&runtime, temporal, options);
        let mut worker = worker.map_err(|error| failed(error.into()))?;
        let stop_polling = worker.shutdown_handle();
        let empty = async || {
            leave.cancel();
            hosted.close();
            hosted.wait().await;
        };
        let ended = tokio::select! {
            ran = worker.run() => ran.map_err(|error| failed(error.into())),
            () = async {
                shutdown.await;
                stop_polling();
                empty().await;
                sleep(LAST_WORDS).await;
            } => Ok(()),
        };
        empty().await;
        ended
    }

    fn options(
        &self,
        hosted: TaskTracker,
        leave: CancellationToken,
    ) -> anyhow::Result<WorkerOptions> {
        let (cluster, describe) = (self.cluster.clone(), self.describe.clone());
        let hosting = Hosting {
            leave,
            host: Box::new(move |attempt| {
                hosted.spawn(host::host(cluster.clone(), describe.clone(), attempt))
            }),
        };
        let slots = TunerHolder::builder()
            .activity_task_slot_supplier(FixedSizeSlotSupplier::new(self.max_pods))
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(WORKFLOW_SLOTS))
            .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
            .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1));
        let fail_over = self.fail_over;
        let options = WorkerOptions::new(TASK_QUEUE)
            .register_workflow_with_factory(move || PodWorkflow::new(fail_over))?
            .register_activities(hosting)
            .tuner(slots.build())
            // By default the SDK hashes the whole executable at each start.
            .deployment_options(WorkerDeploymentOptions::from_build_id(
                env!("CARGO_PKG_VERSION").into(),
            ))
            // A cache would tie a workflow to a worker that may be dead, to save replaying 5 events.
            .max_cached_workflows(0)
            // Each open poll of a frozen worker swallows a task, for a whole timeout. A fail-over
            // needs no workflow task, and a wake needs several.
            .workflow_task_poller_behavior(PollerBehavior::SimpleMaximum(3))
            .activity_task_poller_behavior(PollerBehavior::SimpleMaximum(1))
            // Or the SDK holds heartbeats back for four fifths of the timeout.
            .max_heartbeat_throttle_interval(fail_over / HEARTBEATS_PER_TIMEOUT / 2);
        Ok(options.build())
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Worker").field(&self.cluster).finish()
    }
}
