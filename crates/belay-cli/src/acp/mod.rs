//! `belay acp`: the Agent Client Protocol, version 1, on stdio. A session is a pod.
//!
//! The connection reads messages and hands each to its pod in order. It never waits for stdout, so
//! a cancel gets through to a pod whose editor has stopped reading.

mod cards;
mod editor;
mod modes;
mod prompt;
mod questions;
mod relay;
mod session;
mod stored;

use std::collections::HashMap;
use std::time::Duration;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::{self as acp, Error};
use belay::rpc::{Fault, Message, Reader};
use futures_util::future::{LocalBoxFuture, join_all};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::editor::{Answer, Editor, refusal};
use self::relay::Greeting;
use self::session::Session;
use self::stored::Place;
use crate::config::Options;
use crate::failure::{Failure, Result};
use crate::home::Store;
use crate::host::Host;
use crate::signals::Signals;

/// How many requests may wait for their answer before reading does.
const UNANSWERED: usize = 4096;
/// Once the pods have stopped: how long the last answers, and an editor that does not read them,
/// are waited for.
const LAST_LINES: Duration = Duration::from_secs(3);

pub async fn serve(store: &Store, flags: Options) -> Result {
    let mut signals = Signals::catch()?;
    let (editor, written) = Editor::on_stdout()?;
    let (host, written) = (Host::new(store.clone()), written.shared());
    let (sessions, work) = Default::default();
    let mut connection = Connection { host, flags, editor, shows_notices: false, sessions, work };
    let mut reader = Reader::new(tokio::io::stdin());
    let ended = loop {
        tokio::select! {
            biased;
            caught = signals.next() => break Err(caught.into()),
            Some(opened) = connection.work.next() => connection.adopt(opened),
            message = reader.next(), if connection.work.len() < UNANSWERED => match message {
                Ok(Some(message)) => connection.take(message).await,
                end => break end.map(drop).map_err(Failure::from),
            },
            _ = written.clone() => break Ok(()),
        }
    };
    let stopped = signals.unless_caught(connection.shut_down()).await?;
    let last_lines = async move {
        while let Some(opened) = connection.work.next().await {
            connection.adopt(opened);
            let _ = connection.shut_down().await;
        }
        drop(connection);
        written.await
    };
    let _ = signals.unless_caught(tokio::time::timeout(LAST_LINES, last_lines)).await;
    ended.and(stopped)
}

/// A pod that has started, and the request that waits for it.
type Opened = Option<(Session, Greeting)>;

struct Connection {
    host: Host,
    flags: Options,
    editor: Editor,
    shows_notices: bool,
    sessions: HashMap<String, Session>,
    work: FuturesUnordered<LocalBoxFuture<'static, Opened>>,
}

fn read<T: DeserializeOwned>(params: Value) -> Answer<T> {
    serde_path_to_error::deserialize(params).map_err(|why| refusal(Failure::usage(why)))
}

impl Connection {
    async fn take(&mut self, message: Message) {
        let (id, taken) = match message {
            Message::Request { id: Some(id), method, params } => {
                let taken = self.request(id.clone(), &method, params).await;
                (id, taken)
            }
            // Nothing can be said of a notification that is wrong.
            Message::Request { id: None, method, params } => {
                return drop(self.notification(&method, params).await);
            }
            Message::Response { id, result } => {
                for session in self.sessions.values_mut() {
                    session.answer(&id, &result).await;
                }
                return;
            }
            Message::Broken { id, fault } => (id, Err(error_of(fault))),
        };
        if let Err(error) = taken {
            self.answer(id, async { Err(error) });
        }
    }

    /// Unless this fails, it has seen to the answer.
    async fn request(&mut self, id: Value, method: &str, params: Value) -> Answer<()> {
        let store = self.host.store.clone();
        match method {
            "initialize" => {
                let acp::InitializeRequest { client_capabilities, .. } = read(params)?;
                self.shows_notices =
                    client_capabilities.session.is_some_and(|can| can.notices.is_some());
                self.answer(id, async { Ok(json!(introduction())) });
            }
            "session/new" => {
                let acp::NewSessionRequest {
                    cwd, additional_directories: dirs, mcp_servers, ..
                } = read(params)?;
                self.open(Greeting::New(id), None, Place::new(cwd, dirs, mcp_servers)?);
            }
            "session/load" | "session/resume" => {
                // A load has the same parameters.
                let asked: acp::ResumeSessionRequest = read(params)?;
                let place = Place::new(asked.cwd, asked.additional_directories, asked.mcp_servers)?;
                let greeting =
                    if method == "session/load" { Greeting::Load } else { Greeting::Resume };
                self.open(greeting(id), Some(asked.session_id), place);
            }
            "session/prompt" => {
                let acp::PromptRequest { session_id, prompt, .. } = read(params)?;
                self.session(&session_id)?.prompt(id, prompt::method(prompt)?).await?;
            }
            "session/set_mode" => {
                let acp::SetSessionModeRequest { session_id, mode_id, .. } = read(params)?;
                let reply = self.session(&session_id)?.pod.submit(modes::choose(&mode_id.0)?).await;
                self.answer(id, reply.map(|reply| reply.map(|_| json!({})).map_err(refusal)));
            }
            "session/list" => {
                let wanted = read(params)?;
                self.answer(id, async move {
                    Ok(json!(stored::list(&store, wanted).await.map_err(refusal)?))
                });
            }
            "session/close" => {
                let acp::CloseSessionRequest { session_id, .. } = read(params)?;
                let session = self.sessions.remove(&*session_id.0);
                let closed = session.ok_or_else(|| Error::session_not_found(session_id))?.close();
                self.answer(id, async { closed.await.map(|()| json!({})).map_err(refusal) });
            }
            "session/delete" => {
                let acp::DeleteSessionRequest { session_id, .. } = read(params)?;
                let session = self.sessions.remove(&*session_id.0);
                self.answer(id, async move {
                    stored::delete(&store, &session_id.0, session)
                        .await
                        .map(|()| json!({}))
                        .map_err(refusal)
                });
            }
            _ => return Err(error_of(Fault::unknown_method(method))),
        }
        Ok(())
    }

    async fn notification(&mut self, method: &str, params: Value) -> Answer<()> {
        let session = match method {
            "session/cancel" => {
                Some(self.session(&read::<acp::CancelNotification>(params)?.session_id)?)
            }
            "$/cancel_request" => {
                self.sessions.values_mut().find(|one| one.has_prompt(&params["requestId"]))
            }
            _ => None,
        };
        if let Some(session) = session {
            session.cancel().await;
        }
        Ok(())
    }

    fn session(&mut self, id: &acp::SessionId) -> Answer<&mut Session> {
        self.sessions.get_mut(&*id.0).ok_or_else(|| Error::session_not_found(id.clone()))
    }

    fn answer(&self, id: Value, answer: impl Future<Output = Answer> + 'static) {
        let editor = self.editor.clone();
        self.work.push(Box::pin(async move {
            editor.respond(&id, answer.await).await;
            None
        }));
    }

    fn open(&mut self, greeting: Greeting, name: Option<acp::SessionId>, place: Place) {
        if let Some(session) = name.as_ref().and_then(|name| self.sessions.remove(&*name.0))
            && session.is_up()
        {
            return self.adopt(Some((session, greeting)));
        }
        let (host, flags, editor) = (self.host.clone(), self.flags.clone(), self.editor.clone());
        let shows_notices = self.shows_notices;
        self.work.push(Box::pin(async move {
            let started = async {
                let (builder, folder) = stored::prepare(host, flags, name, place).await?;
                Session::start(builder, folder, editor.clone(), shows_notices).await
            };
            match started.await {
                Ok(session) => Some((session, greeting)),
                Err(error) => {
                    editor.respond(greeting.id(), Answer::<()>::Err(error)).await;
                    None
                }
            }
        }));
    }

    /// The editor hears of a session only once it can be prompted.
    fn adopt(&mut self, opened: Opened) {
        let Some((session, greeting)) = opened else { return };
        let id = greeting.id().clone();
        if let Err(error) = session.greet(greeting) {
            self.answer(id, async { Err(error) });
        }
        self.sessions.insert(session.pod.name().into(), session);
    }

    /// Turns are left to be resumed, as when any other host ends.
    async fn shut_down(&mut self) -> Result {
        let stopping = self.sessions.drain().map(|(_, session)| session.shut_down());
        join_all(stopping).await.into_iter().collect()
    }
}

fn error_of(fault: Fault) -> Error {
    Error::new(fault.code as i32, fault.message)
}

fn introduction() -> acp::InitializeResponse {
    let sessions = acp::SessionCapabilities::new()
        .list(acp::SessionListCapabilities::new())
        .resume(acp::SessionResumeCapabilities::new())
        .close(acp::SessionCloseCapabilities::new())
        .delete(acp::SessionDeleteCapabilities::new())
        .additional_directories(acp::SessionAdditionalDirectoriesCapabilities::new());
    let capabilities = acp::AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(acp::PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(acp::McpCapabilities::new().http(true))
        .session_capabilities(sessions);
    acp::InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(acp::Implementation::new("belay", env!("CARGO_PKG_VERSION")))
}
