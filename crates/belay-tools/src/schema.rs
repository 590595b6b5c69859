//! Short schemas for the tools' arguments.

use serde_json::{Map, Value, json};

/// The schema of arguments with these names and types; `name?` is optional. Every request carries
/// it, and it is half as long as a derived one.
pub(crate) fn schema(arguments: &[(&str, &str)]) -> Value {
    let property =
        |(name, kind): &(&str, &str)| (name.trim_end_matches('?').into(), json!({"type": kind}));
    let properties: Map<_, _> = arguments.iter().map(property).collect();
    let required: Vec<_> =
        arguments.iter().map(|it| it.0).filter(|name| !name.ends_with('?')).collect();
    json!({"type": "object", "properties": properties, "required": required})
}
