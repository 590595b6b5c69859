//! A pod from the outside.

use std::fmt;
use std::sync::Arc;

use belay_model::Model;
use futures_util::future::BoxFuture;
use serde_json::{Map, Value};
use tokio::sync::{mpsc, oneshot};

use crate::error::{Error, Result};
use crate::event::PodEvent;
use crate::feed::Events;
use crate::fold::entry::{AnswerFormat, Item, ItemKind};
use crate::ledger::PATIENCE;
use crate::mail::read_mail;
use crate::method::{Input, Method, Reply};
use crate::order::{Ack, Awaited, Envelope, Order, Sent};
use crate::replies::Then;
use crate::settings::Limits;
use crate::shared::{Life, Shared};
use crate::status::{Ending, Status};

/// Sends methods to a pod, and watches it. Dropping the last clone shuts the pod down.
///
/// A method returns once its effect has settled and is durable. Dropping its future after the
/// first poll may not undo it.
#[derive(Clone)]
pub struct PodHandle {
    orders: mpsc::Sender<Envelope>,
    pub(crate) shared: Arc<Shared>,
}

/// A handle that does not keep its pod running.
#[derive(Clone)]
pub(crate) struct WeakHandle {
    orders: mpsc::WeakSender<Envelope>,
    pub shared: Arc<Shared>,
}

impl WeakHandle {
    pub fn upgrade(&self) -> Result<PodHandle> {
        Ok(PodHandle::new(self.orders.upgrade().ok_or_else(Error::stopped)?, self.shared.clone()))
    }
}

/// Input that a pod has accepted. Awaiting it gives the end of the turn that takes it.
///
/// If the pod is paused or cancelled before that, it ends then, and the input stays in the inbox.
#[derive(Debug)]
pub struct Turn {
    pod: PodHandle,
    input: Option<u64>,
    ending: Option<Awaited>,
}

impl Turn {
    /// The input's id in the inbox. `None` if the pod had seen its key before.
    pub fn input(&self) -> Option<u64> {
        self.input
    }
}

impl IntoFuture for Turn {
    type Output = Result<Ending>;
    type IntoFuture = BoxFuture<'static, Result<Ending>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let ending = self.pod.shared.ending(self.ending).await;
            drop(self.pod);
            ending
        })
    }
}

impl PodHandle {
    pub(crate) fn new(orders: mpsc::Sender<Envelope>, shared: Arc<Shared>) -> Self {
        Self { orders, shared }
    }

    pub(crate) fn downgrade(&self) -> WeakHandle {
        WeakHandle { orders: self.orders.downgrade(), shared: self.shared.clone() }
    }

    /// The pod's name.
    pub fn name(&self) -> &str {
        self.shared.context.name()
    }

    /// The pod as its tools see it.
    pub fn context(&self) -> &crate::PodContext {
        &self.shared.context
    }

    /// Gives it a user's input: a string, or an [`Input`] that steers or interrupts.
    pub async fn run(&self, input: impl Into<Input>) -> Result<Turn> {
        self.run_for(input.into(), None).await
    }

    pub(crate) async fn run_for(&self, input: Input, format: Option<AnswerFormat>) -> Result<Turn> {
        let Ack { done, ending, .. } = self.order(prompt(input, format)?).await?;
        Ok(Turn { pod: self.clone(), input: done.input, ending })
    }

    /// Gives it data to look at, which wakes it unless it is paused.
    pub async fn notify(&self, text: impl Into<String>) -> Result<()> {
        self.done(Method::Notify { text: text.into(), key: None }).await
    }

    /// As [`notify`](Self::notify), but a no-op if it has seen `key`, so it is safe to repeat.
    pub async fn notify_once(&self, key: impl Into<String>, text: impl Into<String>) -> Result<()> {
        self.done(Method::Notify { text: text.into(), key: Some(key.into()) }).await
    }

    /// Its descendant with the whole name `name`, which is started if it is stopped.
    pub async fn descendant(&self, name: &str) -> Result<Self> {
        self.shared.context.children().open(name.into()).await
    }

    /// Reports for a child that is hosted elsewhere.
    pub async fn pod_event(&self, child: impl Into<String>, event: PodEvent) -> Result<()> {
        self.done(Method::PodEvent { child: child.into(), event, key: None }).await
    }

    /// Interrupts its turn, and keeps it from waking.
    pub async fn pause(&self) -> Result<()> {
        self.done(Method::Pause { gentle: false }).await
    }

    /// As [`pause`](Self::pause), but lets running calls finish first.
    pub async fn pause_gently(&self) -> Result<()> {
        self.done(Method::Pause { gentle: true }).await
    }

    /// Continues a paused turn, running the calls that had not committed.
    pub async fn resume(&self) -> Result<()> {
        self.done(Method::Resume {}).await
    }

    /// Gives up its turn, and holds what its inbox has. A second cancel ends the grace.
    pub async fn cancel(&self) -> Result<()> {
        self.done(Method::Cancel { turn: None, call: None }).await
    }

    /// Interrupts one call. The turn goes on.
    pub async fn cancel_call(&self, id: impl Into<String>) -> Result<()> {
        self.done(Method::Cancel { turn: None, call: Some(id.into()) }).await
    }

    /// Takes an item out of the inbox, or the last prompt out of history if it was cancelled
    /// before any reply.
    pub async fn withdraw(&self, input: u64) -> Result<()> {
        self.done(Method::Withdraw { input }).await
    }

    /// Allows the call that waits on the question `id`.
    pub async fn approve(&self, id: impl Into<String>) -> Result<()> {
        self.done(Method::Approve { id: id.into(), always: false }).await
    }

    /// Refuses that call.
    pub async fn deny(&self, id: impl Into<String>, reason: impl Into<String>) -> Result<()> {
        self.done(Method::Deny { id: id.into(), reason: Some(reason.into()) }).await
    }

    /// Has it summarise its history, before the next request or at once if it is idle.
    pub async fn compact(&self) -> Result<()> {
        self.done(Method::Compact {}).await
    }

    /// Replaces its limits.
    pub async fn set_limits(&self, limits: Limits) -> Result<()> {
        let names = ["max_steps", "max_tokens", "max_cost", "deadline"];
        let set = serde_json::to_value(limits).map_err(Error::invalid)?;
        let patch = names.map(|name| (name.into(), set.get(name).cloned().unwrap_or(Value::Null)));
        self.done(Method::Configure(Map::from_iter(patch))).await
    }

    /// Changes its model, from the next request on.
    pub async fn set_model(&self, model: Model) -> Result<()> {
        self.order(Order::Configure(Map::new(), Some(model))).await.map(drop)
    }

    /// Ends its turn and jobs. A pod that was running reopens paused.
    pub async fn shutdown(&self) -> Result<()> {
        self.done(Method::Shutdown {}).await
    }

    /// As [`shutdown`](Self::shutdown), for a root pod that another host is to open. If that one is
    /// [carrying on](crate::Builder::carrying_on), the turns that this interrupts go on there.
    pub async fn hand_over(&self) -> Result<()> {
        self.shared.context.family.handing_over.store(true, std::sync::atomic::Ordering::Relaxed);
        self.shutdown().await
    }

    /// Waits until it has stopped, for whatever reason, and its socket's clients are served.
    pub async fn stopped(&self) -> Result<()> {
        self.shared.life_reaches(|life| matches!(life, Life::Gone(_))).await
    }

    /// Its status now.
    pub fn status(&self) -> Status {
        self.shared.status()
    }

    /// Waits until nothing in its tree runs, is about to, or is waited for. Cancel safe.
    pub async fn quiet(&self) -> Status {
        self.shared.quiet().await
    }

    /// Its events from now on.
    pub fn events(&self) -> Events {
        self.shared.ledger().events(None)
    }

    /// Its events after the one numbered `seq`. With 0, all of them.
    pub fn events_after(&self, seq: u64) -> Events {
        self.shared.ledger().events(Some(seq))
    }

    /// Sends any method, and waits for its reply.
    pub async fn request(&self, method: Method) -> Result<Reply> {
        self.submit(method).await.await
    }

    /// Sends any method. Once this returns the method has its place in the order, and the future
    /// that it gives is its reply: for adapters, where a cancel must not wait behind a reply.
    pub async fn submit(&self, method: Method) -> BoxFuture<'static, Result<Reply>> {
        let (then, order) = match method {
            Method::Run(input) => {
                (if input.wait { Then::Ending } else { Then::Nothing }, prompt(input, None))
            }
            Method::Collect {} => (Then::Nothing, self.read_mail().await.map(Order::Mail)),
            Method::Open { ref pod } => {
                let (name, sent) = (pod.clone(), self.send(Order::Method(method)).await);
                // A task, so that it is done even if nobody waits for the reply.
                let opening = tokio::spawn(self.clone().open(name, sent));
                return Box::pin(async { opening.await.map_err(|_| Error::stopped())? });
            }
            method => (Then::after(&method), Ok(Order::Method(method))),
        };
        let sent = match order {
            Ok(order) => Ok(self.send(order).await),
            Err(error) => Err(error),
        };
        let shared = self.shared.clone();
        Box::pin(async move { shared.reply(then, sent?).await })
    }

    /// Ahead of the sender's later methods, so that its Cancel holds what was posted before.
    async fn read_mail(&self) -> Result<Vec<(u64, Item)>> {
        let journal = &*self.shared.ledger().journal;
        let late = |_| Error::storage(format!("{} did not answer in time", journal.name()));
        tokio::time::timeout(PATIENCE, read_mail(journal, self.name())).await.map_err(late)?
    }

    async fn open(self, name: String, sent: Sent) -> Result<Reply> {
        let done = self.shared.acknowledged(sent).await?.done;
        self.descendant(&name).await.map(|_| Reply::Done(done))
    }

    async fn done(&self, method: Method) -> Result<()> {
        self.request(method).await.map(drop)
    }

    async fn order(&self, order: Order) -> Result<Ack> {
        self.shared.acknowledged(self.send(order).await).await
    }

    async fn send(&self, order: Order) -> Sent {
        let (reply, sent) = oneshot::channel();
        // If the pod has stopped, the envelope is dropped, and that is the reply.
        let _ = self.orders.send(Envelope { order, reply }).await;
        sent
    }
}

impl fmt::Debug for PodHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PodHandle").field(&self.name()).finish()
    }
}

fn prompt(input: Input, format: Option<AnswerFormat>) -> Result<Order> {
    let Input { text, mode, images, key, .. } = input;
    if text.trim().is_empty() && images.is_empty() {
        return Err(Error::invalid("the prompt is empty"));
    }
    let item = Item::new(ItemKind::Prompt(mode), text);
    Ok(Order::Prompt(Item { images, key, format: format.map(Arc::new), ..item }))
}
