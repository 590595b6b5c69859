//! What the decoders share.

use std::borrow::Cow;
use std::ops::Deref;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{DONE, refusal};
use crate::json::parse_json;
use crate::{Arguments, Draft, Error, ErrorKind, Native, Stop, ToolCall};

/// A string that borrows from its event unless it holds escapes. A bare `Cow` in an `Option`
/// would always be copied.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct Str<'a>(#[serde(borrow)] Cow<'a, str>);

impl Deref for Str<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// An event of a format that names each one's type. Its fields stay raw, since an event of an
/// unknown type may give them any shape.
#[derive(Default, Deserialize)]
pub struct Event<'a> {
    #[serde(borrow, default, rename = "type")]
    pub kind: Str<'a>,
    pub delta: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
    // Anthropic's.
    pub index: Option<&'a RawValue>,
    pub content_block: Option<&'a RawValue>,
    pub message: Option<&'a RawValue>,
    pub usage: Option<&'a RawValue>,
    // Responses'.
    pub item: Option<&'a RawValue>,
    pub response: Option<&'a RawValue>,
}

impl<'a> Event<'a> {
    /// Fails if the event reports an error. A gateway's `[DONE]` is an event of no type.
    pub fn read(data: &'a str) -> Result<Self, Error> {
        let event = if data == DONE { Self::default() } else { parse(data)? };
        match &*event.kind {
            "error" => Err(refusal::in_stream(data)),
            "" if is_error(event.error) => Err(refusal::in_stream(data)),
            _ => Ok(event),
        }
    }
}

/// The string, unless it is missing or empty.
pub fn filled<'a>(text: &'a Option<Str<'_>>) -> Option<&'a str> {
    text.as_deref().filter(|text| !text.is_empty())
}

pub fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Error> {
    parse_json(json).map_err(|error| broken(format!("an unreadable event ({error})")))
}

/// Parses a field that was left raw, because its shape depends on the event's type.
pub fn parse_field<'a, T: Deserialize<'a>>(field: Option<&'a RawValue>) -> Result<T, Error> {
    parse(field.map_or("null", RawValue::get))
}

/// Parses a raw field that holds a piece of text, or nothing.
pub fn piece(field: Option<&RawValue>) -> Result<Str<'_>, Error> {
    parse_field::<Option<Str<'_>>>(field).map(Option::unwrap_or_default)
}

/// The stream held `what`, so the reply is lost. Another attempt may do better.
pub fn broken(what: impl AsRef<str>) -> Error {
    Error::new(ErrorKind::Transient, format!("the reply held {}", what.as_ref()))
}

/// Whether a chunk's `error` field reports one. Some servers send an empty one with every chunk.
pub fn is_error(field: Option<&RawValue>) -> bool {
    field.is_some_and(|error| !matches!(error.get(), "\"\"" | "{}" | "false"))
}

/// Counts are running totals, so a reported one replaces the one before.
pub fn update(count: &mut u64, reported: Option<u64>) {
    *count = reported.unwrap_or(*count);
}

/// A call that is held back until it is known whether the model finished it.
#[derive(Default)]
pub struct PendingCall {
    pub id: String,
    pub name: String,
    pub arguments: String,
    pub native: Option<Native>,
}

impl PendingCall {
    /// Adds it to the draft. `stop` is what followed its arguments.
    pub fn settle(self, stop: Stop, draft: &mut Draft<'_>) -> Result<(), Error> {
        let Self { id, name, arguments, native } = self;
        let arguments = match stop {
            Stop::Done | Stop::Continue => Arguments::parse(arguments),
            Stop::Length | Stop::Filtered => Arguments::parse_cut(arguments),
        };
        draft.call(ToolCall { id, name, arguments, native })
    }
}

/// Arguments as text, whether they came as the text of an object or as the object.
pub fn arguments_text(arguments: &Value) -> String {
    match arguments {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        object => object.to_string(),
    }
}
