//! The waiting that a method's sender does, so that the controller need not.

use futures_util::future::join_all;

use crate::error::{Error, ErrorKind, Result};
use crate::event::{Reason, State};
use crate::fold::Fold;
use crate::fold::entry::Entry;
use crate::method::{Done, Method, Reply};
use crate::order::{Ack, Awaited, Sent};
use crate::pages::ending_from;
use crate::shared::{Life, Shared};
use crate::status::{Ending, Status};

/// What a reply waits for, beyond the controller's acknowledgement.
pub(crate) enum Then {
    Nothing,
    Ending,
    CallEnded(String),
    JobEnded(u64),
    Shutdown,
    Status,
    Quiet,
}

impl Then {
    pub fn after(method: &Method) -> Self {
        match method {
            Method::Cancel { call: Some(call), .. } => Self::CallEnded(call.clone()),
            Method::StopJob { id } => Self::JobEnded(*id),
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
            Then::JobEnded(id) => self.settled(sent, |fold| !fold.jobs.is_running(id)).await?,
        };
        Ok(Reply::Done(done))
    }

    pub async fn acknowledged(&self, sent: Sent) -> Result<Ack> {
        let (mut ack, ledger) = (sent.await.map_err(|_| Error::stopped())??, self.ledger());
        let below = join_all(std::mem::take(&mut ack.below)).await;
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

    pub async fn ending(&self, ending: Option<Awaited>) -> Result<Ending> {
        let (ending, seq) = match ending.ok_or_else(Error::stopped)? {
            Awaited::Told(told) => told.await.map_err(|_| Error::stopped())?,
            Awaited::Repeated(key) => return self.ending_of_repeated(&key).await,
        };
        match self.ledger().confirm(seq).await {
            Err(error) if ending.reason == Reason::Finished => Err(error),
            _ => Ok(ending),
        }
    }

    /// Waits until the work on the first prompt with `key` is over, or waits for a user.
    async fn ending_of_repeated(&self, key: &str) -> Result<Ending> {
        let ledger = self.ledger();
        let settled = ledger.until(|fold| {
            let delivered = fold.inbox.delivered_at(key);
            let is_over = |seq| fold.status == State::Idle || fold.last_fresh_turn > seq;
            (delivered.is_some_and(is_over) || fold.is_quiet())
                .then(|| (delivered, fold.seq, fold.summary()))
        });
        let (delivered, seq, summary) = settled.await?;
        ledger.confirm(seq).await?;
        match delivered {
            Some(seq) => ending_from(ledger.pages_after(seq - 1)).await?.ok_or_else(Error::stopped),
            None => {
                let cause = summary.paused_by.and(summary.waiting_on);
                let reason = summary.paused_by.unwrap_or(Reason::Cancelled);
                Ok(Ending::without_answer(summary.turn, reason, cause))
            }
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
