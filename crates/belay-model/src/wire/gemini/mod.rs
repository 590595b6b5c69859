//! Google's Gemini API.

mod decode;

use serde_json::{Value, json};

use super::{Prefix, Target, Wire, is_common_image, joined_text, replayed, without_nulls};
use crate::{Block, Effort, Message, Part, ToolResult, ToolSpec};

/// Stands in for the signature that the first call of each reply must have.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

pub static WIRE: Wire = Wire {
    path: "models/{model}:streamGenerateContent",
    query: Some(("alt", "sse")),
    key_header: ("x-goog-api-key", ""),
    version_header: None,
    history_field: "contents",
    max_call_id: 64,
    takes_image: |image| is_common_image(image) && image.media_type != "image/gif",
    images_in_results: false,
    resumes: false,
    head,
    tail: None,
    entries,
    decoder: || Box::<decode::Gemini>::default(),
};

fn head(target: &Target, prefix: Prefix<'_>) -> Value {
    let declare = |tools: Vec<ToolSpec>| Value::from_iter(tools.into_iter().map(tool));
    json!({
        "generationConfig": without_nulls(json!({
            "maxOutputTokens": target.max_output_tokens,
            "thinkingConfig": target.effort.map(|effort| thinking(target, effort)),
        })),
        "tools": prefix.tools.map(|tools| json!([{"functionDeclarations": declare(tools)}])),
        "systemInstruction": prefix.system.map(|text| json!({"parts": [{"text": text}]})),
    })
}

fn thinking(target: &Target, effort: Effort) -> Value {
    let shown = effort != Effort::None;
    if target.facts.thinking_budget == Some(true) {
        return json!({"includeThoughts": shown, "thinkingBudget": effort.budget()});
    }
    let level = effort.clamp(Effort::Minimal, Effort::XHigh).to_string().to_uppercase();
    json!({"includeThoughts": shown, "thinkingLevel": level})
}

fn tool(spec: ToolSpec) -> Value {
    json!({"name": spec.name, "description": spec.description, "parametersJsonSchema": spec.parameters})
}

fn entries(_: &Target, message: Message) -> Vec<Value> {
    let (role, parts) = match message {
        Message::User(parts) => ("user", parts.into_iter().map(part).collect()),
        Message::Assistant { blocks, .. } => ("model", reply(blocks)),
        Message::Results(results) => ("user", results.into_iter().map(result).collect()),
    };
    Vec::from_iter((!parts.is_empty()).then(|| json!({"role": role, "parts": parts})))
}

fn part(part: Part) -> Value {
    match part {
        Part::Text(text) => json!({"text": text}),
        Part::Image(image) => {
            json!({"inlineData": {"mimeType": image.media_type, "data": image.data}})
        }
    }
}

fn reply(blocks: Vec<Block>) -> Vec<Value> {
    let says_something = blocks.iter().any(|block| match block {
        Block::Text { text, .. } => !text.trim().is_empty(),
        Block::Reasoning { .. } => false,
        Block::Call(_) | Block::Opaque(_) => true,
    });
    let mut stand_in = Some(NO_SIGNATURE);
    let encode = |block| match block {
        Block::Text { text, native } => Some(json!({"text": text, "thoughtSignature": native})),
        Block::Reasoning { text, native } => {
            Some(json!({"text": text, "thought": true, "thoughtSignature": native?}))
        }
        Block::Call(call) => {
            let stand_in = stand_in.take();
            Some(json!({
                "functionCall": {"id": call.id, "name": call.name, "args": replayed(call.arguments)},
                "thoughtSignature": call.native.map_or(stand_in.into(), |native| native.json().clone()),
            }))
        }
        Block::Opaque(native) => Some(native.json().clone()),
    };
    blocks.into_iter().filter(|_| says_something).filter_map(encode).map(without_nulls).collect()
}

fn result(result: ToolResult) -> Value {
    let field = if result.is_error { "error" } else { "output" };
    let response = json!({field: joined_text(result.content)});
    json!({"functionResponse": {"id": result.call_id, "name": result.name, "response": response}})
}
