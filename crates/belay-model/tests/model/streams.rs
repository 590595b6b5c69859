//! Streams in each wire format.

use serde_json::{Value, json};

pub fn sse(events: impl IntoIterator<Item = Value>) -> String {
    let frame = |event: Value| match (event.as_str(), event["type"].as_str()) {
        (Some(marker), _) => format!("data: {marker}\n\n"),
        (_, Some(kind)) => format!("event: {kind}\ndata: {event}\n\n"),
        _ => format!("data: {event}\r\n\r\n"),
    };
    events.into_iter().map(frame).collect()
}

pub fn start(index: u32, block: Value) -> Value {
    json!({"type": "content_block_start", "index": index, "content_block": block})
}

pub fn delta(index: u32, field: &str, piece: &str) -> Value {
    let kind = format!("{}_delta", field.replace("partial_", "input_"));
    json!({"type": "content_block_delta", "index": index, "delta": {"type": kind, field: piece}})
}

pub fn stop(index: u32) -> Value {
    json!({"type": "content_block_stop", "index": index})
}

pub fn item(stage: &str, item: Value) -> Value {
    json!({"type": format!("response.output_item.{stage}"), "item": item})
}

pub fn chunk(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}], "error": null})
}

pub fn fragment(
    index: Option<u32>,
    id: Option<&str>,
    name: Option<&str>,
    arguments: &str,
) -> Value {
    chunk(
        json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}),
    )
}

pub fn parts(parts: Value) -> Value {
    json!({"candidates": [{"content": {"role": "model", "parts": parts}}]})
}

/// What comes before a reply's first text. Anthropic and Gemini report 100 input tokens here.
pub fn opening(wire: &str) -> Vec<Value> {
    let usage = json!({"input_tokens": 30, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 10});
    match wire {
        "anthropic" => vec![
            json!({"type": "message_start", "message": {"content": [], "usage": usage}}),
            start(0, json!({"type": "text", "text": ""})),
        ],
        "openai" => vec![json!({"type": "response.created", "response": {}})],
        "gemini" => vec![json!({"usageMetadata": {"promptTokenCount": 100}})],
        _ => vec![chunk(json!({"role": "assistant", "content": ""}))],
    }
}

pub fn piece(wire: &str, text: &str) -> Value {
    match wire {
        "anthropic" => delta(0, "text", text),
        "openai" => json!({"type": "response.output_text.delta", "delta": text}),
        "gemini" => parts(json!([{"text": text}])),
        _ => chunk(json!({"content": text})),
    }
}

/// Ends a reply for `reason`, having used 100 input tokens, 60 of them cached, and 20 of output.
pub fn closing(wire: &str, reason: &str) -> Vec<Value> {
    let cache = json!({"cached_tokens": 60});
    match wire {
        "anthropic" => vec![
            json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 20}}),
            json!({"type": "message_stop"}),
        ],
        "openai" => {
            let usage =
                json!({"input_tokens": 100, "input_tokens_details": cache, "output_tokens": 20});
            let status = if reason == "completed" { reason } else { "incomplete" };
            let response =
                json!({"status": status, "incomplete_details": {"reason": reason}, "usage": usage});
            vec![json!({"type": format!("response.{status}"), "response": response})]
        }
        "gemini" => vec![json!({
            "candidates": [{"finishReason": reason}],
            "usageMetadata": {"promptTokenCount": 100, "cachedContentTokenCount": 60,
                "candidatesTokenCount": 5, "thoughtsTokenCount": 15},
        })],
        _ => vec![
            json!({"choices": [{"delta": {}, "finish_reason": reason}]}),
            json!({"choices": [], "usage": {"prompt_tokens": 100, "prompt_tokens_details": cache, "completion_tokens": 20}}),
            json!("[DONE]"),
        ],
    }
}

/// The wire's word for a normal finish.
pub fn done(wire: &str) -> &'static str {
    match wire {
        "anthropic" => "end_turn",
        "openai" => "completed",
        "gemini" => "STOP",
        _ => "stop",
    }
}

/// The start of a reply, up to and including `text`.
pub fn begun(wire: &str, text: &str) -> String {
    sse(opening(wire)) + &sse([piece(wire, text)])
}

pub fn text(wire: &str, text: &str) -> String {
    begun(wire, text) + &sse(closing(wire, done(wire)))
}

/// Reasons "Hmm, so" under the signature `SIG`, says "Voilà ✓", and calls `read` and `list`.
pub fn rich(wire: &str) -> Vec<Value> {
    let mut events = match wire {
        "anthropic" => rich_anthropic(),
        "openai" => rich_responses(),
        "gemini" => vec![
            parts(json!([{"text": "Hmm, ", "thought": true}])),
            parts(json!([{"text": "so", "thought": true}, {"text": "Voilà "}])),
            piece(wire, "✓"),
            parts(json!([
                {"functionCall": {"id": "c1", "name": "read", "args": {"path": "a"}}, "thoughtSignature": "SIG0"},
                {"functionCall": {"id": "c2", "name": "list"}},
            ])),
        ],
        _ => rich_chat(),
    };
    events.insert(1, json!({"type": "new_kind", "delta": [1], "index": "x"}));
    [events, closing(wire, done(wire))].concat()
}

fn rich_anthropic() -> Vec<Value> {
    vec![
        opening("anthropic").remove(0),
        start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
        delta(0, "thinking", "Hmm, "),
        delta(0, "thinking", "so"),
        delta(0, "signature", "SIG0"),
        stop(0),
        start(1, json!({"type": "redacted_thinking", "data": "SIG1"})),
        stop(1),
        start(2, json!({"type": "text", "text": ""})),
        delta(2, "text", "Voilà "),
        json!({"type": "ping"}),
        delta(2, "text", "✓"),
        stop(2),
        start(3, json!({"type": "tool_use", "id": "c1", "name": "read", "input": {}})),
        delta(3, "partial_json", "{\"path\""),
        delta(3, "partial_json", ":\"a\"}"),
        stop(3),
        start(4, json!({"type": "tool_use", "id": "c2", "name": "list"})),
        stop(4),
    ]
}

pub fn reasoning_item(encrypted: &str) -> Value {
    let summary = json!([{"type": "summary_text", "text": "Hmm, so"}]);
    json!({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": encrypted})
}

pub fn call_item(n: u32, name: &str, arguments: &str) -> Value {
    json!({"type": "function_call", "id": format!("fc_{n}"), "call_id": format!("c{n}"), "name": name, "arguments": arguments})
}

fn rich_responses() -> Vec<Value> {
    let content = json!([{"type": "output_text", "text": "Voilà ✓"}]);
    vec![
        item("added", reasoning_item("partial")),
        json!({"type": "response.reasoning_summary_text.delta", "delta": "Hmm, so"}),
        item("done", reasoning_item("SIG0")),
        piece("openai", "Voilà "),
        piece("openai", "✓"),
        item(
            "done",
            json!({"type": "message", "id": "msg_1", "phase": "commentary", "content": content}),
        ),
        item("added", call_item(1, "read", "")),
        json!({"type": "response.function_call_arguments.delta", "delta": "{\"path\":\"a\"}"}),
        item("done", call_item(1, "read", "{\"path\":\"a\"}")),
        item("added", call_item(2, "list", "")),
        item("done", call_item(2, "list", "")),
    ]
}

fn rich_chat() -> Vec<Value> {
    let thought = |text| {
        chunk(
            json!({"reasoning": text, "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": text}]}),
        )
    };
    vec![
        thought("Hmm, "),
        thought("so"),
        chunk(
            json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, "signature": "SIG0"}]}),
        ),
        piece("openai-chat", "Voilà "),
        piece("openai-chat", "✓"),
        fragment(Some(0), Some("c1"), Some("read"), "{\"path\""),
        fragment(Some(1), Some("c2"), Some("list"), "null"),
        fragment(Some(0), None, None, ":\"a\"}"),
    ]
}
