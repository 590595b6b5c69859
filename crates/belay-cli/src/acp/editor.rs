//! What is sent to the editor.

use std::io::{BufWriter, Write};

use agent_client_protocol_schema::v1::{Error, ErrorCode};
use belay::rpc::{self, Fault};
use serde::Serialize;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use crate::failure::Failure;

/// Lines that wait for an editor that reads slowly. Beyond them, a relay catches up later.
const UNWRITTEN: usize = 64;

pub type Answer<T = Value> = Result<T, Error>;

/// The pod's own code for errors means "log in" to an editor, so they are coded anew.
pub fn refusal(failure: impl Into<Failure>) -> Error {
    let failure = failure.into();
    let code = if failure.is_usage() { ErrorCode::InvalidParams } else { ErrorCode::InternalError };
    Error::new(code.into(), failure.message)
}

#[derive(Clone)]
pub struct Editor(mpsc::Sender<String>);

impl Editor {
    /// The editor at the other end of stdout. The receiver wakes once stdout has broken, or every
    /// clone is gone and all is written.
    pub fn on_stdout() -> std::io::Result<(Self, oneshot::Receiver<()>)> {
        let ((lines, mut unwritten), (alive, done)) =
            (mpsc::channel(UNWRITTEN), oneshot::channel());
        let editor = Self(lines);
        // A write can block for ever, so it has a thread that nothing waits for.
        std::thread::Builder::new().spawn(move || -> std::io::Result<()> {
            let (_alive, mut out) = (alive, BufWriter::new(std::io::stdout().lock()));
            while let Some(line) = unwritten.blocking_recv() {
                out.write_all(line.as_bytes())?;
                if unwritten.is_empty() {
                    out.flush()?;
                }
            }
            Ok(())
        })?;
        Ok((editor, done))
    }

    /// Sends a request, or with no `id` a notification.
    pub async fn send(&self, id: Option<&Value>, method: &str, params: impl Serialize) {
        let _ = self.0.send(rpc::request(id, method, params)).await;
    }

    pub async fn respond(&self, id: &Value, answer: Answer<impl Serialize>) {
        let fault = |Error { code, message, data, .. }| Fault {
            code: i32::from(code).into(),
            message,
            data: data.unwrap_or_default(),
        };
        let _ = self.0.send(rpc::response(id, answer.map_err(fault))).await;
    }
}
