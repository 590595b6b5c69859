//! Talks to a pod in another process.

use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

use crate::error::{Error, ErrorKind, Result};
use crate::event::Event;
use crate::method::{Done, Method};
use crate::rpc::{self, Message, Reader};
use crate::status::Status;

/// A connection to a pod's socket, for one request at a time.
///
/// A request may be dropped while it waits: its reply is then passed over.
#[derive(Debug)]
pub struct Client {
    messages: Reader<OwnedReadHalf>,
    output: OwnedWriteHalf,
    last_id: u64,
}

impl Client {
    /// Connects. Fails with [`ErrorKind::Stopped`] if no pod listens there.
    pub async fn connect(socket: impl AsRef<Path>) -> Result<Self> {
        let stream = UnixStream::connect(&socket).await.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => Error::stopped(),
            _ => broken(format!("{}: {error}", socket.as_ref().display())),
        })?;
        Ok(Self::over(stream))
    }

    /// Talks over a stream that is connected already, to a pod or to a stand-in for one.
    #[doc(hidden)]
    pub fn over(stream: UnixStream) -> Self {
        let (input, output) = stream.into_split();
        Self { messages: Reader::from_pod(input), output, last_id: 0 }
    }

    /// Sends any method but `status`, `wait` and `subscribe`, and waits for its reply.
    pub async fn request(&mut self, method: &Method) -> Result<Done> {
        self.call(method).await
    }

    /// The pod's status now.
    pub async fn status(&mut self) -> Result<Status> {
        self.call(&Method::Status {}).await
    }

    /// Waits until the pod is quiet.
    pub async fn quiet(&mut self) -> Result<Status> {
        self.call(&Method::Wait {}).await
    }

    /// The pod's events after the one numbered `after`, or else from now on.
    pub async fn subscribe(mut self, after: Option<u64>) -> Result<Subscription> {
        self.request(&Method::Subscribe { after }).await?;
        Ok(Subscription(self))
    }

    /// The two directions, for a client that sends without waiting for replies.
    #[doc(hidden)]
    pub fn into_parts(self) -> (Reader<OwnedReadHalf>, OwnedWriteHalf) {
        (self.messages, self.output)
    }

    /// Waits until the pod closes the connection, as it does when it has stopped.
    pub async fn closed(mut self) {
        while let Ok(Some(_)) = self.messages.next().await {}
    }

    async fn call<T: DeserializeOwned>(&mut self, method: &Method) -> Result<T> {
        self.last_id += 1;
        let asked = Value::from(self.last_id);
        self.output.write_all(rpc::method(&asked, method).as_bytes()).await.map_err(broken)?;
        loop {
            match self.messages.next().await.map_err(broken)? {
                Some(Message::Response { id, result }) if id == asked || id.is_null() => {
                    return serde_json::from_value(result?).map_err(broken);
                }
                Some(_) => {}
                None => return Err(broken("its host closed it")),
            }
        }
    }
}

/// A pod's events, from its socket.
#[derive(Debug)]
pub struct Subscription(Client);

impl Subscription {
    /// The next event, or `None` when the host has gone. Cancel safe.
    pub async fn next(&mut self) -> Option<Result<Event>> {
        loop {
            match self.0.messages.next().await.ok()?? {
                Message::Request { params, .. } => {
                    return Some(serde_json::from_value(params).map_err(broken));
                }
                Message::Response { result: Err(fault), .. } => return Some(Err(fault.into())),
                // A host that is killed may leave half a line.
                Message::Response { .. } | Message::Broken { .. } => {}
            }
        }
    }
}

fn broken(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Connection, format!("the connection to the pod broke: {why}"))
}
