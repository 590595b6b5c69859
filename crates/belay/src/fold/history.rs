//! The conversation as the model sees it, and the calls that it still waits for.

use std::collections::HashSet;
use std::mem;
use std::sync::Arc;

use belay_model::{
    Arguments, Block, Conversation, Message, Part, Stop, ToolCall, ToolResult, ToolSpec, Usage,
};
use serde_json::Value;

use super::entry::Answer;
use crate::event::{Approval, Outcome};
use crate::util::fingerprint;

/// Only for deciding when to compact and how much to keep. Providers report the real count.
pub(crate) const BYTES_PER_TOKEN: usize = 4;
const IMAGE_TOKENS: usize = 1500;

/// A call of the latest reply, while any of them lacks a result.
#[derive(Debug)]
pub(crate) struct OpenCall {
    pub call: ToolCall,
    pub intended: bool,
    pub questions: Vec<(Approval, Option<Answer>)>,
    result: Option<ToolResult>,
}

#[derive(Debug, Default)]
pub(crate) struct History {
    /// Shared with a request in flight, which ends before anything is added.
    pub conversation: Arc<Conversation>,
    /// Which messages a user wrote.
    pub prompts: Vec<usize>,
    /// The model has something to answer, or calls to wait for: there is a turn to continue.
    pub owed: bool,
    /// The provider asked for the same conversation again, with nothing added.
    pub continuing: bool,
    /// The text of this turn's latest reply.
    pub answer: String,
    /// The last count that the provider reported, plus an estimate of what came since.
    pub tokens: u64,
    /// The first count after the latest compaction: what compacting again would come to.
    pub compacted_tokens: Option<u64>,
    /// The input that is the last message, while the model has said nothing to it but reasoning.
    pub(super) unanswered: Option<u64>,
    just_compacted: bool,
    blocks: Vec<Block>,
    /// An interrupted reply. It enters the conversation ahead of new input; a Resume instead
    /// repeats the request, since providers refuse one that ends with their own message.
    interrupted: Option<Message>,
    calls: Vec<OpenCall>,
    /// Fingerprints, since they are kept for good. A false match only gives a call a new id.
    call_ids: HashSet<u64>,
}

impl History {
    /// The calls that have no result.
    pub fn open_calls(&self) -> impl Iterator<Item = &OpenCall> {
        self.calls.iter().filter(|open| open.result.is_none())
    }

    pub fn open_call(&self, id: &str) -> Option<&OpenCall> {
        self.open_calls().find(|open| open.call.id == id)
    }

    pub(super) fn open_calls_mut(&mut self) -> impl Iterator<Item = &mut OpenCall> {
        self.calls.iter_mut().filter(|open| open.result.is_none())
    }

    pub fn has_call_id(&self, id: &str) -> bool {
        self.call_ids.contains(&fingerprint(&id))
    }

    pub fn open_questions(&self) -> impl Iterator<Item = &Approval> {
        let questions = self.open_calls().flat_map(|open| &open.questions);
        questions.filter(|(_, answer)| answer.is_none()).map(|(approval, _)| approval)
    }

    /// The text of the prompt `input`, if it can still be taken back.
    pub fn retractable(&self, input: u64) -> Option<&str> {
        let last = self.conversation.messages().last();
        match last.filter(|_| self.unanswered == Some(input) && !self.owed)? {
            Message::User(content) => match content.first()? {
                Part::Text(text) => Some(text),
                Part::Image(_) => None,
            },
            _ => None,
        }
    }

    pub(super) fn retract(&mut self) {
        let size = Arc::make_mut(&mut self.conversation).pop().as_ref().map_or(0, size_of);
        self.tokens = self.tokens.saturating_sub((size / BYTES_PER_TOKEN) as u64);
        self.prompts.pop();
        (self.unanswered, self.interrupted) = (None, None);
    }

    fn push(&mut self, message: Message) {
        self.unanswered = None;
        self.tokens += (size_of(&message) / BYTES_PER_TOKEN) as u64;
        Arc::make_mut(&mut self.conversation).push(message);
    }

    pub(super) fn say(&mut self, content: Vec<Part>, by_user: bool) {
        if let Some(interrupted) = self.interrupted.take() {
            self.push(interrupted);
        }
        if by_user {
            self.prompts.push(self.conversation.messages().len());
        }
        self.push(Message::User(content));
        (self.owed, self.continuing) = (true, false);
    }

    pub(super) fn add_block(&mut self, block: Block) {
        self.blocks.push(block);
    }

    pub(super) fn add_call(&mut self, place: usize, call: ToolCall) {
        self.call_ids.insert(fingerprint(&call.id));
        self.blocks.insert(place.min(self.blocks.len()), Block::Call(call.clone()));
        self.calls.push(OpenCall { call, intended: false, questions: Vec::new(), result: None });
    }

    pub(super) fn end_reply(&mut self, model: String, stop: Option<Stop>, usage: &Usage) {
        let blocks = mem::take(&mut self.blocks);
        self.answer = answer_of(&blocks);
        self.unanswered.take_if(|_| !self.answer.is_empty());
        let is_empty = blocks.is_empty();
        let reply = Message::Assistant { model, blocks };
        if stop.is_none() {
            self.interrupted = (!is_empty).then_some(reply).or(self.interrupted.take());
            return;
        }
        self.interrupted = None;
        self.push(reply);
        self.continuing = stop == Some(Stop::Continue) && self.calls.is_empty();
        self.owed = self.continuing || !self.calls.is_empty();
        if usage.input_tokens > 0 {
            self.tokens = usage.input_tokens.saturating_add(usage.output_tokens);
        }
        if mem::take(&mut self.just_compacted) {
            self.compacted_tokens = Some(self.tokens);
        }
    }

    /// Results enter the conversation together, in call order.
    pub(super) fn add_result(&mut self, id: &str, outcome: Outcome, content: Vec<Part>) {
        let Some(open) = self.open_calls_mut().find(|open| open.call.id == id) else { return };
        let (call_id, name) = (open.call.id.clone(), open.call.name.clone());
        open.result = Some(ToolResult { call_id, name, content, is_error: outcome != Outcome::Ok });
        if self.open_calls().next().is_none() {
            let results = self.calls.drain(..).filter_map(|open| open.result).collect();
            self.push(Message::Results(results));
        }
    }

    pub(super) fn set_prefix(&mut self, system: String, tools: Vec<ToolSpec>, uid: &str) {
        let messages = Arc::unwrap_or_clone(mem::take(&mut self.conversation)).into_messages();
        let unanswered = self.unanswered;
        self.restart(Conversation::new(system, tools), messages, uid);
        self.unanswered = unanswered;
    }

    pub(super) fn compact(&mut self, messages: Vec<Message>, prompts: Vec<usize>, uid: &str) {
        let (system, tools) = (self.conversation.system(), self.conversation.tools());
        self.restart(Conversation::new(system.into(), tools.into()), messages, uid);
        (self.prompts, self.just_compacted) = (prompts, true);
        self.compacted_tokens = Some(self.tokens);
    }

    fn restart(&mut self, prefix: Conversation, messages: Vec<Message>, uid: &str) {
        self.tokens = (prefix_size(&prefix) / BYTES_PER_TOKEN) as u64;
        self.conversation = Arc::new(prefix.with_cache_key(uid.into()));
        self.interrupted = self.interrupted.take().map(Message::without_bound_reasoning);
        messages.into_iter().for_each(|message| self.push(message.without_bound_reasoning()));
    }
}

pub(crate) fn answer_of(blocks: &[Block]) -> String {
    let texts = blocks.iter().filter_map(|block| match block {
        Block::Text { text, .. } => Some(text.as_str()),
        _ => None,
    });
    texts.collect()
}

pub(crate) fn prefix_size(conversation: &Conversation) -> usize {
    let tools = conversation.tools().iter();
    let tools = tools.map(|tool| tool.description.len() + json_size(&tool.parameters));
    conversation.system().len() + tools.sum::<usize>()
}

/// About how many bytes of context a message takes.
pub(crate) fn size_of(message: &Message) -> usize {
    let part = |part: &Part| match part {
        Part::Text(text) => text.len(),
        Part::Image(_) => IMAGE_TOKENS * BYTES_PER_TOKEN,
    };
    let block = |block: &Block| match block {
        Block::Text { text, .. } | Block::Reasoning { text, .. } => text.len(),
        Block::Call(ToolCall { arguments: Arguments::Json(json), .. }) => json_size(json),
        Block::Call(_) | Block::Opaque(_) => 0,
    };
    16 + match message {
        Message::User(content) => content.iter().map(part).sum::<usize>(),
        Message::Assistant { blocks, .. } => blocks.iter().map(block).sum(),
        Message::Results(results) => results.iter().flat_map(|r| &r.content).map(part).sum(),
    }
}

fn json_size(json: &Value) -> usize {
    4 + match json {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(json_size).sum(),
        Value::Object(fields) => fields.iter().map(|(key, json)| key.len() + json_size(json)).sum(),
        _ => 0,
    }
}
