//! The activity: hosts an ordinary pod, and hands it its orders, until it has nothing to do.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use belay::journal::fenced;
use belay::{Error, ErrorKind, Input, Method, PodHandle, Reply, State, parent_of};
use futures_util::future::BoxFuture;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::lease::{Lease, News, Pending};
use super::relay::relay;
use super::{Describe, Opening};
use crate::bell::{Ear, LOOK_AGAIN};
use crate::order::{Order, stopped};
use crate::workflow::Attempt;
use crate::{Cluster, Result};

/// How long a quiet pod stays, since methods often come close together.
const LINGER: Duration = Duration::from_secs(1);
/// After this a `wait` is answered as things are, and its sender asks again.
const LONGEST_WAIT: Duration = Duration::from_secs(20);

/// The memo of the latest order that the pod was handed. It is recorded no later than the effect.
const LAST_ORDER: &str = "cluster.last_order";

pub(super) async fn host(cluster: Cluster, describe: Arc<Describe>, attempt: Attempt) -> Result {
    let Attempt { root, started, leave } = attempt;
    let mut ear = cluster.bell.ear(format!("tree {root}"), 1);
    let moved = || Error::new(ErrorKind::Stopped, "the pod leaves this worker");
    let lease = leave.run_until_cancelled(Lease::take(&cluster, root, started)).await;
    let Some(lease) = lease.ok_or_else(moved)?? else { return Ok(()) };
    loop {
        let opened = leave.run_until_cancelled(open(&lease, &*describe)).await.ok_or_else(moved)?;
        let pod = match opened? {
            Ok(pod) => pod,
            Err(refusal) => return lease.stop(refusal).await,
        };
        let mut stay = Stay::new(lease.clone(), pod.clone());
        let end = tokio::select! {
            biased;
            () = lease.lost.cancelled() => Err(fenced(&lease.root)),
            () = leave.cancelled() => Err(moved()),
            end = stay.serve(&mut ear) => end,
        };
        let seen = stay.seen;
        // Replies that the shutdown would cause are for the next host to give.
        drop(stay);
        pod.hand_over().await?;
        pod.stopped().await?;
        match end? {
            End::Stopped => return lease.stop(stopped()).await,
            End::Quiet if lease.release(seen).await? => return Ok(()),
            End::Quiet => {}
        }
    }
}

/// The inner error is one that trying again would not mend.
async fn open(lease: &Lease, describe: &Describe) -> Result<Result<PodHandle>> {
    let orders = lease.look(0).await?.orders.into_iter();
    let args = orders.filter(|to| to.pod == lease.root).find_map(|to| to.order.ok()?.start);
    let described = describe(Opening { name: lease.root.clone(), args });
    let spawn = async {
        let builder = belay::call::catch_async(described).await.map_err(|error| {
            let invalid = |error| Error::new(ErrorKind::Invalid, format!("{error:#}"));
            error.downcast().unwrap_or_else(invalid)
        })?;
        builder.journal(lease.clone()).carrying_on().spawn().await
    };
    match spawn.await {
        Err(error) if matches!(error.kind(), ErrorKind::Storage | ErrorKind::Owned) => Err(error),
        Ok(pod) => Ok(Ok(pod)),
        Err(refusal) => {
            tracing::warn!(pod = lease.root, "it stops, since it cannot be opened: {refusal}");
            Ok(Err(refusal))
        }
    }
}

enum End {
    Quiet,
    Stopped,
}

/// A pod's time on this worker.
struct Stay {
    lease: Lease,
    pod: PodHandle,
    /// The last order that was read.
    seen: i64,
    answers: JoinSet<Result>,
    relays: HashMap<String, AbortOnDropHandle<()>>,
}

impl Stay {
    fn new(lease: Lease, pod: PodHandle) -> Self {
        Self { lease, pod, seen: 0, answers: JoinSet::new(), relays: HashMap::new() }
    }

    async fn serve(&mut self, ear: &mut Ear) -> Result<End> {
        loop {
            let News { orders, has_more, watched } = self.lease.look(self.seen).await?;
            self.relay_to(&watched);
            for order in orders {
                self.deliver(order).await;
            }
            if !has_more && let Some(end) = self.until_rung(ear).await? {
                return Ok(end);
            }
        }
    }

    async fn until_rung(&mut self, ear: &mut Ear) -> Result<Option<End>> {
        loop {
            tokio::select! {
                biased;
                Some(answered) = self.answers.join_next() => {
                    answered.map_err(|panic| Error::new(ErrorKind::Connection, panic))??;
                }
                _ = self.pod.stopped(), if self.answers.is_empty() => return Ok(Some(End::Stopped)),
                _ = timeout(LOOK_AGAIN, ear.ring()) => return Ok(None),
                () = at_rest(&self.pod), if self.answers.is_empty() => return Ok(Some(End::Quiet)),
            }
        }
    }

    fn relay_to(&mut self, watched: &[String]) {
        self.relays.retain(|name, relay| watched.contains(name) && !relay.is_finished());
        for pod in tree(&self.pod).iter().filter(|pod| watched.iter().any(|it| it == pod.name())) {
            self.relays.entry(pod.name().into()).or_insert_with(|| {
                let (events, db, name) = (pod.events(), self.lease.db.clone(), pod.name().into());
                AbortOnDropHandle::new(tokio::spawn(relay(db, name, events, pod.status().seq)))
            });
        }
    }

    /// A descendant that is stopped stays so, unless the order is to start it.
    async fn find(&self, name: &str, starts: bool) -> Result<PodHandle> {
        let mut pod = self.pod.clone();
        for next in lineage(name).skip(1) {
            if !starts && !pod.context().children().get(next)?.open {
                return Err(stopped());
            }
            pod = pod.descendant(next).await?;
        }
        Ok(pod)
    }

    async fn deliver(&mut self, Pending { id, pod: name, order }: Pending) {
        self.seen = id;
        let begun = async {
            let Order { method, start } = order?;
            begin(self.find(&name, start.is_some()).await?, id, method).await
        };
        let (begun, lease, root) = (begun.await, self.lease.clone(), self.pod.clone());
        self.answers.spawn(async move {
            let reply = async { begun?.await }.await;
            let has_stopped = match &reply {
                Ok(Reply::Done(done)) => done.status == State::Stopped,
                Ok(Reply::Status(status)) => status.summary.status == State::Stopped,
                Err(error) => error.kind() == ErrorKind::Stopped,
            };
            // Nobody may hear that a pod has stopped before that is on record. For a root, the
            // release is the answer. For a child, any reply of its parent comes after the record.
            if has_stopped {
                let is_parent = |pod: &PodHandle| parent_of(&name) == Some(pod.name());
                if name == root.name() {
                    return Ok(());
                } else if let Some(parent) = tree(&root).into_iter().find(is_parent) {
                    let _ = parent.request(Method::Collect {}).await;
                }
            }
            if lease.lost.is_cancelled() {
                return Ok(());
            }
            lease.answer(id, &reply.map_err(Into::into)).await
        });
    }
}

/// The names from the pod's root down to its own.
fn lineage(pod: &str) -> impl Iterator<Item = &str> {
    pod.match_indices('/').map(|(end, _)| &pod[..end]).chain([pod])
}

/// The pod and its descendants that are up.
fn tree(pod: &PodHandle) -> Vec<PodHandle> {
    let below = pod.context().children().live();
    [pod.clone()].into_iter().chain(below.iter().flat_map(tree)).collect()
}

/// Gives an order its place with the pod, once however many hosts have read it.
///
/// Input is safe to repeat, by its key. Of the rest only the last order is, since nothing can have
/// come between it and its repeat.
async fn begin(
    pod: PodHandle,
    id: i64,
    mut method: Method,
) -> Result<BoxFuture<'static, Result<Reply>>> {
    let last = pod.context().memo(LAST_ORDER).and_then(|last| last.as_i64()).unwrap_or(0);
    match &mut method {
        Method::Wait {} => {
            let quiet = timeout(LONGEST_WAIT, pod.submit(method).await);
            let as_it_is = move |_| Ok(Reply::Status(Box::new(pod.status())));
            return Ok(Box::pin(async { quiet.await.unwrap_or_else(as_it_is) }));
        }
        Method::Status {} | Method::Collect {} | Method::Open { .. } => {
            return Ok(pod.submit(method).await);
        }
        Method::Run(Input { key, .. })
        | Method::Notify { key, .. }
        | Method::PodEvent { key, .. } => {
            key.get_or_insert_with(|| format!("cluster order {id}"));
        }
        _ if id < last => {
            let message = "the pod's worker was lost before it replied: this may have taken effect";
            return Err(Error::new(ErrorKind::Connection, message));
        }
        _ => {}
    }
    pod.context().set_memo(LAST_ORDER, id.max(last).into());
    Ok(pod.submit(method).await)
}

/// Waits until a shutdown would end nothing. A job that nobody waits for still needs its worker.
async fn at_rest(pod: &PodHandle) {
    loop {
        let before = pod.quiet().await;
        sleep(LINGER).await;
        let now = pod.status();
        let has_jobs = |pod: &PodHandle| pod.status().jobs.iter().any(|job| job.ended.is_none());
        if now.seq == before.seq && now.quiet && !tree(pod).iter().any(has_jobs) {
            return;
        }
    }
}
