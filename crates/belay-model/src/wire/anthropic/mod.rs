//! Anthropic's Messages API.

mod decode;

use serde_json::{Value, json};

use super::json::text_in;
use super::{Prefix, Target, Wire, is_common_image, replayed, text_or_list, without_nulls};
use crate::{Block, Effort, Message, Part, ToolResult, ToolSpec};

const MAX_IMAGE_BASE64: usize = 5 << 20;

pub static WIRE: Wire = Wire {
    path: "messages",
    query: None,
    key_header: ("x-api-key", ""),
    version_header: Some(("anthropic-version", "2023-06-01")),
    history_field: "messages",
    max_call_id: 64,
    takes_image: |image| is_common_image(image) && image.data.len() <= MAX_IMAGE_BASE64,
    images_in_results: true,
    resumes: true,
    head,
    tail: Some(thinking),
    entries,
    decoder: || Box::<decode::Anthropic>::default(),
};

fn head(target: &Target, prefix: Prefix<'_>) -> Value {
    // The top-level mark follows the end of the history, which leaves the messages untouched. The
    // one on the system prompt serves other conversations, and this one after a compaction.
    let cache = (target.facts.prompt_cache == Some(true)).then(|| json!({"type": "ephemeral"}));
    let system =
        |text| without_nulls(json!({"type": "text", "text": text, "cache_control": cache}));
    json!({
        "model": target.model,
        "stream": true,
        "max_tokens": max_tokens(target),
        "cache_control": cache,
        "tools": prefix.tools.map(|tools| Value::from_iter(tools.into_iter().map(tool))),
        "system": prefix.system.map(|text| [system(text)]),
    })
}

/// The API demands a limit.
fn max_tokens(target: &Target) -> u64 {
    let default = if target.effort > Some(Effort::High) { 64_000 } else { 32_000 };
    target.max_output_tokens.unwrap_or(default)
}

fn thinking(target: &Target, messages: &[Message]) -> Value {
    match target.effort {
        None => Value::Null,
        Some(Effort::None) => json!({"thinking": {"type": "disabled"}}),
        Some(effort) if target.facts.thinking_budget == Some(true) => {
            let budget = effort.budget().min(max_tokens(target) / 2);
            let allowed =
                budget >= Effort::Minimal.budget() && !turn_began_unthinking(target, messages);
            json!({"thinking": allowed.then(|| json!({"type": "enabled", "budget_tokens": budget}))})
        }
        Some(effort) => json!({
            "thinking": {"type": "adaptive", "display": "summarized"},
            "output_config": {"effort": effort.max(Effort::Low)},
        }),
    }
}

/// Whether a run of calls is under way that did not begin with thinking, as after a compaction or
/// a change of model. The API refuses a budget until that run is over.
fn turn_began_unthinking(target: &Target, messages: &[Message]) -> bool {
    let replies = messages.iter().rev().filter_map(|message| match message {
        Message::Assistant { model, blocks } if !blocks.is_empty() => Some((model, blocks)),
        _ => None,
    });
    let run =
        replies.take_while(|(_, blocks)| blocks.iter().any(|block| block.as_call().is_some()));
    run.last().is_some_and(|(model, blocks)| {
        *model != target.id || !matches!(blocks[..], [Block::Reasoning { native: Some(_), .. }, ..])
    })
}

fn tool(spec: ToolSpec) -> Value {
    json!({"name": spec.name, "description": spec.description, "input_schema": spec.parameters})
}

fn entries(_: &Target, message: Message) -> Vec<Value> {
    let (role, content) = match message {
        Message::User(parts) => ("user", parts.into_iter().map(part).collect()),
        Message::Assistant { blocks, .. } => ("assistant", reply(blocks)),
        Message::Results(results) => ("user", results.into_iter().map(result).collect()),
    };
    Vec::from_iter((!content.is_empty()).then(|| json!({"role": role, "content": content})))
}

fn part(part: Part) -> Value {
    match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Image(image) => json!({
            "type": "image",
            "source": {"type": "base64", "media_type": image.media_type, "data": image.data},
        }),
    }
}

fn reply(blocks: Vec<Block>) -> Vec<Value> {
    let mut content: Vec<Value> = blocks.into_iter().filter_map(block).collect();
    // A message may not end on thinking, and thinking may not go missing from mid-history.
    if content.last().is_some_and(|last| text_in(last, "type").ends_with("thinking")) {
        content.push(part("(no answer)".into()));
    }
    content
}

fn block(block: Block) -> Option<Value> {
    match block {
        Block::Text { text, .. } => (!text.trim().is_empty()).then(|| part(text.into())),
        Block::Reasoning { text, native } => Some(match native?.json() {
            Value::String(signature) => {
                json!({"type": "thinking", "thinking": text, "signature": signature})
            }
            redacted => redacted.clone(),
        }),
        Block::Call(call) => Some(json!({
            "type": "tool_use",
            "id": call.id,
            "name": call.name,
            "input": replayed(call.arguments),
        })),
        Block::Opaque(native) => Some(native.json().clone()),
    }
}

fn result(result: ToolResult) -> Value {
    without_nulls(json!({
        "type": "tool_result",
        "tool_use_id": result.call_id,
        "content": text_or_list(result.content, part),
        "is_error": result.is_error.then_some(true),
    }))
}
