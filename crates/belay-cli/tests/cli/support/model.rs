//! A Chat Completions server on loopback. Like a real one, it refuses a call with no result.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::spawn;

use serde_json::{Value, json};

use super::process::PATIENCE;

#[derive(Clone, Default)]
pub struct Reply {
    deltas: Vec<Value>,
    calls: usize,
    stalls: bool,
    refusal: Option<(u16, String)>,
    headers: String,
}

impl Reply {
    pub fn text(text: &str) -> Self {
        Self::default().and_text(text)
    }

    pub fn call(name: &str, arguments: Value) -> Self {
        Self::default().and_call(name, arguments)
    }

    pub fn bash(command: &str) -> Self {
        Self::call("bash", json!({ "command": command }))
    }

    pub fn refusal(status: u16, message: &str) -> Self {
        Self { refusal: Some((status, message.into())), ..Self::default() }
    }

    /// For a refusal.
    pub fn and_header(self, header: &str) -> Self {
        Self { headers: format!("{}{header}\r\n", self.headers), ..self }
    }

    pub fn and_text(self, text: &str) -> Self {
        self.and_delta(json!({ "content": text }))
    }

    pub fn and_delta(mut self, delta: Value) -> Self {
        self.deltas.push(delta);
        self
    }

    pub fn and_call(mut self, name: &str, arguments: Value) -> Self {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        let id = format!("call_{:x}", fastrand::u64(..));
        let call = json!({"index": self.calls, "id": id, "type": "function", "function": function});
        self.calls += 1;
        self.and_delta(json!({ "tool_calls": [call] }))
    }

    /// Then sends nothing more, until the client hangs up.
    pub fn and_stall(self) -> Self {
        Self { stalls: true, ..self }
    }

    fn send(self, socket: &mut TcpStream) -> io::Result<()> {
        if let Some((status, message)) = self.refusal {
            let (headers, body) = (self.headers, json!({"error": {"message": message}}));
            return write!(
                socket,
                "HTTP/1.1 {status} -\r\n{headers}connection: close\r\n\r\n{body}"
            );
        }
        let mut out =
            "HTTP/1.1 200 -\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n"
                .to_owned();
        for delta in self.deltas {
            out += &format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": delta}]}));
        }
        if self.stalls {
            socket.write_all(out.as_bytes())?;
            return socket.read(&mut [0]).map(drop);
        }
        let finish = if self.calls > 0 { "tool_calls" } else { "stop" };
        let last = json!({
            "choices": [{"index": 0, "delta": {}, "finish_reason": finish}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10},
        });
        socket.write_all(format!("{out}data: {last}\n\ndata: [DONE]\n\n").as_bytes())
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    /// The request line and the headers.
    pub head: String,
    pub body: Value,
}

impl Request {
    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().unwrap()
    }

    /// The text of each message of `role`.
    pub fn texts(&self, role: &str) -> Vec<String> {
        let text = |message: &Value| match &message["content"] {
            Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
            content => content.as_str().unwrap_or_default().to_owned(),
        };
        self.messages().iter().filter(|message| message["role"] == role).map(text).collect()
    }

    fn each_call_has_one_result(&self) -> bool {
        let mut open: Vec<&Value> = Vec::new();
        for message in self.messages() {
            if message["role"] == "tool" {
                let Some(at) = open.iter().position(|id| **id == message["tool_call_id"]) else {
                    return false;
                };
                open.remove(at);
            } else if open.is_empty() {
                open.extend(
                    message["tool_calls"].as_array().into_iter().flatten().map(|call| &call["id"]),
                );
            } else {
                return false;
            }
        }
        open.is_empty()
    }

    fn read(socket: &TcpStream) -> Option<Self> {
        let (mut socket, mut head) = (BufReader::new(socket), String::new());
        while socket.read_line(&mut head).ok()? > 2 {}
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "))?;
        let body = serde_json::from_reader(socket.take(length.parse().ok()?)).ok()?;
        Some(Self { head, body })
    }
}

#[derive(Default)]
struct Seen {
    requests: Mutex<Vec<Request>>,
    grew: Condvar,
}

pub struct Mock {
    address: SocketAddr,
    seen: Arc<Seen>,
}

impl Mock {
    pub fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = Mutex::new(VecDeque::from_iter(replies));
        Self::from_fn(move |_| replies.lock().unwrap().pop_front().unwrap_or(Reply::text("done")))
    }

    /// Each request has a thread of its own, so `reply` may block.
    pub fn from_fn(reply: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { address: listener.local_addr().unwrap(), seen: Arc::default() };
        let seen = mock.seen.clone();
        let serve = Arc::new(move |mut socket: TcpStream| {
            let Some(request) = Request::read(&socket) else { return };
            let answer = if request.each_call_has_one_result() {
                reply(&request)
            } else {
                Reply::refusal(400, "each call needs exactly one result")
            };
            seen.requests.lock().unwrap().push(request);
            seen.grew.notify_all();
            let _ = answer.send(&mut socket);
        });
        spawn(move || {
            for socket in listener.incoming().flatten() {
                let serve = serve.clone();
                spawn(move || serve(socket));
            }
        });
        mock
    }

    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.seen.requests.lock().unwrap().clone()
    }

    /// Waits for the request of this number, counting from 0.
    #[track_caller]
    pub fn request(&self, number: usize) -> Request {
        let requests = self.seen.requests.lock().unwrap();
        let waited =
            self.seen.grew.wait_timeout_while(requests, PATIENCE, |all| all.len() <= number);
        let request = waited.unwrap().0.get(number).cloned();
        request.expect("the request never came")
    }
}
