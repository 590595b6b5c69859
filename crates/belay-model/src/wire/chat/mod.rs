//! OpenAI's Chat Completions, and the many servers that speak it.

mod decode;

use serde_json::{Value, json};

use super::{
    Prefix, Target, Wire, data_url, is_common_image, joined_text, replayed, text_or_list,
    without_nulls,
};
use crate::{Block, Message, Native, Part, ToolCall, ToolResult, ToolSpec};

pub static WIRE: Wire = Wire {
    path: "chat/completions",
    query: None,
    key_header: ("authorization", "Bearer "),
    version_header: None,
    history_field: "messages",
    max_call_id: 40,
    takes_image: is_common_image,
    images_in_results: false,
    resumes: false,
    head,
    tail: None,
    entries,
    decoder: || Box::<decode::Chat>::default(),
};

fn head(target: &Target, prefix: Prefix<'_>) -> Value {
    let Target { model, facts, .. } = target;
    let limit = match facts.max_completion_tokens {
        Some(true) => "max_completion_tokens",
        _ => "max_tokens",
    };
    // Gateways pass this on to Claude, which caches nothing without it.
    let marks_cache = facts.prompt_cache == Some(true) && model.contains("claude");
    let system = prefix.system.map(|system| json!({"role": "system", "content": system}));
    json!({
        "model": model,
        "stream": true,
        "stream_options": facts.stream_usage.unwrap_or(true).then(|| json!({"include_usage": true})),
        limit: target.max_output_tokens,
        "reasoning_effort": target.effort,
        "cache_control": marks_cache.then(|| json!({"type": "ephemeral"})),
        "prompt_cache_key": prefix.cache_key.filter(|_| !marks_cache),
        "tools": prefix.tools.map(|tools| Value::from_iter(tools.into_iter().map(tool))),
        "messages": Value::from_iter(system),
    })
}

fn tool(spec: ToolSpec) -> Value {
    json!({"type": "function", "function": spec})
}

fn entries(target: &Target, message: Message) -> Vec<Value> {
    match message {
        Message::User(parts) => vec![json!({"role": "user", "content": text_or_list(parts, part)})],
        Message::Assistant { blocks, .. } => reply(target, blocks).into_iter().collect(),
        Message::Results(results) => results.into_iter().map(result).collect(),
    }
}

fn part(part: Part) -> Value {
    match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Image(image) => json!({"type": "image_url", "image_url": {"url": data_url(&image)}}),
    }
}

fn reply(target: &Target, blocks: Vec<Block>) -> Option<Value> {
    let mut reply = json!({"role": "assistant"});
    let (mut content, mut reasoning, mut calls) = (String::new(), String::new(), Vec::new());
    let mut reasoning_field = None;
    for block in blocks {
        match block {
            Block::Text { text, .. } => content += &text,
            Block::Call(one) => calls.push(call(one)),
            // A native is either the field that the text came in, or OpenRouter's details.
            Block::Reasoning { text, native: Some(native) } => match native.json() {
                Value::String(field) => {
                    reasoning += &text;
                    reasoning_field = Some(field.clone());
                }
                details => reply["reasoning_details"] = details.clone(),
            },
            Block::Reasoning { native: None, .. } | Block::Opaque(_) => {}
        }
    }
    let needs_field = target.facts.reasoning_content == Some(true) && !calls.is_empty();
    if let Some(field) = reasoning_field.as_deref().or(needs_field.then_some("reasoning_content")) {
        reply[field] = reasoning.into();
    }
    let (has_content, has_calls) = (!content.trim().is_empty(), !calls.is_empty());
    reply["content"] = has_content.then_some(content).into();
    reply["tool_calls"] = has_calls.then_some(calls).into();
    (has_content || has_calls).then_some(reply)
}

fn call(call: ToolCall) -> Value {
    without_nulls(json!({
        "id": call.id,
        "type": "function",
        "function": {"name": call.name, "arguments": replayed(call.arguments).to_string()},
        "extra_content": call.native.as_ref().map(Native::json),
    }))
}

fn result(result: ToolResult) -> Value {
    json!({"role": "tool", "tool_call_id": result.call_id, "content": joined_text(result.content)})
}
