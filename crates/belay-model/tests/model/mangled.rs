//! Damaged streams give an error or a consistent reply, never a panic or a hang.

use belay_model::{Arguments, Draft, ErrorKind, MAX_REPLY_BYTES, ToolCall};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::server::{End, Reply, Server};
use crate::streams::{chunk, delta, fragment, opening, piece, rich, sse};
use crate::support::{WIRES, answered, ask, hello, open, receive};

#[tokio::test]
async fn a_stream_cut_short_fails_unless_nothing_is_missing() {
    for wire in WIRES {
        let whole = sse(rich(wire)).into_bytes();
        let server = Server::start([Reply::stream(whole.clone())]).await;
        let model = open(wire, &server);
        let expected = ask(&model, &hello()).await.blocks;
        for length in (0..whole.len()).step_by(5) {
            server.serve(Reply::stream(&whole[..length]));
            let got = ask(&model, &hello()).await;
            match got.result.as_ref().unwrap() {
                Ok(_) => assert_eq!(got.blocks, expected, "{wire} cut at {length}"),
                Err(error) => {
                    assert_eq!((error.kind(), got.calls().len()), (ErrorKind::Transient, 0))
                }
            }
        }
    }
}

/// Replaces some value inside `value` with one of another type.
fn retype(value: &mut Value, rng: &mut Rng) {
    let inner: Vec<&mut Value> = match value {
        Value::Object(fields) if !fields.is_empty() && rng.u8(..4) > 0 => {
            fields.values_mut().collect()
        }
        Value::Array(elements) if !elements.is_empty() && rng.u8(..4) > 0 => {
            elements.iter_mut().collect()
        }
        _ => {
            let odd = [
                json!(null),
                json!(-1),
                json!(u64::MAX),
                json!(""),
                json!("x"),
                json!([[]]),
                json!({}),
            ];
            return *value = rng.choice(odd).unwrap();
        }
    };
    retype(rng.choice(inner).unwrap(), rng);
}

fn mangle(mut events: Vec<Value>, rng: &mut Rng) -> Vec<u8> {
    for _ in 0..rng.usize(1..4) {
        let (a, b) = (rng.usize(..events.len()), rng.usize(..events.len()));
        match rng.u8(..5) {
            0 => events.swap(a, b),
            1 => drop(events.remove(a)),
            2 => events.insert(a, events[b].clone()),
            _ => retype(&mut events[a], rng),
        }
    }
    let mut bytes = sse(events).into_bytes();
    if rng.u8(..4) == 0 {
        *rng.choice(&mut bytes).unwrap() = rng.u8(..);
    }
    bytes
}

#[tokio::test]
async fn whatever_a_mangled_stream_leaves_can_be_sent_back() {
    for wire in WIRES {
        let server = Server::start([]).await;
        let model = open(wire, &server);
        let mut failed = 0;
        for seed in 0..400 {
            let mut rng = Rng::with_seed(seed);
            server.serve(Reply::stream(mangle(rich(wire), &mut rng)).split(|| rng.usize(1..400)));
            let got = ask(&model, &hello()).await;
            failed += usize::from(got.result.unwrap().is_err());

            let mut next = hello();
            next.extend(answered(&model, got.blocks));
            ask(&model, &next).await;
            assert!(server.last_request().json().is_object(), "{wire}, seed {seed}");
        }
        assert!((1..400).contains(&failed), "{wire}: {failed} failed");
    }
}

#[tokio::test]
async fn an_endless_event_is_refused() {
    let endless = Reply::stream("data: {\"a\":\"").then(End::Repeat("x".repeat(1 << 20)));
    let error = receive("openai-chat", endless).await.error();
    assert!(error.to_string().contains("an event grew past 16 MiB"), "{error}");
}

#[tokio::test]
async fn an_endless_reply_is_refused() {
    let big = "x".repeat(MAX_REPLY_BYTES / 16);
    for (wire, event) in [
        ("gemini", piece("gemini", &big)),
        ("anthropic", delta(0, "partial_json", &big)),
        ("openai", json!({"type": "response.function_call_arguments.delta", "delta": big})),
        ("openai-chat", fragment(Some(0), None, None, &big)),
        ("openai-chat", chunk(json!({"reasoning_details": [{"data": big}]}))),
    ] {
        let endless = Reply::stream(sse(opening(wire))).then(End::Repeat(sse([event])));
        let error = receive(wire, endless).await.error();
        assert!(error.to_string().contains("reply grew past 64 MiB"), "{error}");
    }
}

#[test]
fn arguments_that_came_in_pieces_count_once() {
    let (mut draft, size) = (Draft::default(), MAX_REPLY_BYTES / 3 * 2);
    let arguments = Arguments::Json("x".repeat(size).into());
    let call = ToolCall { id: "c".into(), name: "write".into(), arguments, native: None };
    draft.reserve(size).unwrap();
    draft.call(call.clone()).unwrap();
    assert_eq!(draft.call(call).unwrap_err().kind(), ErrorKind::Invalid);
}
