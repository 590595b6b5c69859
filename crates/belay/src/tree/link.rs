//! A parent's line to one child.

use futures_util::future::BoxFuture;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::timeout;

use crate::error::{Error, ErrorKind, Result};
use crate::handle::PodHandle;
use crate::ledger::PATIENCE;
use crate::order::{Below, Directive, Envelope, Order, Sent};

/// A child's controller waits for nothing, so this fills only if its thread is stuck.
const MAX_DIRECTIVES: usize = 1024;

#[derive(Clone)]
pub(super) enum Stage {
    Opening,
    Up(PodHandle),
    /// With why it could not be opened, if it could not.
    Ended(Option<Error>),
}

/// The host's end of a [`Link`].
pub(super) struct Staging(watch::Sender<Stage>);

impl Staging {
    pub fn set(&self, stage: Stage) {
        self.0.send_replace(stage);
    }
}

impl Drop for Staging {
    /// A live child holds its parent, so the two would outlast a runtime that is dropped.
    fn drop(&mut self) {
        if matches!(*self.0.borrow(), Stage::Up(_)) {
            self.set(Stage::Ended(None));
        }
    }
}

#[derive(Clone)]
pub(super) struct Link {
    directives: mpsc::Sender<Envelope>,
    stage: watch::Receiver<Stage>,
}

impl Link {
    pub fn new() -> (Self, mpsc::Receiver<Envelope>, Staging) {
        let (directives, receiver) = mpsc::channel(MAX_DIRECTIVES);
        let (staging, stage) = watch::channel(Stage::Opening);
        (Self { directives, stage }, receiver, Staging(staging))
    }

    /// Never waits, so a controller can call it. Directives take effect in the order sent.
    pub fn send(&self, directive: Directive) -> Obeyed {
        let (reply, sent) = oneshot::channel();
        let envelope = Envelope { order: Order::Directive(directive), reply };
        if let Err(mpsc::error::TrySendError::Full(refused)) = self.directives.try_send(envelope) {
            let _ = refused.reply.send(Err(Error::new(ErrorKind::Full, "a child pod is stuck")));
        }
        Obeyed { sent, link: self.clone() }
    }

    pub fn pod(&self) -> Option<PodHandle> {
        match &*self.stage.borrow() {
            Stage::Up(pod) => Some(pod.clone()),
            Stage::Opening | Stage::Ended(_) => None,
        }
    }

    async fn reaches(&self, reached: impl FnMut(&Stage) -> bool) -> Result<PodHandle> {
        match self.stage.clone().wait_for(reached).await.as_deref() {
            Ok(Stage::Up(pod)) => Ok(pod.clone()),
            Ok(Stage::Ended(Some(error))) => Err(error.clone()),
            _ => Err(Error::stopped()),
        }
    }

    pub async fn opened(&self) -> Result<PodHandle> {
        self.reaches(|stage| !matches!(stage, Stage::Opening)).await
    }

    /// Waits until nothing of the child runs, and its parent has that on record.
    pub async fn ended(&self) {
        let _ = self.reaches(|stage| matches!(stage, Stage::Ended(_))).await;
    }
}

/// A directive on its way.
pub(super) struct Obeyed {
    sent: Sent,
    link: Link,
}

impl Obeyed {
    /// Waits until it has settled, and is durable, in the child's whole subtree. If that fails
    /// with [`ErrorKind::Stopped`], the child has ended by then.
    pub fn wait(self) -> BoxFuture<'static, Result<()>> {
        Box::pin(async move {
            let obeyed = async { self.link.opened().await?.shared.acknowledged(self.sent).await };
            let obeyed = obeyed.await.map(drop);
            if obeyed.as_ref().is_err_and(|error| error.kind() == ErrorKind::Stopped) {
                self.link.ended().await;
            }
            obeyed
        })
    }

    /// As [`wait`](Self::wait), for a method's reply. A child that has ended has nothing to stop.
    pub fn into_reply(self) -> Below {
        Box::pin(async move {
            match timeout(PATIENCE, self.link.opened()).await {
                Ok(Ok(_)) => self.wait().await,
                Ok(Err(_)) => Err(Error::stopped()),
                Err(_) => {
                    Err(Error::storage("a child pod is still being opened: this reaches it then"))
                }
            }
        })
    }
}
