//! Everything that a request tells the model.

use crate::wire::BodyCache;
use crate::{Message, ToolSpec};

/// A system prompt, tools and messages.
///
/// It only grows at the end, which keeps providers' caches warm and signed reasoning valid. It
/// also remembers the bytes that it was last sent as, so a request encodes only what is new.
#[derive(Clone, Debug, Default)]
pub struct Conversation {
    system: String,
    tools: Vec<ToolSpec>,
    cache_key: Option<String>,
    messages: Vec<Message>,
    pub(crate) encoded: BodyCache,
}

impl Conversation {
    /// A conversation with no messages yet.
    pub fn new(system: String, tools: Vec<ToolSpec>) -> Self {
        Self { system, tools, ..Self::default() }
    }

    /// Names it for providers that route requests with one key to one prompt cache.
    #[must_use]
    pub fn with_cache_key(self, key: String) -> Self {
        Self { cache_key: Some(key), encoded: BodyCache::default(), ..self }
    }

    /// Adds a message.
    pub fn push(&mut self, message: Message) {
        self.messages.push(message);
    }

    /// Takes the last message back. What came before it stays as it was.
    pub fn pop(&mut self) -> Option<Message> {
        self.encoded = BodyCache::default();
        self.messages.pop()
    }

    /// The system prompt.
    pub fn system(&self) -> &str {
        &self.system
    }

    /// The tools on offer.
    pub fn tools(&self) -> &[ToolSpec] {
        &self.tools
    }

    /// The key given to [`Conversation::with_cache_key`].
    pub fn cache_key(&self) -> Option<&str> {
        self.cache_key.as_deref()
    }

    /// The messages, oldest first.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Gives up the messages.
    pub fn into_messages(self) -> Vec<Message> {
        self.messages
    }
}

impl Extend<Message> for Conversation {
    fn extend<I: IntoIterator<Item = Message>>(&mut self, messages: I) {
        self.messages.extend(messages);
    }
}
