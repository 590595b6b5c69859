//! An editor at the other end of `belay acp`.

use std::io::Write;
use std::process::{ChildStdin, Command, Stdio};

use serde_json::{Value, json};

use super::{Ran, Rig, Running};

pub struct Editor {
    pub agent: Running,
    stdin: ChildStdin,
    requests: u64,
    /// The `cwd` and `mcpServers` of its sessions.
    pub place: Value,
    /// Every session update so far.
    pub updates: Vec<Value>,
}

impl Editor {
    pub fn new(rig: &Rig) -> Self {
        Self::of(rig, &mut rig.command(&["acp"]), json!({}))
    }

    pub fn of(rig: &Rig, command: &mut Command, capabilities: Value) -> Self {
        let mut agent = Running::start(command.stdin(Stdio::piped()));
        let (stdin, place) = (agent.take_stdin(), json!({"cwd": rig.work, "mcpServers": []}));
        let mut editor = Self { agent, stdin, requests: 0, place, updates: Vec::new() };
        editor
            .call("initialize", json!({"protocolVersion": 1, "clientCapabilities": capabilities}));
        editor
    }

    pub fn write(&mut self, line: impl std::fmt::Display) {
        self.stdin.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.write(
            json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}),
        );
        self.requests
    }

    /// Reads up to the next message that is `wanted`.
    #[track_caller]
    pub fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let message: Value =
                serde_json::from_str(&self.agent.line().expect("it ended")).unwrap();
            self.updates.extend(message["params"].get("update").cloned());
            if wanted(&message) {
                return message;
            }
        }
    }

    /// Reads up to the next message that holds `words`.
    #[track_caller]
    pub fn until_it_says(&mut self, words: &str) -> Value {
        self.until(|message| message.to_string().contains(words))
    }

    /// The next response, which must be to `request`.
    #[track_caller]
    pub fn response(&mut self, request: u64) -> Value {
        let response = self.until(|message| message.get("method").is_none());
        assert_eq!(response["id"], request, "{response}");
        response
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let request = self.send(method, params);
        let response = self.response(request);
        response.get("result").unwrap_or_else(|| panic!("{response}")).clone()
    }

    #[track_caller]
    pub fn refused(&mut self, method: &str, params: Value) -> Value {
        let request = self.send(method, params);
        let response = self.response(request);
        response.get("error").unwrap_or_else(|| panic!("{response}")).clone()
    }

    #[track_caller]
    pub fn session(&mut self) -> String {
        self.call("session/new", self.place.clone())["sessionId"].as_str().unwrap().into()
    }

    pub fn place_of(&self, session: &str) -> Value {
        let mut place = self.place.clone();
        place["sessionId"] = session.into();
        place
    }

    pub fn prompt(&mut self, session: &str, text: &str) -> u64 {
        let prompt = json!([{"type": "text", "text": text}]);
        self.send("session/prompt", json!({"sessionId": session, "prompt": prompt}))
    }

    #[track_caller]
    pub fn stops(&mut self, prompt: u64, reason: &str) {
        let response = self.response(prompt);
        assert_eq!(response["result"]["stopReason"], reason, "{response}");
    }

    #[track_caller]
    pub fn turn(&mut self, session: &str, text: &str) {
        let prompt = self.prompt(session, text);
        self.stops(prompt, "end_turn");
    }

    pub fn cancel(&mut self, session: &str) {
        self.write(
            json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": session}}),
        );
    }

    #[track_caller]
    pub fn question(&mut self) -> Value {
        self.until(|message| message["method"] == "session/request_permission")
    }

    /// Picks the option of this kind.
    pub fn choose(&mut self, question: &Value, kind: &str) {
        let mut options = question["params"]["options"].as_array().unwrap().iter();
        let option = &options.find(|option| option["kind"] == kind).unwrap()["optionId"];
        let outcome = json!({"outcome": "selected", "optionId": option});
        self.write(json!({"jsonrpc": "2.0", "id": question["id"], "result": {"outcome": outcome}}));
    }

    pub fn all(&self, kind: &str) -> Vec<&Value> {
        self.updates.iter().filter(|update| update["sessionUpdate"] == kind).collect()
    }

    /// The chunks of one kind, joined.
    pub fn text(&self, kind: &str) -> String {
        self.all(kind).iter().filter_map(|chunk| chunk["content"]["text"].as_str()).collect()
    }

    /// Each tool call as it is shown now.
    pub fn cards(&self) -> Vec<Value> {
        let shown = |card: &Value| {
            let changes =
                self.updates.iter().filter(|update| update["toolCallId"] == card["toolCallId"]);
            changes.flat_map(|change| change.as_object().unwrap().clone()).collect()
        };
        self.all("tool_call").into_iter().map(shown).collect()
    }

    #[track_caller]
    pub fn quit(self) -> Ran {
        drop(self.stdin);
        self.agent.wait().exits(0)
    }
}
