//! What a conversation is made of. These types are stored, so their serialised form is stable.

use std::ops::AddAssign;

use base64::Engine;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::json::parse_json;

/// A piece of a user's message or of a tool's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// Text.
    Text(String),
    /// An image.
    Image(Image),
}

impl From<&str> for Part {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Part {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<Image> for Part {
    fn from(image: Image) -> Self {
        Self::Image(image)
    }
}

/// An image, held inline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    /// The file, in base64.
    pub data: String,
}

impl Image {
    /// Encodes an image file.
    pub fn new(media_type: impl Into<String>, file: &[u8]) -> Self {
        let data = base64::engine::general_purpose::STANDARD.encode(file);
        Self { media_type: media_type.into(), data }
    }

    /// The media type of a PNG, JPEG, GIF or WebP file, going by its first 12 bytes.
    pub fn media_type_of(file: &[u8]) -> Option<&'static str> {
        match file {
            [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Some("image/png"),
            [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
            _ => None,
        }
    }
}

/// A provider's own item or signature, kept verbatim so that it can be sent back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Native(Box<Value>);

impl Native {
    /// Keeps `json`.
    pub fn new(json: impl Into<Value>) -> Self {
        Self(Box::new(json.into()))
    }

    /// What was kept.
    pub fn json(&self) -> &Value {
        &self.0
    }
}

/// A piece of a model's reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    /// Part of the answer.
    Text {
        /// The text.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        text: String,
        /// What the provider wants back with it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        native: Option<Native>,
    },
    /// The model's reasoning.
    Reasoning {
        /// The readable part, which may be a summary, or empty.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        text: String,
        /// Its signature or encrypted form. Reasoning without one is never sent back.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        native: Option<Native>,
    },
    /// A call for the client to answer.
    Call(ToolCall),
    /// Something that only the provider understands, such as a tool that it ran itself.
    Opaque(Native),
}

impl Block {
    /// Plain answer text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), native: None }
    }

    /// The call, if this is one.
    pub fn as_call(&self) -> Option<&ToolCall> {
        match self {
            Self::Call(call) => Some(call),
            _ => None,
        }
    }

    pub(crate) fn native(&self) -> Option<&Native> {
        match self {
            Self::Text { native, .. } | Self::Reasoning { native, .. } => native.as_ref(),
            Self::Call(call) => call.native.as_ref(),
            Self::Opaque(native) => Some(native),
        }
    }

    /// The part of this block that any model accepts after any prefix.
    pub(crate) fn portable(self) -> Option<Self> {
        match self {
            Self::Text { text, .. } if !text.is_empty() => Some(Self::text(text)),
            Self::Call(call) => Some(Self::Call(ToolCall { native: None, ..call })),
            _ => None,
        }
    }
}

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Never empty. It may be rewritten, as long as the result's `call_id` agrees.
    pub id: String,
    /// The tool that the model named, which need not exist.
    pub name: String,
    /// Its arguments.
    pub arguments: Arguments,
    /// What the provider wants back with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<Native>,
}

/// A call's arguments. Only a call with [`Arguments::Json`] may run; every call needs a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arguments {
    /// A JSON object.
    Json(Value),
    /// The model wrote something other than a JSON object.
    Malformed(String),
    /// The reply ended before the arguments did.
    CutOff(String),
}

impl Arguments {
    /// Reads arguments that the model finished writing. Nothing, or `null`, means `{}`.
    pub fn parse(raw: String) -> Self {
        match parse_json(&raw) {
            Ok(object @ Value::Object(_)) => Self::Json(object),
            Ok(Value::Null) => Self::Json(Map::new().into()),
            Err(_) if raw.trim().is_empty() => Self::Json(Map::new().into()),
            _ => Self::Malformed(raw),
        }
    }

    /// Reads arguments from a reply that ended early: only a closed object is known to be whole.
    pub(crate) fn parse_cut(raw: String) -> Self {
        match parse_json(&raw) {
            Ok(object @ Value::Object(_)) => Self::Json(object),
            _ => Self::CutOff(raw),
        }
    }
}

/// The answer to one call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    /// The call's id.
    pub call_id: String,
    /// The call's name.
    pub name: String,
    /// What the tool returned.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub content: Vec<Part>,
    /// Whether the call failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_error: bool,
}

/// One entry of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// What a user, or the program, says to the model.
    User(Vec<Part>),
    /// A model's reply.
    Assistant {
        /// The [`Model::id`](crate::Model::id) that wrote it. Only that model gets its natives.
        model: String,
        /// The reply.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        blocks: Vec<Block>,
    },
    /// The results of all the calls of the reply before, in call order.
    Results(Vec<ToolResult>),
}

impl Message {
    /// This message, fit to follow a prefix other than the one that it was written after.
    ///
    /// Providers bind reasoning to the system prompt, tools and messages before it, and bind
    /// other items to that reasoning. So only plain text and calls remain.
    #[must_use]
    pub fn without_bound_reasoning(self) -> Self {
        match self {
            Self::Assistant { model, blocks } => {
                let blocks = blocks.into_iter().filter_map(Block::portable).collect();
                Self::Assistant { model, blocks }
            }
            other => other,
        }
    }
}

/// A tool, as the model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    /// Its name. One that providers would refuse is respelled on the way out, and back again.
    pub name: String,
    /// What it does, and when to use it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

/// The tokens that a request used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// All input, cache reads and writes included.
    #[serde(skip_serializing_if = "is_default")]
    pub input_tokens: u64,
    /// Input read from the provider's cache.
    #[serde(skip_serializing_if = "is_default")]
    pub cached_tokens: u64,
    /// Input written to the provider's cache.
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write_tokens: u64,
    /// All output, reasoning included.
    #[serde(skip_serializing_if = "is_default")]
    pub output_tokens: u64,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(more.cached_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(more.cache_write_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
    }
}

/// Why a reply ended. Whether it made calls is seen in its blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// The model finished.
    Done,
    /// It reached the output limit, or the end of its context window.
    Length,
    /// The provider's content filter ended it.
    Filtered,
    /// The provider paused it: record the reply and ask again, adding nothing.
    Continue,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
