//! Fits messages and tools to what a provider accepts, whichever model wrote them.
//!
//! Each change depends on that one message alone, so a growing history keeps its prefix.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::Target;
use super::json::elements;
use crate::{Block, Draft, Message, Part, ToolResult, ToolSpec};

const MAX_NAME: usize = 64;
const HASH_LEN: usize = 9;

/// `message` as `target` can take it, and the user's message that must follow it, if one must.
pub fn message(target: &Target, message: &Message) -> (Message, Option<Message>) {
    match message.clone() {
        Message::User(content) => (Message::User(parts(target, content, "(empty message)")), None),
        Message::Assistant { model, mut blocks } => {
            if model != target.id {
                blocks = blocks.into_iter().filter_map(Block::portable).collect();
            }
            for block in &mut blocks {
                if let Block::Call(call) = block {
                    call.id = call_id(target, &call.id);
                    call.name = name(&call.name).into_owned();
                }
            }
            (Message::Assistant { model, blocks }, None)
        }
        Message::Results(results) => {
            let mut moved = Vec::new();
            let results = results.into_iter().map(|one| result(target, one, &mut moved)).collect();
            (Message::Results(results), (!moved.is_empty()).then_some(Message::User(moved)))
        }
    }
}

fn result(target: &Target, result: ToolResult, moved: &mut Vec<Part>) -> ToolResult {
    let call_id = call_id(target, &result.call_id);
    let mut content = parts(target, result.content, "(no output)");
    for part in &mut content {
        if matches!(part, Part::Image(_)) && !target.wire.images_in_results {
            moved.push(format!("An image from the tool call {call_id}:").into());
            moved.push(std::mem::replace(part, "(an image, which follows the results)".into()));
        }
    }
    ToolResult { call_id, name: name(&result.name).into_owned(), content, ..result }
}

/// Parts that are neither blank nor refused, and at least one.
fn parts(target: &Target, mut parts: Vec<Part>, if_empty: &str) -> Vec<Part> {
    parts.retain(|part| !matches!(part, Part::Text(text) if text.trim().is_empty()));
    for part in &mut parts {
        if let Part::Image(image) = part
            && (target.facts.images == Some(false) || !(target.wire.takes_image)(image))
        {
            *part = format!("(an {} image that this model cannot take)", image.media_type).into();
        }
    }
    if parts.is_empty() {
        parts.push(if_empty.into());
    }
    parts
}

/// `tool`, with a name and a schema that every provider accepts.
pub fn tool(tool: &ToolSpec) -> ToolSpec {
    let mut schema = tool.parameters.as_object().cloned().unwrap_or_default();
    schema.shift_remove("$schema");
    schema.insert("type".into(), "object".into());

    // No provider takes alternatives at the root, so the model is offered all their properties.
    let mut offered = Map::new();
    for keyword in ["allOf", "anyOf", "oneOf"] {
        let variants = schema.shift_remove(keyword).unwrap_or_default();
        let properties = elements(&variants).filter_map(|one| one["properties"].as_object());
        for (name, property) in properties.flatten() {
            let seen = offered.entry(name).or_insert_with(|| property.clone());
            if seen != property {
                *seen = serde_json::json!({"anyOf": [seen.take(), property]});
            }
        }
    }
    offered
        .extend(schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default());
    schema.insert("properties".into(), offered.into());

    let (name, description) = (name(&tool.name).into_owned(), tool.description.clone());
    ToolSpec { name, description, parameters: schema.into() }
}

/// Gives the calls in `draft` the names that their tools have in `tools`.
pub fn restore_names(draft: &mut Draft<'_>, tools: &[ToolSpec]) {
    for call in draft.calls_mut() {
        if let Some(tool) = tools.iter().find(|tool| name(&tool.name) == call.name) {
            call.name.clone_from(&tool.name);
        }
    }
}

/// A tool's name, respelled if any provider would refuse it. The hash keeps such names apart.
fn name(name: &str) -> Cow<'_, str> {
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well && is_plain(name, MAX_NAME) {
        return name.into();
    }
    let readable = name.chars().map(|c| if is_plain_char(c) { c } else { '_' });
    let readable: String = readable.take(MAX_NAME - HASH_LEN - 2).collect();
    format!("{}{readable}_{}", if starts_well { "" } else { "_" }, hash(name)).into()
}

fn call_id(target: &Target, id: &str) -> String {
    let fits = if target.facts.short_call_ids == Some(true) {
        id.len() == HASH_LEN && id.chars().all(|c| c.is_ascii_alphanumeric())
    } else {
        is_plain(id, target.wire.max_call_id)
    };
    if fits { id.to_owned() } else { hash(id) }
}

/// A prompt cache key within OpenAI's limit.
pub fn cache_key(key: &str) -> String {
    if key.len() <= 64 { key.to_owned() } else { hash(key) }
}

fn is_plain(word: &str, max_len: usize) -> bool {
    (1..=max_len).contains(&word.len()) && word.chars().all(is_plain_char)
}

fn is_plain_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

/// FNV-1a in base 36. The standard hasher may change between releases, and this must not.
fn hash(word: &str) -> String {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    let hash = word.bytes().fold(0xcbf2_9ce4_8422_2325, step);
    let digits = std::iter::successors(Some(hash), |rest| Some(rest / 36)).take(HASH_LEN);
    digits.filter_map(|rest| char::from_digit((rest % 36) as u32, 36)).collect()
}
