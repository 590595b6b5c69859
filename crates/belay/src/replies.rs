//! The waiting that a method's sender does, so that the controller need not.

use tokio::sync::oneshot;

use crate::controller::Ack;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Reason, State};
use crate::fold::Fold;
use crate::fold::entry::Entry;
use crate::method::{Done, Method, Reply};
use crate::shared::{Life, Shared};
use crate::status::{Ending, Status};
use crate::tree::Obeyed;

/// An order on its way to the controller.
pub(crate) type Sent = oneshot::Receiver<Result<Ack>>;

/// What a reply waits for, beyond the controller's acknowledgement.
pub(crate) enum Then {
    Nothing,
    Ending,
    CallEnded(String),
    JobEnded(u64),
    Opened(String),
    Shutdown,
    Status,
    Quiet,
}

impl Then {
    pub fn after(method: &Method) -> Self {
        match method {
            Method::Cancel { call: Some(call), .. } => Self::CallEnded(call.clone()),
            Method::StopJob { id } => Self::JobEnded(*id),
            Method::Open { pod } => Self::Opened(pod.clone()),
            Method::Shutdown {} => Self::Shutdown,
            Method::Status {} => Self::Status,
            Method::Wait {} => Self::Quiet,
            _ => Self::Nothing,
        }
    }
}

impl Shared {
    pub async fn reply(&self, then: Then, sent: Sent) -> Result<Reply> {
        let done = match then {
            Then::Status | Then::Quiet => {
                let _ = sent.await;
                let status =
                    if matches!(then, Then::Quiet) { self.quiet().await } else { self.status() };
                return Ok(Reply::Status(Box::new(status)));
            }
            Then::Shutdown => {
                self.life_reaches(|life| !matches!(life, Life::Alive)).await?;
                Done { status: State::Stopped, ..Done::default() }
            }
            Then::Opened(pod) => {
                let done = self.acknowledged(sent).await?.done;
                self.context.children().open(pod).await.map(|_| done)?
            }
            Then::Nothing => self.acknowledged(sent).await?.done,
            Then::Ending => {
                let Ack { done, ending, .. } = self.acknowledged(sent).await?;
                let ending = self.ending(ending).await?;
                Done {
                    status: self.ledger().read(|fold| fold.status),
                    ending: Some(ending),
                    ..done
                }
            }
            Then::CallEnded(id) => {
                self.settled(sent, |fold| fold.history.open_call(&id).is_none()).await?
            }
            Then::JobEnded(id) => {
                self.settled(sent, |fold| fold.running_jobs().all(|job| job.id != id)).await?
            }
        };
        Ok(Reply::Done(done))
    }

    pub async fn acknowledged(&self, sent: Sent) -> Result<Ack> {
        let (mut ack, ledger) = (sent.await.map_err(|_| Error::stopped())??, self.ledger());
        let below = Obeyed::all(std::mem::take(&mut ack.below)).await;
        let confirmed = ledger.confirm(ack.seq).await;
        if let (Err(_), Some(input), true) = (&confirmed, ack.done.input, ledger.is_failing()) {
            // Input that was refused must not turn up when the journal works again.
            ledger.write(|pen| {
                pen.inbox.get(input).is_some().then(|| pen.append(Entry::Withdrawn { input }))
            });
        }
        let applied_below = below.iter().any(Result::is_ok);
        let matters = |error: &Error| match error.kind() {
            ErrorKind::Stopped => false,
            ErrorKind::WrongState | ErrorKind::NotFound | ErrorKind::Limit => !ack.optional,
            _ => true,
        };
        let failure = below.into_iter().filter_map(Result::err).find(matters);
        match failure.or(ack.refusal.take().filter(|_| !applied_below)) {
            Some(error) => Err(error),
            None => confirmed.map(|()| ack),
        }
    }

    async fn settled(&self, sent: Sent, has_settled: impl Fn(&Fold) -> bool) -> Result<Done> {
        let Ack { done, .. } = self.acknowledged(sent).await?;
        let seq = self.ledger().until(|fold| has_settled(fold).then_some(fold.seq)).await?;
        self.ledger().confirm(seq).await.map(|()| done)
    }

    pub async fn ending(&self, ending: Option<oneshot::Receiver<(Ending, u64)>>) -> Result<Ending> {
        let Some(ending) = ending else {
            // A repeated key: the turn that took the first is over once the pod is quiet.
            return self.quiet().await.last_turn.ok_or_else(|| Error::not_found("it had no turn"));
        };
        let (ending, seq) = ending.await.map_err(|_| Error::stopped())?;
        match self.ledger().confirm(seq).await {
            Err(error) if ending.reason == Reason::Finished => Err(error),
            _ => Ok(ending),
        }
    }

    pub fn status(&self) -> Status {
        self.ledger().read(|fold| self.status_of(fold))
    }

    /// Also waits for the events that led there to be published.
    pub async fn quiet(&self) -> Status {
        let quiet = self.ledger().until(|fold| fold.is_quiet().then(|| self.status_of(fold))).await;
        let status = quiet.unwrap_or_else(|_| self.status());
        let _ = self.ledger().confirm(status.seq).await;
        status
    }

    pub async fn life_reaches(&self, reached: impl FnMut(&Life) -> bool) -> Result<()> {
        match self.life.subscribe().wait_for(reached).await.as_deref() {
            Ok(Life::Ended(recorded) | Life::Gone(recorded)) => recorded.clone(),
            Ok(Life::Alive) | Err(_) => Ok(()),
        }
    }
}
