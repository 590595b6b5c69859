//! A server's tools, in a form that every provider accepts.

use std::collections::HashSet;

use belay::Excerpt;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use twox_hash::XxHash3_64;

const MAX_NAME: usize = 64;
const MAX_PREFIX: usize = 24;
const MAX_DESCRIPTION: usize = 4 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct Offer {
    /// What the model calls it.
    pub name: String,
    /// What the server calls it.
    pub tool: String,
    pub description: String,
    pub schema: Value,
    pub read_only: bool,
}

/// What each server's tools start with, in order. Each ends in the only `__` that it has, so
/// none is the start of another.
pub fn prefixes<'a>(servers: impl Iterator<Item = &'a str> + Clone) -> Vec<String> {
    let plain = |server: &str| {
        let name = legal(server);
        let name = Vec::from_iter(name.split('_').filter(|part| !part.is_empty())).join("_");
        match name.starts_with(|c: char| c.is_ascii_alphabetic()) {
            true => name,
            false => format!("mcp{name}"),
        }
    };
    distinct(servers, plain, MAX_PREFIX).into_iter().map(|name| name + "__").collect()
}

pub fn offers(prefix: &str, mut tools: Vec<rmcp::model::Tool>) -> Vec<Offer> {
    // An order that changed from start to start would cost the provider's cache.
    tools.sort_by(|a, b| a.name.cmp(&b.name));
    tools.dedup_by(|a, b| a.name == b.name);
    let names = distinct(tools.iter().map(|tool| &*tool.name), legal, MAX_NAME - prefix.len());
    let offer = |(tool, name): (rmcp::model::Tool, String)| Offer {
        name: format!("{prefix}{name}"),
        description: Excerpt::of(tool.description.as_ref().unwrap_or(&tool.name), MAX_DESCRIPTION),
        schema: schema(&tool.input_schema),
        read_only: tool.annotations.and_then(|hints| hints.read_only_hint) == Some(true),
        tool: tool.name.into(),
    };
    tools.into_iter().zip(names).map(offer).collect()
}

fn legal(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// The `plain` form of each name, with a hash of the name if that is too long or is another's.
fn distinct<'a>(
    names: impl Iterator<Item = &'a str> + Clone,
    plain: impl Fn(&str) -> String,
    longest: usize,
) -> Vec<String> {
    let mut taken: HashSet<String> = names.clone().map(str::to_owned).collect();
    let pick = |name: &str| {
        let plain = plain(name);
        if plain.len() <= longest && (plain == name || taken.insert(plain.clone())) {
            return plain;
        }
        let hash = XxHash3_64::oneshot(name.as_bytes()) as u32;
        format!("{}-{hash:08x}", &plain[..plain.len().min(longest - 9)])
    };
    names.map(pick).collect()
}

/// Providers want a plain object at the top. What is loosened here, the server still checks.
fn schema(given: &Map<String, Value>) -> Value {
    let mut schema = given.clone();
    schema.shift_remove("$schema");
    let mut properties =
        given.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    for combinator in ["allOf", "anyOf", "oneOf"] {
        let Some(Value::Array(branches)) = schema.shift_remove(combinator) else { continue };
        for (name, property) in
            branches.iter().filter_map(|b| b["properties"].as_object()).flatten()
        {
            match properties.get_mut(name) {
                Some(known) if known != property => *known = json!({"anyOf": [known, property]}),
                _ => drop(properties.insert(name.clone(), property.clone())),
            }
        }
    }
    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), properties.into());
    let mut schema = schema.into();
    give_arrays_items(&mut schema);
    schema
}

fn give_arrays_items(schema: &mut Value) {
    match schema {
        Value::Object(schema) => {
            if schema.get("type").is_some_and(|kind| kind == "array") {
                schema.entry("items").or_insert(json!({}));
            }
            schema.values_mut().for_each(give_arrays_items);
        }
        Value::Array(schemas) => schemas.iter_mut().for_each(give_arrays_items),
        _ => {}
    }
}
