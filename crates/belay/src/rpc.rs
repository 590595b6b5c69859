//! JSON-RPC 2.0, one message a line: the framing of a pod's socket, and of adapters like it.

use std::io;

use belay_model::{MAX_REPLY_BYTES, parse_json};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use crate::error::{Error, ErrorKind};

/// The longest line that is read. A longer one is answered with an error and skipped.
pub const MAX_LINE: usize = 32 << 20;

/// A JSON-RPC error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    /// One of the standard codes, or -32000 for a pod's own errors.
    pub code: i64,
    /// For people.
    pub message: String,
    /// For a pod's errors: `{"kind": …}`, an [`ErrorKind`].
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub data: Value,
}

impl Fault {
    fn new(code: i64, message: String) -> Self {
        Self { code, message, data: Value::Null }
    }

    /// There is no such method.
    pub fn unknown_method(method: &str) -> Self {
        Self::new(-32601, format!("there is no method {:?}", crate::util::clip(method, 80)))
    }

    /// The parameters are wrong.
    fn bad_params(why: impl std::fmt::Display) -> Self {
        Error::invalid(why).into()
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let code = if error.kind() == ErrorKind::Invalid { -32602 } else { -32000 };
        Self { code, message: error.to_string(), data: json!({ "kind": error.kind() }) }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let kind = ErrorKind::deserialize(&fault.data["kind"]);
        Self::new(kind.unwrap_or(ErrorKind::Invalid), fault.message)
    }
}

/// What a line holds.
#[derive(Debug)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Message {
    /// A request, or with no `id` a notification. Missing `params` are `{}`.
    Request { id: Option<Value>, method: String, params: Value },
    /// The reply to request `id`.
    Response { id: Value, result: Result<Value, Fault> },
    /// Something else, to be answered with `fault`. `id` is null if none could be found.
    Broken { id: Value, fault: Fault },
}

impl Message {
    fn new(line: serde_json::Result<Value>) -> Self {
        let broken = |id, code, why| Self::Broken { id, fault: Fault::new(code, why) };
        let mut fields = match line {
            Ok(Value::Object(fields)) => fields,
            Ok(_) => return broken(Value::Null, -32600, "a line must be one JSON object".into()),
            Err(error) => {
                return broken(
                    Value::Null,
                    -32700,
                    format!("the line cannot be read as JSON: {error}"),
                );
            }
        };
        let mut take = |field| fields.remove(field);
        let error = take("error").and_then(|error| Fault::deserialize(error).ok());
        match (take("id"), take("method"), error.map(Err).or(take("result").map(Ok))) {
            (id, Some(Value::String(method)), _) => {
                let params = take("params").filter(|params| !params.is_null());
                Self::Request { id, method, params: params.unwrap_or_else(|| json!({})) }
            }
            (Some(id), None, Some(result)) => Self::Response { id, result },
            (id, ..) => broken(id.unwrap_or_default(), -32600, "it names no method".into()),
        }
    }
}

/// Reads messages.
#[derive(Debug)]
pub struct Reader<R> {
    source: BufReader<R>,
    line: Vec<u8>,
    limit: usize,
    parse: fn(&str) -> serde_json::Result<Value>,
    skipping: bool,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    /// Reads lines of up to [`MAX_LINE`] from `source`.
    pub fn new(source: R) -> Self {
        let (source, line) = (BufReader::new(source), Vec::new());
        Self { source, line, limit: MAX_LINE, parse: |line| parse_json(line), skipping: false }
    }

    /// For what a pod sends, which may wrap all that it accepts.
    pub(crate) fn from_pod(source: R) -> Self {
        // An event can hold a whole reply, and JSON may spell a byte as six.
        let limit = 6 * MAX_REPLY_BYTES;
        Self { limit, parse: |line| serde_json::from_str(line), ..Self::new(source) }
    }

    /// The next message, or `None` at the end. Cancel safe.
    pub async fn next(&mut self) -> io::Result<Option<Message>> {
        loop {
            let room = self.limit.saturating_sub(self.line.len()) as u64 + 1;
            let read = (&mut self.source).take(room).read_until(b'\n', &mut self.line).await?;
            let line = std::mem::take(&mut self.line);
            if read == 0 && line.is_empty() {
                return Ok(None);
            }
            let too_long = line.len() > self.limit && !line.ends_with(b"\n");
            if std::mem::replace(&mut self.skipping, too_long) {
                continue;
            }
            if too_long {
                let fault =
                    Fault::new(-32600, format!("the line is over {} MiB", self.limit >> 20));
                return Ok(Some(Message::Broken { id: Value::Null, fault }));
            }
            if !line.trim_ascii().is_empty() {
                let line = str::from_utf8(&line).map_err(serde::de::Error::custom);
                return Ok(Some(Message::new(line.and_then(self.parse))));
            }
        }
    }
}

#[derive(Serialize)]
struct Line<'a, T> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a Value>,
    #[serde(flatten)]
    body: T,
}

fn line(id: Option<&Value>, body: impl Serialize) -> String {
    crate::util::to_json(&Line { jsonrpc: "2.0", id, body }) + "\n"
}

/// The line of a request, or with no `id` of a notification.
pub fn request(id: Option<&Value>, method: &str, params: impl Serialize) -> String {
    #[derive(Serialize)]
    struct Request<'a, T> {
        method: &'a str,
        params: T,
    }
    line(id, Request { method, params })
}

/// The line of a request to a pod.
pub fn method(id: &Value, method: &crate::Method) -> String {
    line(Some(id), method)
}

/// The method that a request to a pod names.
pub fn read_method(name: &str, params: Value) -> Result<crate::Method, Fault> {
    let params = if params == json!([]) { json!({}) } else { params };
    let request = Value::from_iter([("method", name.into()), ("params", params)]);
    serde_path_to_error::deserialize(request).map_err(|error| {
        let is_the_name = error.path().to_string() == "method";
        if is_the_name { Fault::unknown_method(name) } else { Fault::bad_params(error) }
    })
}

/// The line of a response.
pub fn response(id: &Value, result: Result<impl Serialize, Fault>) -> String {
    #[derive(Serialize)]
    #[serde(rename_all = "snake_case")]
    enum Response<T> {
        Result(T),
        Error(Fault),
    }
    line(Some(id), result.map_or_else(Response::Error, Response::Result))
}
