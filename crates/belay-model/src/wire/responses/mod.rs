//! OpenAI's Responses API, used without state: each request carries the whole history.

mod decode;

use serde_json::{Value, json};

use super::{Prefix, Target, Wire, data_url, is_common_image, replayed, text_or_list};
use crate::{Block, Effort, Message, Part, ToolResult, ToolSpec};

pub static WIRE: Wire = Wire {
    path: "responses",
    query: None,
    key_header: ("authorization", "Bearer "),
    version_header: None,
    history_field: "input",
    max_call_id: 64,
    takes_image: is_common_image,
    images_in_results: true,
    resumes: false,
    head,
    tail: None,
    entries,
    decoder: || Box::<decode::Responses>::default(),
};

fn head(target: &Target, prefix: Prefix<'_>) -> Value {
    let reasoning = target.effort.map(|effort| match effort {
        Effort::None => json!({"effort": effort}),
        _ => json!({"effort": effort, "summary": "auto"}),
    });
    json!({
        "model": target.model,
        "stream": true,
        "store": false,
        "include": ["reasoning.encrypted_content"],
        "max_output_tokens": target.max_output_tokens,
        "reasoning": reasoning,
        "prompt_cache_key": prefix.cache_key,
        "tools": prefix.tools.map(|tools| Value::from_iter(tools.into_iter().map(tool))),
        "instructions": prefix.system,
    })
}

fn tool(spec: ToolSpec) -> Value {
    json!({
        "type": "function",
        "name": spec.name,
        "description": spec.description,
        "parameters": spec.parameters,
        "strict": false,
    })
}

fn entries(_: &Target, message: Message) -> Vec<Value> {
    match message {
        Message::User(parts) => {
            let content = Value::from_iter(parts.into_iter().map(part));
            vec![json!({"type": "message", "role": "user", "content": content})]
        }
        Message::Assistant { blocks, .. } => reply(blocks),
        Message::Results(results) => results.into_iter().map(result).collect(),
    }
}

fn part(part: Part) -> Value {
    match part {
        Part::Text(text) => json!({"type": "input_text", "text": text}),
        Part::Image(image) => {
            json!({"type": "input_image", "image_url": data_url(&image), "detail": "auto"})
        }
    }
}

/// Reasoning needs the item that followed it, and an item's id needs the reasoning before it. So
/// both are sent only as far as the reply is whole.
fn reply(blocks: Vec<Block>) -> Vec<Value> {
    let whole = blocks.iter().take_while(|block| block.native().is_some()).count();
    let last = blocks[..whole].iter().rposition(|block| !matches!(block, Block::Reasoning { .. }));
    let linked = last.map_or(0, |last| last + 1);
    blocks.into_iter().enumerate().filter_map(|(at, block)| item(block, at < linked)).collect()
}

fn item(block: Block, is_linked: bool) -> Option<Value> {
    let native = block.native().map(|native| native.json().clone()).unwrap_or_default();
    let id = native["id"].as_str().filter(|_| is_linked);
    match block {
        Block::Reasoning { .. } | Block::Opaque(_) => is_linked.then_some(native),
        Block::Text { text, .. } if id.is_some() => Some(json!({
            "type": "message",
            "role": "assistant",
            "id": id,
            "status": "completed",
            "phase": native["phase"],
            "content": [{"type": "output_text", "text": text, "annotations": []}],
        })),
        Block::Text { text, .. } => (!text.trim().is_empty()).then(|| {
            json!({"type": "message", "role": "assistant", "phase": native["phase"], "content": text})
        }),
        Block::Call(call) => Some(json!({
            "type": "function_call",
            "id": id.filter(|id| id.starts_with("fc")),
            "call_id": call.id,
            "name": call.name,
            "arguments": replayed(call.arguments).to_string(),
        })),
    }
}

fn result(result: ToolResult) -> Value {
    let output = text_or_list(result.content, part);
    json!({"type": "function_call_output", "call_id": result.call_id, "output": output})
}
