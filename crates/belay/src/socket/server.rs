//! Serves a pod's socket. A client can slow only itself.

use std::future::ready;
use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::stream::{FuturesUnordered, StreamExt};
use serde_json::Value;
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::error::{Error, ErrorKind, Result};
use crate::feed::Events;
use crate::handle::{PodHandle, WeakHandle};
use crate::method::{Done, Method, Reply};
use crate::rpc::{self, Fault, Message, Reader};

const MAX_CLIENTS: usize = 512;
/// Requests of one client that are not answered yet. Past this, it is not read until one is.
const MAX_UNANSWERED: usize = 4096;
/// How long clients get to read their last lines, once the pod has stopped.
const LAST_CALL: Duration = Duration::from_millis(500);
/// How often a client that has closed its writing side is checked for having gone altogether.
const STILL_THERE: Duration = Duration::from_secs(1);
/// How long a pod that exits when unattended waits for its first client.
const FIRST_CLIENT: Duration = Duration::from_secs(10);

pub(crate) struct Server {
    closing: CancellationToken,
    task: AbortOnDropHandle<()>,
}

impl Server {
    pub fn start(listener: UnixListener, pod: WeakHandle, exits_unattended: bool) -> Self {
        let closing = CancellationToken::new();
        let accepting = accept(listener, pod, closing.clone(), exits_unattended);
        Self { closing, task: AbortOnDropHandle::new(tokio::spawn(accepting)) }
    }

    pub async fn drain(self) {
        self.closing.cancel();
        let _ = timeout(LAST_CALL, self.task).await;
    }
}

async fn accept(listener: UnixListener, pod: WeakHandle, closing: CancellationToken, exits: bool) {
    let (mut clients, mut patience) = (JoinSet::new(), FIRST_CLIENT);
    loop {
        tokio::select! {
            () = closing.cancelled() => break,
            Some(_) = clients.join_next() => patience = Duration::ZERO,
            // Here no client can be admitted meanwhile, so none has work accepted and then stopped.
            Ok(pod) = out_of_work(&pod, patience), if exits && clients.is_empty() => {
                drop(pod.submit(Method::Shutdown {}).await);
                break;
            }
            accepted = listener.accept() => match accepted {
                Ok((client, _)) if clients.len() >= MAX_CLIENTS => turn_away(client),
                Ok((client, _)) => _ = clients.spawn(serve(client, pod.clone(), closing.clone())),
                // Out of descriptors: the connection waits in the backlog.
                Err(_) => sleep(Duration::from_millis(50)).await,
            },
        }
    }
    drop(listener);
    while clients.join_next().await.is_some() {}
}

async fn out_of_work(pod: &WeakHandle, patience: Duration) -> Result<PodHandle> {
    sleep(patience).await;
    loop {
        let status = pod.shared.quiet().await;
        // The wait for the journal may have let something begin.
        let now = pod.shared.status();
        if now.quiet && now.children.is_empty() && now.jobs.iter().all(|job| job.ended.is_some()) {
            return pod.upgrade();
        }
        pod.shared.ledger().until(|fold| (fold.seq > status.seq).then_some(())).await?;
    }
}

fn turn_away(client: UnixStream) {
    let full = Error::new(ErrorKind::Full, format!("the pod has {MAX_CLIENTS} clients"));
    let line = rpc::response(&Value::Null, Err::<(), _>(full.into()));
    let _ = client.into_std().map(|mut client| std::io::Write::write(&mut client, line.as_bytes()));
}

/// What a client is owed.
enum Owed {
    Reply(Value, BoxFuture<'static, Result<Reply, Fault>>),
    /// The reply goes first, then the events.
    Events(Option<Value>, Reply, Box<Events>),
}

/// Reading goes on while writing is stuck, so a client that does not read can still cancel.
async fn serve(client: UnixStream, pod: WeakHandle, closing: CancellationToken) {
    let (input, output) = client.into_split();
    let (owe, owed) = mpsc::channel(MAX_UNANSWERED / 2);
    let reading = async {
        closing.run_until_cancelled(read(input, &pod, &owe)).await;
        drop(owe);
    };
    let _ = tokio::join!(reading, write(output, owed));
}

async fn read(input: OwnedReadHalf, pod: &WeakHandle, owe: &mpsc::Sender<Owed>) {
    let mut messages = Reader::new(input);
    while let Ok(Some(message)) = messages.next().await {
        let failed = |id, fault| Owed::Reply(id, Box::pin(ready(Err(fault))));
        let owed = match message {
            Message::Request { id, method, params } => {
                match begin(pod, id.clone(), method, params).await {
                    Ok(owed) => owed,
                    Err(fault) => id.map(|id| failed(id, fault)),
                }
            }
            Message::Broken { id, fault } => Some(failed(id, fault)),
            Message::Response { .. } => None,
        };
        // A client that has gone may have sent more, and each request still takes effect.
        if let Some(owed) = owed {
            let _ = owe.send(owed).await;
        }
    }
}

async fn begin(
    pod: &WeakHandle,
    id: Option<Value>,
    name: String,
    params: Value,
) -> Result<Option<Owed>, Fault> {
    let method = rpc::read_method(&name, params)?;
    if let Method::Subscribe { after } = method {
        let ledger = pod.shared.ledger();
        let done = Done { status: ledger.read(|fold| fold.status), ..Done::default() };
        return Ok(Some(Owed::Events(id, Reply::Done(done), Box::new(ledger.events(after)))));
    }
    let reply = pod.upgrade()?.submit(method).await;
    Ok(id.map(|id| Owed::Reply(id, Box::pin(async { Ok(reply.await?) }))))
}

async fn write(mut output: OwnedWriteHalf, owed: mpsc::Receiver<Owed>) -> std::io::Result<()> {
    let (mut owed, mut replies, mut events) = (Some(owed), FuturesUnordered::new(), None);
    while owed.is_some() || !replies.is_empty() || events.is_some() {
        let has_room = replies.len() < MAX_UNANSWERED / 2;
        let line = tokio::select! {
            biased;
            Some(line) = replies.next() => line,
            Some(next) = OptionFuture::from(owed.as_mut().map(mpsc::Receiver::recv)), if has_room => match next {
                Some(Owed::Reply(id, reply)) => {
                    replies.push(async move { rpc::response(&id, reply.await) });
                    continue;
                }
                Some(Owed::Events(id, reply, stream)) => {
                    events = Some(stream);
                    id.map(|id| rpc::response(&id, Ok(reply))).unwrap_or_default()
                }
                None => {
                    owed = None;
                    continue;
                }
            },
            Some(event) = OptionFuture::from(events.as_deref_mut().map(Events::next)) => match event {
                Some(Ok(event)) => rpc::request(None, "event", event),
                Some(Err(error)) => rpc::response(&Value::Null, Err::<(), _>(error.into())),
                None => {
                    events = None;
                    continue;
                }
            },
            () = sleep(STILL_THERE), if owed.is_none() => String::new(),
        };
        if owed.is_none() && output.ready(Interest::WRITABLE).await?.is_write_closed() {
            break;
        }
        output.write_all(line.as_bytes()).await?;
    }
    Ok(())
}
