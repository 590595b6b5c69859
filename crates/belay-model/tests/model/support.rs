//! What the tests share.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::time::Duration;

use belay_model::{
    Arguments, Block, Conversation, Draft, Error, Message, Model, ModelOptions, Progress, Retries,
    Stop, ToolCall, ToolResult, ToolSpec, Usage,
};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::server::{Reply, Server};
use crate::streams;

pub const WIRES: [&str; 4] = ["anthropic", "openai", "openai-chat", "gemini"];
pub const KEY: &str = "sk-very-secret";

/// `id` is a provider, or `PROVIDER/MODEL`.
pub fn options(id: &str, origin: &str) -> ModelOptions {
    ModelOptions {
        model: Some(if id.contains('/') { id.into() } else { format!("{id}/test") }),
        base_url: Some(format!("{origin}/v1")),
        key: Some(KEY.into()),
        max_retries: Some(0),
        ..ModelOptions::default()
    }
}

pub fn open(id: &str, server: &Server) -> Model {
    Model::open(&options(id, &server.origin)).unwrap()
}

/// The default number of retries, with no waits to speak of.
pub fn hasty() -> Retries {
    let delay = Duration::from_millis(1);
    Retries { first_delay: delay, max_delay: delay, ..Retries::default() }
}

pub fn tool(name: &str) -> ToolSpec {
    let parameters = json!({"type": "object", "properties": {"path": {"type": "string"}}});
    ToolSpec { name: name.into(), description: "Does it".into(), parameters }
}

pub fn user(text: &str) -> Message {
    Message::User(vec![text.into()])
}

pub fn said(model: &Model, blocks: Vec<Block>) -> Message {
    Message::Assistant { model: model.id().into(), blocks }
}

pub fn call(id: &str, name: &str, arguments: Arguments) -> Block {
    Block::Call(ToolCall { id: id.into(), name: name.into(), arguments, native: None })
}

pub fn conversation(messages: impl IntoIterator<Item = Message>) -> Conversation {
    let conversation = Conversation::new("Be brief.".into(), vec![tool("read"), tool("list")]);
    let mut conversation = conversation.with_cache_key("pod-1".into());
    conversation.extend(messages);
    conversation
}

pub fn hello() -> Conversation {
    conversation([user("Hello")])
}

/// A reply, followed by results for its calls, or by the user if it made none.
pub fn answered(model: &Model, blocks: Vec<Block>) -> [Message; 2] {
    let result = |call: &ToolCall| ToolResult {
        call_id: call.id.clone(),
        name: call.name.clone(),
        content: vec!["done".into()],
        is_error: false,
    };
    let results: Vec<_> = blocks.iter().filter_map(Block::as_call).map(result).collect();
    let next = if results.is_empty() { user("Go on") } else { Message::Results(results) };
    [said(model, blocks), next]
}

/// How a request ended, and all that it reported.
#[derive(Debug, Default)]
pub struct Outcome {
    /// `None` if it was cancelled.
    pub result: Option<Result<Stop, Error>>,
    pub blocks: Vec<Block>,
    pub usage: Usage,
    pub text: String,
    pub reasoning: String,
    pub retries: Vec<(Duration, Error, Usage)>,
}

impl Outcome {
    #[track_caller]
    pub fn stop(&self) -> Stop {
        self.result.clone().unwrap().unwrap()
    }

    #[track_caller]
    pub fn error(&self) -> Error {
        self.result.clone().unwrap().unwrap_err()
    }

    pub fn calls(&self) -> Vec<(&str, &Arguments)> {
        self.blocks
            .iter()
            .filter_map(Block::as_call)
            .map(|call| (&*call.name, &call.arguments))
            .collect()
    }

    fn note(&mut self, progress: Progress<'_>) {
        match progress {
            Progress::Text(piece) => self.text += piece,
            Progress::Reasoning(piece) => self.reasoning += piece,
            Progress::Retry { attempt, delay, cause, usage } => {
                (self.text, self.reasoning) = Default::default();
                self.retries.push((delay, cause.clone(), usage));
                assert_eq!(attempt as usize, self.retries.len());
            }
        }
    }
}

pub async fn ask(model: &Model, conversation: &Conversation) -> Outcome {
    ask_until(model, conversation, |_| false).await
}

/// Asks, cancelling once `enough` holds. Checks that the pieces add up to the blocks.
pub async fn ask_until(
    model: &Model,
    conversation: &Conversation,
    enough: impl Fn(&Outcome) -> bool + Sync,
) -> Outcome {
    let (mut outcome, cancel) = (Outcome::default(), Notify::new());
    let mut draft = Draft::new(|progress| {
        outcome.note(progress);
        if enough(&outcome) {
            cancel.notify_one();
        }
    });
    let result = tokio::select! {
        biased;
        () = cancel.notified() => None,
        result = model.ask(conversation, &mut draft) => Some(result),
    };
    let usage = draft.usage();
    let blocks = if matches!(result, Some(Ok(_))) { draft.finish() } else { draft.interrupted() };

    let (mut answer, mut thoughts) = (String::new(), String::new());
    for block in &blocks {
        match block {
            Block::Text { text, .. } => answer += text,
            Block::Reasoning { text, .. } => thoughts += text,
            Block::Call(call) => assert!(!call.id.is_empty()),
            Block::Opaque(_) => {}
        }
    }
    assert_eq!((&answer, &thoughts), (&outcome.text, &outcome.reasoning));
    Outcome { result, blocks, usage, ..outcome }
}

/// What `wire` makes of `reply`.
pub async fn receive(wire: &str, reply: Reply) -> Outcome {
    let server = Server::start([reply]).await;
    ask(&open(wire, &server), &hello()).await
}

pub fn wire_of(id: &str) -> &'static str {
    WIRES.into_iter().find(|wire| id.split('/').next() == Some(wire)).unwrap_or("openai-chat")
}

/// The body that `model` sends for `conversation`. It is also saved for `check_requests.py`, if
/// `BELAY_DUMP_REQUESTS` names a folder.
pub async fn sent(server: &Server, model: &Model, conversation: &Conversation) -> Value {
    let wire = wire_of(model.id());
    server.serve(Reply::stream(streams::text(wire, "Fine")));
    assert_eq!(ask(model, conversation).await.stop(), Stop::Done);
    let request = server.last_request();
    if let Some(folder) = std::env::var_os("BELAY_DUMP_REQUESTS") {
        let (folder, mut hasher) = (Path::new(&folder).join(wire), DefaultHasher::new());
        request.body.hash(&mut hasher);
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join(format!("model-{:x}.json", hasher.finish())), &request.body)
            .unwrap();
    }
    request.json()
}

/// The entries of a body's history, without Chat's system message.
pub fn history(body: &Value) -> Vec<Value> {
    let entries = ["messages", "input", "contents"].iter().find_map(|field| body[field].as_array());
    entries.unwrap().iter().filter(|entry| entry["role"] != "system").cloned().collect()
}
