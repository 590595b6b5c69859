//! Stands in for a pod's socket, inside the client's own process.

use belay::rpc::{self, Fault, Message, Reader};
use belay::socket::Client;
use belay::{Done, Error, ErrorKind, Method, Reply, State, StoredPod};
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::send::Sent;
use super::{Cluster, watch};
use crate::Result;
use crate::order::Order;

/// Events that wait for a slow client. The rest wait in the journal.
const EVENT_BACKLOG: usize = 64;
/// Requests of one client that are not answered yet. Past this, it is not read until one is.
const MAX_UNANSWERED: usize = 4096;

pub(super) fn open(cluster: Cluster, pod: String) -> Result<Client> {
    let (theirs, ours) = UnixStream::pair().map_err(|e| Error::new(ErrorKind::Connection, e))?;
    let (input, output) = ours.into_split();
    let (lines, unwritten) = mpsc::channel(EVENT_BACKLOG);
    tokio::spawn(write(output, unwritten));
    tokio::spawn(Gateway { cluster, pod, lines, gone: CancellationToken::new() }.serve(input));
    Ok(Client::over(theirs))
}

async fn write(mut output: OwnedWriteHalf, mut lines: mpsc::Receiver<String>) {
    while let Some(line) = lines.recv().await
        && output.write_all(line.as_bytes()).await.is_ok()
    {}
}

#[derive(Clone)]
struct Gateway {
    cluster: Cluster,
    pod: String,
    lines: mpsc::Sender<String>,
    /// The connection is to close, as a pod's own does when its host has gone.
    gone: CancellationToken,
}

impl Gateway {
    /// Nothing here waits for the client to read, so one that does not can still cancel.
    async fn serve(self, input: OwnedReadHalf) {
        let (mut messages, mut replies, mut events) =
            (Reader::new(input), JoinSet::new(), JoinSet::new());
        while let Some(message) = self.gone.run_until_cancelled(messages.next()).await {
            let (id, method) = match message {
                Ok(Some(Message::Request { id, method, params })) => {
                    (id, rpc::read_method(&method, params))
                }
                Ok(Some(Message::Broken { id, fault })) => (Some(id), Err(fault)),
                Ok(Some(Message::Response { .. })) => continue,
                // The client has gone, but what it sent must still wake its pod.
                Ok(None) | Err(_) => {
                    self.gone.cancel();
                    return replies.detach_all();
                }
            };
            let gateway = self.clone();
            match method {
                Ok(Method::Subscribe { after }) => {
                    events.abort_all();
                    let stored = StoredPod::open(self.cluster.db.clone(), &self.pod).await;
                    events.spawn(gateway.subscribe(id, stored, after));
                }
                Ok(method) => {
                    let waits = method == Method::Wait {};
                    let sent = self.send(method).await;
                    replies.spawn(gateway.reply(id, sent, waits));
                }
                Err(fault) => _ = replies.spawn(async move { gateway.say(id, Err(fault)).await }),
            }
            while replies.try_join_next().or_else(|| events.try_join_next()).is_some() {}
            if replies.len() >= MAX_UNANSWERED {
                replies.join_next().await;
            }
        }
        tokio::join!(replies.join_all(), async { while events.join_next().await.is_some() {} });
    }

    async fn send(&self, method: Method) -> Result<Sent> {
        self.cluster.send(&self.pod, Order { method, start: None }).await
    }

    async fn reply(self, id: Option<Value>, sent: Result<Sent>, waits: bool) {
        let replied = async {
            let mut reply = sent?.reply().await?;
            // A worker holds a `wait` only for a while, so those of clients that died go away.
            while waits
                && matches!(&reply, Reply::Status(status) if !status.quiet)
                && !self.gone.is_cancelled()
            {
                reply = self.send(Method::Wait {}).await?.reply().await?;
            }
            Ok::<_, Error>(reply)
        };
        let reply = replied.await;
        let is_gone = match &reply {
            Ok(Reply::Done(done)) => done.status == State::Stopped,
            Ok(Reply::Status(_)) => false,
            Err(error) => matches!(error.kind(), ErrorKind::Stopped | ErrorKind::Connection),
        };
        let cut_short = waits && matches!(&reply, Ok(Reply::Status(status)) if !status.quiet);
        self.say(id.filter(|_| !cut_short), reply.map_err(Fault::from)).await;
        if is_gone {
            self.gone.cancel();
        }
    }

    async fn subscribe(self, id: Option<Value>, stored: Result<StoredPod>, after: Option<u64>) {
        let found = stored.and_then(|pod| Ok((pod.head().last_seq, pod.head().summary()?.status)));
        let (last_seq, status) = match found {
            Ok(found) => found,
            Err(error) => return self.say(id, Err(error.into())).await,
        };
        self.say(id, Ok(Reply::Done(Done { status, ..Done::default() }))).await;
        let after = after.unwrap_or(last_seq);
        if let Err(error) =
            watch::follow(&self.cluster, &self.pod, after, &self.lines, &self.gone).await
        {
            self.say(Some(Value::Null), Err(error.into())).await;
        }
        self.gone.cancel();
    }

    async fn say(&self, id: Option<Value>, reply: Result<Reply, Fault>) {
        let Some(id) = id else { return };
        let _ = self.lines.send(rpc::response(&id, reply)).await;
    }
}
