//! One connection to a pod, on which nothing waits: a second Esc must not queue behind the first.

use std::collections::BTreeMap;

use belay::rpc::{self, Message, Reader};
use belay::socket::Client;
use belay::{Error, Event, EventKind, Method, Reply};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::mpsc;

/// Only a host that is stuck leaves this many requests unread.
const MAX_UNSENT: usize = 64;
/// A long text is handed over in pieces of this size, so that keys are read in between.
const PIECE: usize = 4096;

pub enum Heard<T> {
    Event(Event),
    /// With what its request was tagged.
    Reply(T, Result<Reply, Error>),
    /// The stream of events broke off.
    Fault(Error),
    Closed,
}

pub struct Wire<T> {
    messages: Reader<OwnedReadHalf>,
    unsent: mpsc::Sender<String>,
    unanswered: BTreeMap<u64, T>,
    last_id: u64,
    /// A text event, and how much of it was handed over.
    long: Option<(Event, String, usize)>,
}

impl<T> Wire<T> {
    pub fn new(client: Client) -> Self {
        let (messages, mut output) = client.into_parts();
        let (unsent, mut lines) = mpsc::channel::<String>(MAX_UNSENT);
        tokio::spawn(async move {
            while let Some(line) = lines.recv().await
                && output.write_all(line.as_bytes()).await.is_ok()
            {}
            // The host takes a silent subscriber for one that still reads, until a write fails.
            let _ = rustix::net::shutdown(output.as_ref(), rustix::net::Shutdown::Read);
            let _ = output.write_all(rpc::method(&0.into(), &Method::Status {}).as_bytes()).await;
        });
        Self { messages, unsent, unanswered: BTreeMap::new(), last_id: 0, long: None }
    }

    /// Gives `tag` back if the host does not read.
    pub fn send(&mut self, method: &Method, tag: T) -> Result<(), T> {
        self.last_id += 1;
        if self.unsent.try_send(rpc::method(&self.last_id.into(), method)).is_err() {
            return Err(tag);
        }
        self.unanswered.insert(self.last_id, tag);
        Ok(())
    }

    pub fn unanswered(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.unanswered.values()
    }

    /// Cancel safe.
    pub async fn next(&mut self) -> Heard<T> {
        loop {
            if let Some(piece) = self.next_piece() {
                return Heard::Event(piece);
            }
            match self.messages.next().await {
                Ok(Some(Message::Request { params, .. })) => {
                    let Ok(mut event) = serde_json::from_value::<Event>(params) else { continue };
                    let EventKind::Text { text } = &mut event.kind else {
                        return Heard::Event(event);
                    };
                    let text = std::mem::take(text);
                    self.long = Some((event, text, 0));
                }
                Ok(Some(Message::Response { id, result })) => {
                    let reply = result.map_err(Error::from).and_then(|reply| {
                        serde_json::from_value(reply)
                            .map_err(|why| Error::new(belay::ErrorKind::Connection, why))
                    });
                    match (id.as_u64().and_then(|id| self.unanswered.remove(&id)), reply) {
                        (Some(tag), reply) => return Heard::Reply(tag, reply),
                        (None, Err(error)) => return Heard::Fault(error),
                        (None, Ok(_)) => {}
                    }
                }
                // A host that is killed may leave half a line.
                Ok(Some(Message::Broken { .. })) => {}
                Ok(None) | Err(_) => return Heard::Closed,
            }
        }
    }

    fn next_piece(&mut self) -> Option<Event> {
        let (event, text, start) = self.long.take()?;
        let end = text.floor_char_boundary(start + PIECE);
        let piece =
            Event { kind: EventKind::Text { text: text[start..end].into() }, ..event.clone() };
        self.long = (end < text.len()).then_some((event, text, end));
        Some(piece)
    }
}
