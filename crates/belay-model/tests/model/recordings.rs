//! Recorded traffic, from the folder that `BELAY_RECORDINGS` names.
//!
//! It holds a folder for each wire format. `NAME.sse` is a response's body, `NAME.expected.json`
//! is what it adds up to, and `NAME.error.json` is a refusal's `status` and `body`.

use std::fs;
use std::path::{Path, PathBuf};

use belay_model::{Arguments, Block, Stop, ToolCall};
use serde_json::{Value, json};

use crate::server::{Reply, Server};
use crate::support::{Outcome, answered, ask, hello, open, receive, sent};

#[tokio::test]
#[ignore = "needs BELAY_RECORDINGS"]
async fn recordings_give_their_expected_values() {
    let root =
        PathBuf::from(std::env::var_os("BELAY_RECORDINGS").expect("BELAY_RECORDINGS is set"));
    let (mut streams, mut refusals) = (0, 0);
    for (folder, wire) in [
        ("anthropic", "anthropic"),
        ("openai-responses", "openai"),
        ("openai-chat", "openai-chat"),
        ("gemini", "gemini"),
    ] {
        for path in
            fs::read_dir(root.join(folder)).into_iter().flatten().map(|entry| entry.unwrap().path())
        {
            if path.extension().is_some_and(|extension| extension == "sse") {
                check_stream(wire, &path).await;
                streams += 1;
            } else if path.to_string_lossy().ends_with(".error.json") {
                check_refusal(wire, &path).await;
                refusals += 1;
            }
        }
    }
    println!("{streams} streams, {refusals} refusals");
    assert!(streams > 0, "no recordings in {}", root.display());
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

async fn check_stream(wire: &str, path: &Path) {
    let (body, expected) =
        (fs::read(path).unwrap(), read_json(&path.with_extension("expected.json")));
    let server = Server::start([]).await;
    let (model, mut rng) = (open(wire, &server), fastrand::Rng::with_seed(1));
    for most in [1, 3, 50, 1000, usize::MAX] {
        server.serve(Reply::stream(body.clone()).split(|| rng.usize(1..=most)));
        let got = ask(&model, &hello()).await;
        let Some(stop) = stop(expected["stop"].as_str().unwrap_or_default()) else {
            got.error();
            continue;
        };
        assert_eq!(got.result, Some(Ok(stop)), "{}", path.display());
        for (field, value) in summary(&got, &expected).as_object().unwrap() {
            assert_eq!(value, &expected[field], "{field} of {}", path.display());
        }
        if most == 1 {
            let mut next = hello();
            next.extend(answered(&model, got.blocks));
            sent(&server, &model, &next).await;
        }
    }
}

/// What a vendor's word for the end of a reply means. `None` is a reply to discard.
fn stop(word: &str) -> Option<Stop> {
    let is_among = |words: &str| words.split(' ').any(|one| one.eq_ignore_ascii_case(word));
    if is_among(
        "max_tokens max_output_tokens length model_length model_context_window_exceeded continuation",
    ) {
        Some(Stop::Length)
    } else if is_among("refusal content_filter safety recitation prohibited_content blocklist spii")
    {
        Some(Stop::Filtered)
    } else if is_among(
        "error failed schema_enforcement_failed malformed_function_call unexpected_tool_call",
    ) {
        None
    } else {
        Some(if word == "pause_turn" { Stop::Continue } else { Stop::Done })
    }
}

/// `got` in the form of `expected`, where a missing id, and arguments of `null`, are null.
fn summary(got: &Outcome, expected: &Value) -> Value {
    let call = |(at, call): (usize, &ToolCall)| {
        let expected = &expected["tool_calls"][at];
        let arguments = match &call.arguments {
            Arguments::Json(empty) if *empty == json!({}) && expected["arguments"].is_null() => {
                json!(null)
            }
            Arguments::Json(object) => object.clone(),
            Arguments::CutOff(raw) | Arguments::Malformed(raw) => json!(raw),
        };
        json!({"id": expected["id"].as_str().map(|_| &call.id), "name": call.name, "arguments": arguments})
    };
    json!({
        "text": got.text,
        "reasoning": got.reasoning,
        "tool_calls": Value::from_iter(got.blocks.iter().filter_map(Block::as_call).enumerate().map(call)),
        "input_tokens": got.usage.input_tokens,
        "cached_tokens": got.usage.cached_tokens,
        "output_tokens": got.usage.output_tokens,
    })
}

async fn check_refusal(wire: &str, path: &Path) {
    let recording = read_json(path);
    let (status, body) = (recording["status"].as_u64().unwrap(), &recording["body"]);
    let error = receive(wire, Reply::json(status.try_into().unwrap(), body)).await.error();
    println!("{:?}: {error}", error.kind());

    let places = ["/error/message", "/error", "/message", "/detail"];
    let message = places.iter().find_map(|place| body.pointer(place)?.as_str()).unwrap_or_default();
    let start = message.split_whitespace().take(8).collect::<Vec<_>>().join(" ");
    assert!(error.to_string().contains(start.trim_end_matches('.')), "{}", path.display());
    let name = path.file_name().unwrap().to_string_lossy();
    for (word, kind) in [("bad_key", "Auth"), ("overflow", "Overflow")] {
        assert!(!name.contains(word) || format!("{:?}", error.kind()) == kind, "{name}");
    }
}
