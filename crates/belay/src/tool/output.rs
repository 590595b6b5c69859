//! What a tool gives the model.

use std::collections::VecDeque;
use std::fmt;

use belay_model::Part;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A tool's result, for when it is more than text or JSON.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Value")]
pub struct Output(pub Vec<Part>);

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self(vec![text.into()])
    }
}

impl From<&str> for Output {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Value> for Output {
    fn from(json: Value) -> Self {
        match json {
            Value::Null => "Done.".into(),
            Value::String(text) => text.into(),
            json => json.to_string().into(),
        }
    }
}

/// What a tool may return: an [`Output`], a string as it is, or anything else as JSON.
pub trait IntoOutput {
    /// Converts it.
    fn into_output(self) -> anyhow::Result<Output>;
}

impl IntoOutput for Output {
    fn into_output(self) -> anyhow::Result<Output> {
        Ok(self)
    }
}

impl<T: Serialize> IntoOutput for T {
    fn into_output(self) -> anyhow::Result<Output> {
        Ok(serde_json::to_value(self)?.into())
    }
}

/// The head and tail of output of any length, in flat memory. Displays as text.
#[derive(Clone, Debug)]
pub struct Excerpt {
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

impl Excerpt {
    /// One that keeps `bytes`, half from each end.
    pub fn new(bytes: usize) -> Self {
        Self { half: bytes / 2, head: Vec::new(), tail: VecDeque::new(), total: 0 }
    }

    /// `text`, cut in the middle to about `bytes`.
    pub fn of(text: &str, bytes: usize) -> String {
        let mut excerpt = Self::new(bytes);
        excerpt.push(text.as_bytes());
        excerpt.to_string()
    }

    /// Adds output.
    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, rest) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend(head);
        let rest = &rest[rest.len().saturating_sub(self.half)..];
        self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(self.half));
        self.tail.extend(rest);
    }

    /// How many bytes were added.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// How many of them are left out.
    pub fn omitted(&self) -> u64 {
        self.total - (self.head.len() + self.tail.len()) as u64
    }

    /// Head and tail, joined: all of it, if nothing is left out.
    pub fn bytes(&self) -> Vec<u8> {
        let (front, back) = self.tail.as_slices();
        [&self.head, front, back].concat()
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (bytes, omitted) = (self.bytes(), self.omitted());
        if omitted == 0 {
            return f.write_str(&String::from_utf8_lossy(&bytes));
        }
        let (head, tail) = bytes.split_at(self.head.len());
        let (head, tail) = (String::from_utf8_lossy(head), String::from_utf8_lossy(tail));
        // A cut may fall inside a character.
        let (head, tail) = (head.trim_end_matches('\u{fffd}'), tail.trim_start_matches('\u{fffd}'));
        write!(f, "{head}\n[… {omitted} bytes left out …]\n{tail}")
    }
}
