//! The way from the editor to one pod. Nothing here waits for the editor.

use std::path::PathBuf;

use agent_client_protocol_schema::v1::Error;
use belay::rpc::Fault;
use belay::{Builder, Done, Ending, Method, PodHandle, Reason, Reply, State};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::cards::Cards;
use super::editor::{Answer, Editor, refusal};
use super::questions::{Choice, Questions};
use super::relay::{Greeting, Order, Relay};
use crate::failure::{Failure, Result};

/// Requests that a relay has yet to look at.
const ORDERS: usize = 64;

/// Ends when a cancel has had its effect.
type Settled = Shared<BoxFuture<'static, ()>>;

pub struct Session {
    pub pod: PodHandle,
    relay: mpsc::Sender<Order>,
    questions: Questions,
    /// Open prompts, by their request's id.
    prompts: Vec<(Value, oneshot::Sender<Settled>)>,
    /// The cancel that a question's answer stood for. Until it has settled, the editor's own would
    /// count as a second one, and end the grace.
    cancelled_ahead: Option<Settled>,
}

impl Session {
    pub async fn start(
        builder: Builder,
        folder: PathBuf,
        editor: Editor,
        shows_notices: bool,
    ) -> Answer<Self> {
        let (cards, questions) = (Cards::new(folder), Questions::default());
        let pod = cards.watch_writes(builder).spawn().await.map_err(refusal)?;
        let (relay, orders) = mpsc::channel(ORDERS);
        tokio::spawn(
            Relay::new(pod.clone(), editor, cards, questions.clone(), shows_notices).run(orders),
        );
        Ok(Self { pod, relay, questions, prompts: Vec::new(), cancelled_ahead: None })
    }

    /// Another terminal can stop it.
    pub fn is_up(&self) -> bool {
        self.pod.status().summary.status != State::Stopped
    }

    fn room(&self) -> Answer<mpsc::Permit<'_, Order>> {
        self.relay.try_reserve().map_err(|_| -> Error {
            refusal(Failure::failed("too many requests wait for the editor to read their answers"))
        })
    }

    pub fn greet(&self, greeting: Greeting) -> Answer<()> {
        self.room().map(|room| room.send(Order::Greet(greeting)))
    }

    pub async fn prompt(&mut self, id: Value, method: Method) -> Answer<()> {
        let (room, (cancel, cancelled)) = (self.room()?, oneshot::channel());
        let reply = self.pod.submit(method).await;
        room.send(Order::Prompt(id.clone(), ending(self.pod.clone(), reply, cancelled).boxed()));
        self.prompts.retain(|(_, cancel)| !cancel.is_closed());
        self.prompts.push((id, cancel));
        self.cancelled_ahead = None;
        Ok(())
    }

    pub fn has_prompt(&self, id: &Value) -> bool {
        self.prompts.iter().any(|(open, cancel)| open == id && !cancel.is_closed())
    }

    pub async fn cancel(&mut self) {
        if self.cancelled_ahead.take().is_none_or(|ahead| ahead.now_or_never().is_some()) {
            drop(self.send_cancel().await);
        }
    }

    async fn send_cancel(&mut self) -> Settled {
        let reply = self.pod.submit(Method::Cancel { turn: None, call: None }).await;
        let settled = reply.map(drop).boxed().shared();
        self.questions.forget();
        self.prompts.drain(..).for_each(|(_, cancel)| _ = cancel.send(settled.clone()));
        settled
    }

    /// Takes the editor's response, if it is to a question of this session that is still open.
    pub async fn answer(&mut self, request: &Value, response: &Result<Value, Fault>) {
        match self.questions.answer(request, response) {
            // Another client may have been first.
            Some(Choice::Answer(method)) => drop(self.pod.submit(method).await),
            Some(Choice::Cancel) => self.cancelled_ahead = Some(self.send_cancel().await),
            None => {}
        }
    }

    /// Gives its turn up, and ends its jobs.
    pub async fn close(mut self) -> Result {
        self.send_cancel().await.await;
        self.shut_down().await
    }

    pub async fn shut_down(self) -> Result {
        drop(self.pod.submit(Method::Shutdown {}).await);
        Ok(self.pod.stopped().await?)
    }
}

/// How a prompt ends: once the tree is quiet, or its turn was cut short.
async fn ending(
    pod: PodHandle,
    reply: BoxFuture<'static, Result<Reply, belay::Error>>,
    mut cancelled: oneshot::Receiver<Settled>,
) -> Result<Ending, belay::Error> {
    let own = match reply.await? {
        Reply::Done(Done { ending, .. }) => ending,
        Reply::Status(_) => None,
    };
    let was_cut_short = own.as_ref().is_some_and(|own| own.reason != Reason::Finished);
    let nothing =
        || Ending { turn: 0, reason: Reason::Finished, cause: None, answer: String::new() };
    let own = own.unwrap_or_else(nothing);
    tokio::select! {
        biased;
        Ok(settled) = &mut cancelled => {
            settled.await;
            let last = pod.status().last_turn.filter(|_| !was_cut_short).unwrap_or(own);
            Ok(Ending { reason: Reason::Cancelled, cause: None, ..last })
        }
        () = async {}, if was_cut_short => Ok(own),
        status = pod.quiet() => {
            let last = status.last_turn.unwrap_or(own);
            Ok(match status.summary.paused_by {
                Some(reason) if reason != last.reason => Ending { reason, cause: status.summary.waiting_on, ..last },
                _ => last,
            })
        }
    }
}
