//! A loopback HTTP/1.1 server that answers from a queue.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::task::{JoinHandle, JoinSet};

#[derive(Clone)]
pub struct Reply {
    head: String,
    chunks: Vec<Vec<u8>>,
    end: End,
    gate: Option<Arc<Semaphore>>,
}

#[derive(Clone)]
pub enum End {
    Finish,
    /// Keeps the body open until the client hangs up.
    Hang,
    /// Closes the connection in mid-body.
    Break,
    /// Sends this until the client hangs up.
    Repeat(String),
}

impl Reply {
    pub fn new(status: u16, media_type: &str, body: impl Into<Vec<u8>>) -> Self {
        let head = format!(
            "HTTP/1.1 {status} -\r\ncontent-type: {media_type}\r\ntransfer-encoding: chunked\r\n"
        );
        Self { head, chunks: vec![body.into()], end: End::Finish, gate: None }
    }

    pub fn stream(body: impl Into<Vec<u8>>) -> Self {
        Self::new(200, "text/event-stream", body)
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::new(status, "application/json", body.to_string())
    }

    /// Sends not even a head.
    pub fn nothing(end: End) -> Self {
        Self { head: String::new(), chunks: Vec::new(), end, gate: None }
    }

    /// Sends each chunk once `gate` has a permit for it.
    pub fn gated(chunks: Vec<String>, gate: Arc<Semaphore>) -> Self {
        let chunks = chunks.into_iter().map(String::into_bytes).collect();
        Self { chunks, gate: Some(gate), ..Self::stream("") }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.head += &format!("{name}: {value}\r\n");
        self
    }

    pub fn then(self, end: End) -> Self {
        Self { end, ..self }
    }

    /// Cuts the body into HTTP chunks, each of which the client reads on its own.
    pub fn split(self, mut size: impl FnMut() -> usize) -> Self {
        let body = self.chunks.concat();
        let mut rest = &body[..];
        let chunks = std::iter::from_fn(|| {
            rest.split_off(..size().min(rest.len())).filter(|one| !one.is_empty())
        });
        Self { chunks: chunks.map(<[u8]>::to_vec).collect(), ..self }
    }

    /// Says whether the connection can serve another request.
    async fn send(self, socket: &mut BufReader<TcpStream>) -> io::Result<bool> {
        let mut out =
            if self.head.is_empty() { Vec::new() } else { (self.head + "\r\n").into_bytes() };
        for chunk in self.chunks.iter().filter(|chunk| !chunk.is_empty()) {
            if let Some(gate) = &self.gate {
                socket.write_all(&std::mem::take(&mut out)).await?;
                gate.acquire().await.unwrap().forget();
            }
            out.extend(framed(chunk));
        }
        if matches!(self.end, End::Finish) {
            out.extend(framed(b""));
        }
        socket.write_all(&out).await?;
        match self.end {
            End::Finish => Ok(true),
            End::Break => Ok(false),
            End::Hang => socket.read_u8().await.map(|_| false),
            End::Repeat(chunk) => loop {
                socket.write_all(&framed(chunk.as_bytes())).await?;
                tokio::task::yield_now().await;
            },
        }
    }
}

fn framed(chunk: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat()
}

#[derive(Clone)]
pub struct Request {
    pub target: String,
    pub headers: HashMap<String, String>,
    pub body: String,
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    async fn read(socket: &mut BufReader<TcpStream>) -> Option<Self> {
        let mut lines = (&mut *socket).lines();
        let target = lines.next_line().await.ok()??.split(' ').nth(1)?.to_owned();
        let mut headers = HashMap::new();
        while let Some((name, value)) = lines.next_line().await.ok()??.split_once(": ") {
            headers.insert(name.to_owned(), value.to_owned());
        }
        let mut body = vec![0; headers.get("content-length")?.parse().ok()?];
        socket.read_exact(&mut body).await.ok()?;
        Some(Self { target, headers, body: String::from_utf8(body).unwrap() })
    }
}

#[derive(Default)]
pub struct State {
    replies: VecDeque<Reply>,
    pub requests: Vec<Request>,
    pub accepted: usize,
    pub closed: usize,
}

pub struct Server {
    pub origin: String,
    pub state: watch::Sender<State>,
    task: JoinHandle<()>,
}

impl Server {
    /// Serves `replies` in order, and the last of them for ever.
    pub async fn start(replies: impl IntoIterator<Item = Reply>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let state = watch::Sender::new(State {
            replies: replies.into_iter().collect(),
            ..State::default()
        });
        Self { origin, task: tokio::spawn(accept(listener, state.clone())), state }
    }

    pub fn serve(&self, reply: Reply) {
        self.state.send_modify(|state| state.replies = [reply].into());
    }

    pub fn last_request(&self) -> Request {
        self.state.borrow().requests.last().unwrap().clone()
    }

    pub async fn until(&self, holds: impl FnMut(&State) -> bool) {
        self.state.subscribe().wait_for(holds).await.unwrap();
    }

    pub async fn stop(mut self) {
        self.task.abort();
        (&mut self.task).await.unwrap_err();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: TcpListener, state: watch::Sender<State>) {
    let mut connections = JoinSet::new();
    loop {
        let (socket, _) = listener.accept().await.unwrap();
        socket.set_nodelay(true).unwrap();
        state.send_modify(|state| state.accepted += 1);
        connections.spawn(converse(BufReader::new(socket), state.clone()));
    }
}

async fn converse(mut socket: BufReader<TcpStream>, state: watch::Sender<State>) {
    while let Some(request) = Request::read(&mut socket).await {
        let mut reply = None;
        state.send_modify(|state| {
            state.requests.push(request);
            let is_last = state.replies.len() == 1;
            reply =
                if is_last { state.replies.front().cloned() } else { state.replies.pop_front() };
        });
        if !reply.unwrap().send(&mut socket).await.unwrap_or(false) {
            break;
        }
    }
    state.send_modify(|state| state.closed += 1);
}
