//! What each wire makes of a stream.

use belay_model::{Arguments, Block, ErrorKind, Stop};
use serde_json::{Value, json};

use crate::server::Reply;
use crate::streams::*;
use crate::support::{Outcome, WIRES, receive};

async fn decode(wire: &str, events: Vec<Value>, reason: &str) -> Outcome {
    receive(wire, Reply::stream(sse(events) + &sse(closing(wire, reason)))).await
}

fn path(name: &str) -> Arguments {
    Arguments::Json(json!({"path": name}))
}

/// A whole call of `read`, and then one of `list` with `arguments`.
fn two_calls(wire: &str, arguments: &str) -> Vec<Value> {
    let whole = r#"{"path":"a"}"#;
    let block = |index, name, arguments| {
        let block = json!({"type": "tool_use", "id": name, "name": name, "input": {}});
        [start(index, block), delta(index, "partial_json", arguments), stop(index)]
    };
    match wire {
        "anthropic" => [block(0, "read", whole), block(1, "list", arguments)].concat(),
        "openai" => vec![
            item("done", call_item(1, "read", whole)),
            item("done", call_item(2, "list", arguments)),
        ],
        _ => vec![
            fragment(Some(0), Some("c1"), Some("read"), whole),
            fragment(Some(1), Some("c2"), Some("list"), arguments),
        ],
    }
}

#[tokio::test]
async fn a_rich_reply_reads_the_same_however_it_is_split() {
    for wire in WIRES {
        for size in [1, 2, 7, 100, usize::MAX] {
            let body =
                format!("\u{feff}: hello\n\nevent: beat\ndata: not json\n\n{}", sse(rich(wire)));
            let got = receive(wire, Reply::stream(body).split(|| size)).await;
            assert_eq!(
                (got.stop(), &*got.reasoning, &*got.text),
                (Stop::Done, "Hmm, so", "Voilà ✓"),
                "{wire}"
            );
            assert_eq!(got.calls(), [("read", &path("a")), ("list", &Arguments::Json(json!({})))]);
            let usage = got.usage;
            assert_eq!(
                (usage.input_tokens, usage.cached_tokens, usage.output_tokens),
                (100, 60, 20)
            );
        }
    }
}

#[tokio::test]
async fn the_last_event_needs_no_blank_line() {
    for wire in WIRES {
        let got = receive(wire, Reply::stream(text(wire, "Hi").trim_end())).await;
        assert_eq!((got.stop(), got.usage.output_tokens), (Stop::Done, 20), "{wire}");
    }
}

#[tokio::test]
async fn stop_reasons_are_normalised() {
    for (wire, reason, expected) in [
        ("anthropic", "model_context_window_exceeded", Stop::Length),
        ("anthropic", "refusal", Stop::Filtered),
        ("anthropic", "pause_turn", Stop::Continue),
        ("anthropic", "something_new", Stop::Done),
        ("openai", "max_output_tokens", Stop::Length),
        ("openai", "content_filter", Stop::Filtered),
        ("openai-chat", "content_filter", Stop::Filtered),
        ("gemini", "MAX_TOKENS", Stop::Length),
        ("gemini", "RECITATION", Stop::Filtered),
    ] {
        assert_eq!(decode(wire, Vec::new(), reason).await.stop(), expected, "{wire} {reason}");
    }
    let blocked = sse([json!({"promptFeedback": {"blockReason": "SAFETY"}})]);
    assert_eq!(receive("gemini", Reply::stream(blocked)).await.stop(), Stop::Filtered);
}

#[tokio::test]
async fn output_that_the_provider_disowns_is_worth_another_attempt() {
    for (wire, reason) in [
        ("anthropic", "schema_enforcement_failed"),
        ("openai-chat", "error"),
        ("gemini", "MALFORMED_FUNCTION_CALL"),
    ] {
        assert_eq!(decode(wire, Vec::new(), reason).await.error().kind(), ErrorKind::Transient);
    }
}

#[tokio::test]
async fn only_whole_objects_are_runnable_arguments() {
    for (wire, length) in
        [("anthropic", "max_tokens"), ("openai", "max_output_tokens"), ("openai-chat", "length")]
    {
        for raw in ["", "null", "{\"path\": \"b"] {
            let got = decode(wire, two_calls(wire, raw), length).await;
            assert_eq!(
                got.calls(),
                [("read", &path("a")), ("list", &Arguments::CutOff(raw.into()))]
            );
        }
        for raw in ["[1]", "{path: b}"] {
            let got = decode(wire, two_calls(wire, raw), done(wire)).await;
            assert_eq!(got.calls()[1], ("list", &Arguments::Malformed(raw.into())));
        }
    }
}

#[tokio::test]
async fn chat_calls_survive_missing_and_reused_indexes_and_ids() {
    let (read, a, b) = (Some("read"), r#"{"path":"a"}"#, r#"{"path":"b"}"#);
    let (head, tail) = b.split_at(5);
    for (quirk, first, second, rest) in [
        ("no index", (None, Some("1")), (None, Some("2")), (None, None, None)),
        ("one index", (Some(0), Some("1")), (Some(0), Some("2")), (Some(0), None, None)),
        ("one id", (Some(0), Some("1")), (Some(1), Some("1")), (Some(1), Some("1"), None)),
        ("no id", (Some(0), None), (Some(1), Some("")), (Some(1), Some(""), Some(""))),
        ("neither", (None, None), (None, None), (None, None, None)),
        ("all repeated", (Some(0), Some("1")), (Some(1), Some("2")), (Some(1), Some("2"), read)),
        ("an id each time", (Some(0), Some("1")), (Some(1), Some("2")), (Some(1), Some("3"), None)),
    ] {
        let events = vec![
            fragment(first.0, first.1, read, a),
            fragment(second.0, second.1, read, head),
            fragment(rest.0, rest.1, rest.2, tail),
        ];
        let got = decode("openai-chat", events, "stop").await;
        assert_eq!(got.calls(), [("read", &path("a")), ("read", &path("b"))], "{quirk}");
    }
}

#[tokio::test]
async fn chat_takes_reasoning_once_and_content_in_any_shape() {
    let events = vec![
        chunk(json!({"reasoning_content": "a", "reasoning": "a"})),
        chunk(
            json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "b"}]}]}),
        ),
        chunk(json!({"content": [{"type": "text", "text": "No, "}]})),
        chunk(json!({"refusal": "sorry"})),
        json!({"choices": [{"finish_reason": "stop"}], "error": ""}),
    ];
    let got = receive("openai-chat", Reply::stream(sse(events))).await;
    assert_eq!((got.stop(), &*got.reasoning, &*got.text), (Stop::Done, "ab", "No, sorry"));
}

#[tokio::test]
async fn responses_items_may_come_only_at_the_end() {
    let message = json!({"type": "message", "content": [{"type": "output_text", "text": "Hi"}]});
    let output = json!([reasoning_item("SIG0"), message, call_item(1, "read", r#"{"path":"a"}"#)]);
    let event = json!({"type": "response.completed", "response": {"output": output}});
    let got = receive("openai", Reply::stream(sse([event]))).await;
    assert_eq!(
        (&*got.reasoning, &*got.text, got.calls()),
        ("Hmm, so", "Hi", vec![("read", &path("a"))])
    );
}

#[tokio::test]
async fn a_responses_call_that_never_ends_is_not_lost_in_silence() {
    let got = decode("openai", vec![item("added", call_item(1, "read", ""))], "completed").await;
    assert_eq!(got.error().kind(), ErrorKind::Transient);
}

#[tokio::test]
async fn gemini_may_go_on_after_a_finish_reason() {
    let code = json!({"executableCode": {"code": "1", "language": "PYTHON"}});
    let first = sse([parts(json!([code]))]) + &sse(closing("gemini", "STOP"));
    let got = receive("gemini", Reply::stream(first.clone() + &text("gemini", "One"))).await;
    assert!(
        matches!(&got.blocks[..], [Block::Opaque(kept), Block::Text { .. }] if *kept.json() == code)
    );

    let got = receive("gemini", Reply::stream(first + &begun("gemini", "One"))).await;
    assert_eq!(got.error().kind(), ErrorKind::Transient);
}
