//! Reads JSON whose shape is not to be relied on.

use serde_json::Value;

/// The string in `object[field]`, or an empty one.
pub fn text_in<'a>(object: &'a Value, field: &str) -> &'a str {
    object[field].as_str().unwrap_or_default()
}

/// The elements of `list`, if it is one.
pub fn elements(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
