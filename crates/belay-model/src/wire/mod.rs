//! The wire formats. Each is a [`Wire`]: a few facts, an encoder and a decoder, with no I/O.
//!
//! What is not format is shared: [`adapt`] fits a history to what any provider accepts, [`body`]
//! assembles requests, [`event`] helps decoders, and [`refusal`] reads errors.

mod adapt;
pub mod anthropic;
mod body;
pub mod chat;
mod event;
pub mod gemini;
mod json;
pub mod refusal;
pub mod responses;

use serde_json::Value;

pub use self::adapt::restore_names;
pub use self::body::BodyCache;
use crate::{Arguments, Draft, Effort, Error, Facts, Image, Message, Part, Stop, ToolSpec};

/// One wire format.
pub struct Wire {
    /// The path below the base URL, in which `{model}` stands for the model.
    pub path: &'static str,
    pub query: Option<(&'static str, &'static str)>,
    /// The header that holds the key, and what comes before the key in it.
    pub key_header: (&'static str, &'static str),
    pub version_header: Option<(&'static str, &'static str)>,
    /// The request's field that holds the history.
    pub history_field: &'static str,
    pub max_call_id: usize,
    pub takes_image: fn(&Image) -> bool,
    /// If not, a result's images follow it in a user's message.
    pub images_in_results: bool,
    /// Whether a request may end on a reply that the provider paused.
    pub resumes: bool,
    /// The request's fields that stay the same as the history grows. Nulls are left out.
    pub head: fn(&Target, Prefix<'_>) -> Value,
    /// Those that depend on the history, if any do.
    pub tail: Option<fn(&Target, &[Message]) -> Value>,
    /// The history's entries for one adapted message. There may be none.
    pub entries: fn(&Target, Message) -> Vec<Value>,
    pub decoder: fn() -> Box<dyn Decoder>,
}

/// The model that a request is for, and its settings.
pub struct Target {
    pub wire: &'static Wire,
    /// `PROVIDER/MODEL`.
    pub id: String,
    /// The name that the provider knows.
    pub model: String,
    pub effort: Option<Effort>,
    pub max_output_tokens: Option<u64>,
    pub facts: Facts,
}

/// What comes before the history. What is empty or switched off is `None`.
pub struct Prefix<'a> {
    pub system: Option<&'a str>,
    pub tools: Option<Vec<ToolSpec>>,
    pub cache_key: Option<String>,
}

/// Turns the events of one reply into a draft.
pub trait Decoder: Send {
    /// Takes one event's data, which is JSON or `[DONE]`.
    fn event(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<Flow, Error>;

    /// Completes the draft. Called once, and only if the latest flow was not [`Flow::Open`].
    fn finish(&mut self, draft: &mut Draft<'_>) -> Result<Stop, Error>;
}

/// Where a stream stands after an event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    /// More must come.
    Open,
    /// The reply is whole if the stream ends here, but more may come.
    MayEnd,
    /// That was the last event.
    Ended,
}

/// The last event of OpenAI's streams.
pub const DONE: &str = "[DONE]";

/// The object `fields`, less those that are null. A nested null is data, and stays.
fn without_nulls(mut fields: Value) -> Value {
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    fields
}

/// A call's arguments as they are replayed. Servers refuse broken ones, so those become `{}`.
fn replayed(arguments: Arguments) -> Value {
    match arguments {
        Arguments::Json(object @ Value::Object(_)) => object,
        _ => Value::Object(serde_json::Map::new()),
    }
}

fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.data)
}

fn is_common_image(image: &Image) -> bool {
    matches!(&*image.media_type, "image/png" | "image/jpeg" | "image/gif" | "image/webp")
}

/// The text among `parts`, as one string.
fn joined_text(parts: Vec<Part>) -> String {
    let texts = parts.into_iter().filter_map(|part| match part {
        Part::Text(text) => Some(text),
        Part::Image(_) => None,
    });
    texts.reduce(|joined, text| joined + "\n\n" + &text).unwrap_or_default()
}

/// One string if `parts` are all text, since every compatible server takes that; else a list.
fn text_or_list(parts: Vec<Part>, encode: fn(Part) -> Value) -> Value {
    if parts.iter().all(|part| matches!(part, Part::Text(_))) {
        joined_text(parts).into()
    } else {
        parts.into_iter().map(encode).collect()
    }
}
