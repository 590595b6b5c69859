//! Assembles a request's body, encoding each message once.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::{fmt, mem};

use bytes::Bytes;
use serde_json::Value;

use super::{Prefix, Target, adapt, without_nulls};
use crate::{Block, Conversation, Message};

/// Encoded bytes are sealed into a shared chunk at this size. Fewer are copied for each request.
const CHUNK: usize = 32 << 10;

/// The start of the body that a conversation was last sent as.
#[derive(Default)]
pub struct BodyCache(Mutex<Option<Box<Encoded>>>);

#[derive(Clone)]
struct Encoded {
    /// Weak, so that no other target can have its address.
    target: Weak<Target>,
    sealed: Vec<Bytes>,
    open: Vec<u8>,
    messages: usize,
    last: Last,
}

/// What the encoded history ends on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Last {
    Nothing,
    System,
    User,
    Reply,
    PausedReply,
    Results,
}

impl BodyCache {
    /// The whole body of a request for `conversation`, which must be the one that owns `self`.
    pub fn body(&self, conversation: &Conversation, target: &Arc<Target>) -> Vec<Bytes> {
        let mut cache = self.lock();
        let current = cache.take().filter(|old| old.target.as_ptr() == Arc::as_ptr(target));
        let mut encoded = current.unwrap_or_else(|| Box::new(Encoded::new(conversation, target)));
        for message in conversation.messages().iter().skip(encoded.messages) {
            let (message, sequel) = adapt::message(target, message);
            [message].into_iter().chain(sequel).for_each(|one| encoded.push(target, one));
            encoded.messages += 1;
        }
        let body = encoded.clone().close(target, conversation.messages());
        *cache = Some(encoded);
        body
    }

    fn lock(&self) -> MutexGuard<'_, Option<Box<Encoded>>> {
        // The cache is taken out while it changes, so a panic leaves it empty, not wrong.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Encoded {
    fn new(conversation: &Conversation, target: &Arc<Target>) -> Self {
        let tools = Some(conversation.tools()).filter(|tools| !tools.is_empty());
        let cache_key =
            conversation.cache_key().filter(|_| target.facts.prompt_cache == Some(true));
        let prefix = Prefix {
            system: Some(conversation.system()).filter(|system| !system.trim().is_empty()),
            tools: tools.map(|tools| tools.iter().map(adapt::tool).collect()),
            cache_key: cache_key.map(adapt::cache_key),
        };
        let mut head = without_nulls((target.wire.head)(target, prefix));
        // The history goes last, so that it can be left open. The head may have begun it.
        let field = target.wire.history_field;
        let begun = head.as_object_mut().and_then(|fields| fields.shift_remove(field));
        head[field] = begun.unwrap_or_else(|| Value::Array(Vec::new()));

        let mut open = Vec::new();
        write(&mut open, &head);
        open.truncate(open.len() - "]}".len());
        let last = if open.ends_with(b"[") { Last::Nothing } else { Last::System };
        Self { target: Arc::downgrade(target), sealed: Vec::new(), open, messages: 0, last }
    }

    fn push(&mut self, target: &Target, message: Message) {
        let next = match &message {
            Message::User(_) => Last::User,
            Message::Results(_) => Last::Results,
            Message::Assistant { blocks, .. } => {
                let ran_server_tools = blocks.iter().any(|block| matches!(block, Block::Opaque(_)));
                if ran_server_tools && target.wire.resumes {
                    Last::PausedReply
                } else {
                    Last::Reply
                }
            }
        };
        let entries = (target.wire.entries)(target, message);
        if entries.is_empty() {
            return;
        }
        if matches!(next, Last::Reply | Last::PausedReply) {
            self.prompt(target);
        } else if (self.last, next) == (Last::Results, Last::User)
            && target.facts.reply_after_results == Some(true)
        {
            let blocks = vec![Block::text("I have the results.")];
            self.push(target, Message::Assistant { model: String::new(), blocks });
        }
        for entry in entries {
            if mem::replace(&mut self.last, next) != Last::Nothing {
                self.open.push(b',');
            }
            write(&mut self.open, &without_nulls(entry));
        }
        if self.open.len() >= CHUNK {
            self.sealed.push(mem::take(&mut self.open).into_boxed_slice().into());
        }
    }

    /// Gives the next reply something to answer, if it has nothing.
    fn prompt(&mut self, target: &Target) {
        if matches!(self.last, Last::Nothing | Last::System | Last::Reply) {
            self.push(target, Message::User(vec!["Continue.".into()]));
        }
    }

    fn close(mut self, target: &Target, messages: &[Message]) -> Vec<Bytes> {
        self.prompt(target);
        self.open.push(b']');
        if let Some(tail) = target.wire.tail
            && let Value::Object(fields) = without_nulls(tail(target, messages))
        {
            for (name, value) in fields {
                self.open.extend_from_slice(format!(",\"{name}\":{value}").as_bytes());
            }
        }
        self.open.push(b'}');
        self.sealed.push(self.open.into());
        self.sealed
    }
}

fn write(out: &mut Vec<u8>, value: &Value) {
    // A `Value` always serialises, and a `Vec` takes every write.
    drop(serde_json::to_writer(out, value));
}

impl Clone for BodyCache {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.lock().clone()))
    }
}

impl fmt::Debug for BodyCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
