//! Small things that several modules need.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::Value;

/// No caller's code runs under this crate's locks, so a poisoned one still holds whole state.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The start of `text`, with an ellipsis if there was more.
pub(crate) fn clip(text: &str, bytes: usize) -> String {
    let start = &text[..text.floor_char_boundary(bytes)];
    if start.len() < text.len() { format!("{start}…") } else { start.to_owned() }
}

/// Well below the 128 levels that JSON parsers often take, so that clients can read what wraps it.
pub(crate) const MAX_NESTING: usize = 64;

pub(crate) fn nests_deeper(json: &Value, levels: usize) -> bool {
    match json {
        Value::Array(_) | Value::Object(_) if levels == 0 => true,
        Value::Array(items) => items.iter().any(|item| nests_deeper(item, levels - 1)),
        Value::Object(fields) => fields.values().any(|field| nests_deeper(field, levels - 1)),
        _ => false,
    }
}

/// For this crate's own types, whose keys are all strings, so that it cannot fail.
pub(crate) fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// For comparing within one process.
pub(crate) fn fingerprint(value: &impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
