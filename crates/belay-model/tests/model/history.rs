//! What goes back to the model, after all that can happen to a conversation.

use belay_model::{Arguments, Block, Conversation, Image, Message, Model, Stop, ToolResult};
use serde_json::{Value, json};

use crate::server::{End, Reply, Server};
use crate::streams::{
    self, call_item, chunk, closing, delta, item, parts, reasoning_item, rich, sse, start, stop,
};
use crate::support::*;

/// A conversation in which `model` has answered with `stream`, and been answered in turn.
async fn after(server: &Server, model: &Model, stream: String) -> Conversation {
    server.serve(Reply::stream(stream));
    let mut conversation = hello();
    conversation.extend(answered(model, ask(model, &hello()).await.blocks));
    conversation
}

/// The entries that follow the first message, once `id` has answered with `stream`.
async fn replay(id: &str, stream: String) -> Value {
    let server = Server::start([]).await;
    let model = open(id, &server);
    let conversation = after(&server, &model, stream).await;
    history(&sent(&server, &model, &conversation).await)[1..].into()
}

fn roles(body: &Value) -> String {
    let role =
        |entry: &Value| entry["role"].as_str().unwrap_or("item").replace("model", "assistant");
    history(body).iter().map(role).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn anthropic_gets_its_thinking_back() {
    let expected = json!([
        {"role": "assistant", "content": [
            {"type": "thinking", "thinking": "Hmm, so", "signature": "SIG0"},
            {"type": "redacted_thinking", "data": "SIG1"},
            {"type": "text", "text": "Voilà ✓"},
            {"type": "tool_use", "id": "c1", "name": "read", "input": {"path": "a"}},
            {"type": "tool_use", "id": "c2", "name": "list", "input": {}},
        ]},
        {"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "c1", "content": "done"},
            {"type": "tool_result", "tool_use_id": "c2", "content": "done"},
        ]},
    ]);
    assert_eq!(replay("anthropic", sse(rich("anthropic"))).await, expected);
}

#[tokio::test]
async fn responses_gets_its_items_back() {
    let expected = json!([
        reasoning_item("SIG0"),
        {"type": "message", "role": "assistant", "id": "msg_1", "status": "completed", "phase": "commentary",
            "content": [{"type": "output_text", "text": "Voilà ✓", "annotations": []}]},
        call_item(1, "read", r#"{"path":"a"}"#),
        call_item(2, "list", "{}"),
        {"type": "function_call_output", "call_id": "c1", "output": "done"},
        {"type": "function_call_output", "call_id": "c2", "output": "done"},
    ]);
    assert_eq!(replay("openai", sse(rich("openai"))).await, expected);
}

#[tokio::test]
async fn responses_gets_neither_bare_reasoning_nor_the_ids_that_need_it() {
    let events = [item("done", reasoning_item("")), item("done", call_item(1, "list", "{}"))];
    let entries = replay("openai", sse(events) + &sse(closing("openai", "completed"))).await;
    assert_eq!(
        entries[0],
        json!({"type": "function_call", "call_id": "c1", "name": "list", "arguments": "{}"})
    );
}

#[tokio::test]
async fn chat_gets_reasoning_back_in_the_form_that_it_came() {
    let entries = replay("openrouter", sse(rich("openai-chat"))).await;
    let details =
        json!([{"type": "reasoning.text", "index": 0, "text": "Hmm, so", "signature": "SIG0"}]);
    assert_eq!((&entries[0]["reasoning_details"], entries[0].get("reasoning")), (&details, None));
    assert_eq!(entries[2], json!({"role": "tool", "tool_call_id": "c2", "content": "done"}));

    for thought in ["Hmm", ""] {
        let events = [
            chunk(json!({"reasoning_content": thought})),
            streams::fragment(Some(0), Some("c1"), Some("list"), ""),
        ];
        let entries =
            replay("deepseek", sse(events) + &sse(closing("openai-chat", "tool_calls"))).await;
        let calls = json!([{"id": "c1", "type": "function", "function": {"name": "list", "arguments": "{}"}}]);
        assert_eq!(
            entries[0],
            json!({"role": "assistant", "reasoning_content": thought, "tool_calls": calls})
        );
    }
}

#[tokio::test]
async fn gemini_gets_each_signature_back_on_its_own_part() {
    let signed = json!([
        {"text": "One"},
        {"text": "Two", "thoughtSignature": "SIG1"},
        {"functionCall": {"id": "c1", "name": "list", "args": {}}, "thoughtSignature": "SIG2"},
        {"functionCall": {"id": "c2", "name": "list", "args": {}}},
        {"text": "", "thoughtSignature": "SIG3"},
    ]);
    let entries =
        replay("gemini", sse([parts(signed.clone())]) + &sse(closing("gemini", "STOP"))).await;
    assert_eq!(entries[0], json!({"role": "model", "parts": signed}));
    let response = json!({"id": "c2", "name": "list", "response": {"output": "done"}});
    assert_eq!(entries[1]["parts"][1], json!({"functionResponse": response}));
}

#[tokio::test]
async fn after_a_cancel_only_signed_thinking_goes_back() {
    let thinking =
        |index, text| [start(index, json!({"type": "thinking"})), delta(index, "thinking", text)];
    let events = [
        &thinking(0, "Whole")[..],
        &[delta(0, "signature", "SIG0"), stop(0)],
        &thinking(1, "Half"),
    ];
    let server = Server::start([Reply::stream(sse(events.concat())).then(End::Hang)]).await;
    let model = open("anthropic", &server);
    let got = ask_until(&model, &hello(), |so_far| so_far.reasoning == "WholeHalf").await;

    let mut next = hello();
    next.extend(answered(&model, got.blocks));
    let expected = json!([
        {"type": "thinking", "thinking": "Whole", "signature": "SIG0"},
        {"type": "text", "text": "(no answer)"},
    ]);
    assert_eq!(history(&sent(&server, &model, &next).await)[1]["content"], expected);
}

#[tokio::test]
async fn a_reply_interrupted_at_any_event_leaves_no_call_and_no_loose_reasoning() {
    for wire in WIRES {
        for events in 0..rich(wire).len() - closing(wire, "").len() {
            let entries = replay(wire, sse(rich(wire).into_iter().take(events))).await;
            assert!(!entries.to_string().contains("\"c1\""), "{entries}");
            assert!(entries[0]["type"] != "reasoning" || entries[1]["id"] == "msg_1", "{entries}");
        }
    }
}

#[tokio::test]
async fn no_signature_outlives_a_change_of_model_or_prefix() {
    let server = Server::start([]).await;
    for writer in WIRES.map(|wire| open(wire, &server)) {
        let written = after(&server, &writer, sse(rich(wire_of(writer.id())))).await;
        let compacted =
            conversation(written.messages().iter().cloned().map(Message::without_bound_reasoning));
        let others = WIRES.map(|wire| (open(&format!("{wire}/other"), &server), &written));
        for (reader, conversation) in others.into_iter().chain([(writer.clone(), &compacted)]) {
            let body = sent(&server, &reader, conversation).await.to_string();
            assert!(body.contains("Voilà ✓") && body.matches("\"c2\"").count() == 2, "{body}");
            assert!(["SIG", "Hmm", "fc_", "msg_"].iter().all(|own| !body.contains(own)), "{body}");
            let stand_ins = body.matches("skip_thought_signature_validator").count();
            assert_eq!(stand_ins, usize::from(reader.id().starts_with("gemini")));
        }
        assert!(sent(&server, &writer, &written).await.to_string().contains("SIG0"));
    }
}

#[tokio::test]
async fn each_request_extends_the_one_before_and_a_restart_changes_no_byte() {
    for wire in WIRES {
        let server = Server::start([]).await;
        let (model, mut conversation) = (open(wire, &server), hello());
        let mut before = String::new();
        for step in 0..8 {
            sent(&server, &model, &conversation).await;
            let body = server.last_request().body;
            assert!(body.starts_with(before.trim_end_matches("]}")), "{wire}, step {step}");

            let stored = serde_json::to_string(conversation.messages()).unwrap();
            let reopened = crate::support::conversation(
                serde_json::from_str::<Vec<Message>>(&stored).unwrap(),
            );
            sent(&server, &open(wire, &server), &reopened).await;
            assert_eq!(server.last_request().body, body);
            before = body;

            // Whole replies alternate with ones that break off, and the body outgrows a chunk.
            let events = rich(wire).into_iter().take(if step % 2 == 0 { usize::MAX } else { step });
            let stream =
                sse(events).replace("c1", &format!("a{step}")).replace("c2", &format!("b{step}"));
            server.serve(Reply::stream(stream));
            conversation.extend(answered(&model, ask(&model, &conversation).await.blocks));
            conversation.push(user(&"long ".repeat(4000)));
        }
    }
}

#[tokio::test]
async fn empty_messages_and_broken_calls_still_make_a_valid_request() {
    let server = Server::start([]).await;
    for model in WIRES.map(|wire| open(wire, &server)) {
        let calls = vec![
            call("c1", "", Arguments::Malformed("{oops".into())),
            call("c2", "read", Arguments::CutOff("{\"oops".into())),
        ];
        let result = |id: &str, name: &str, content| ToolResult {
            call_id: id.into(),
            name: name.into(),
            content,
            is_error: true,
        };
        let unsigned = Block::Reasoning { text: "oops".into(), native: None };
        let mut conversation = Conversation::new(" ".into(), Vec::new());
        conversation.extend([
            said(&model, vec![Block::text("First")]),
            Message::User(Vec::new()),
            said(&model, Vec::new()),
            user(" \n"),
            said(&model, vec![unsigned, Block::text("\n")]),
            said(&model, calls),
            Message::Results(vec![
                result("c1", "", Vec::new()),
                result("c2", "read", vec!["".into()]),
            ]),
            user("And now"),
            said(&model, vec![Block::text("Last")]),
        ]);
        let body = sent(&server, &model, &conversation).await;
        let middle = match wire_of(model.id()) {
            "openai" => "item item item item",
            "openai-chat" => "assistant tool tool",
            _ => "assistant user",
        };
        assert_eq!(roles(&body), format!("user assistant user user {middle} user assistant user"));
        let body = body.to_string();
        assert!(
            ["oops", "\"\"", "null", "\"tools\"", "system"].iter().all(|bad| !body.contains(bad)),
            "{body}"
        );
    }
}

#[tokio::test]
async fn a_paused_turn_is_resent_as_it_came() {
    let search =
        json!({"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}});
    let events = [start(0, search), delta(0, "partial_json", r#"{"query":"a"}"#), stop(0)];
    let server =
        Server::start([Reply::stream(sse(events) + &sse(closing("anthropic", "pause_turn")))])
            .await;
    let (model, mut conversation) = (open("anthropic", &server), hello());
    let got = ask(&model, &conversation).await;
    assert_eq!((got.stop(), got.calls().len()), (Stop::Continue, 0));

    conversation.push(said(&model, got.blocks));
    let body = sent(&server, &model, &conversation).await;
    assert_eq!(roles(&body), "user assistant");
    assert_eq!(body["messages"][1]["content"][0]["input"], json!({"query": "a"}));
}

#[tokio::test]
async fn mistral_gets_short_ids_and_a_reply_between_results_and_the_user() {
    let server = Server::start([]).await;
    let model = open("mistral", &server);
    let mut conversation = after(&server, &model, sse(rich("openai-chat"))).await;
    conversation.push(user("Stop"));
    let body = sent(&server, &model, &conversation).await;
    assert_eq!(roles(&body), "user assistant tool tool assistant user");
    let id = body["messages"][2]["tool_calls"][0]["id"].as_str().unwrap();
    assert!(id.len() == 9 && id.chars().all(char::is_alphanumeric));
    assert_eq!(body["messages"][3]["tool_call_id"], id);
    assert_ne!(body["messages"][4]["tool_call_id"], id);
}

#[tokio::test]
async fn names_ids_and_schemas_that_a_provider_would_refuse_are_respelled() {
    let name = format!("9 docs.search/{}", "é".repeat(70));
    let variant = |action| json!({"properties": {"action": {"const": action}}});
    let mut odd = tool(&name);
    odd.parameters = json!({"$schema": "x", "oneOf": [variant("a"), variant("b")]});
    let server = Server::start([]).await;
    let mut conversation = Conversation::new(String::new(), vec![odd]);
    let chat = open("openai-chat", &server);
    conversation.push(user("Hello"));
    conversation.extend(answered(
        &chat,
        vec![call(&"functions.x:0|".repeat(9), &name, Arguments::Json(json!({})))],
    ));

    for model in WIRES.map(|wire| open(wire, &server)) {
        let body = sent(&server, &model, &conversation).await.to_string();
        assert!(
            ["é", "functions.x", "oneOf", "$schema"].iter().all(|bad| !body.contains(bad)),
            "{body}"
        );
    }
    let function = sent(&server, &chat, &conversation).await["tools"][0]["function"].take();
    let action = json!({"anyOf": [{"const": "a"}, {"const": "b"}]});
    assert_eq!(function["parameters"], json!({"type": "object", "properties": {"action": action}}));

    let fragment = streams::fragment(Some(0), None, function["name"].as_str(), "{}");
    server.serve(Reply::stream(sse([fragment]) + &sse(closing("openai-chat", "stop"))));
    assert_eq!(ask(&chat, &conversation).await.calls()[0].0, name);
}

#[tokio::test]
async fn images_reach_the_model_unless_it_cannot_take_them() {
    let png = b"\x89PNG\r\n\x1a\n....";
    let image = Image::new(Image::media_type_of(png).unwrap(), png);
    let svg = Image::new("image/svg+xml", b"<svg/>");
    let server = Server::start([]).await;
    for wire in WIRES {
        let model = open(wire, &server);
        let content = vec![image.clone().into(), svg.clone().into()];
        let conversation = conversation([
            Message::User(vec!["Look".into(), image.clone().into()]),
            said(&model, vec![call("c1", "read", Arguments::Json(json!({})))]),
            Message::Results(vec![ToolResult {
                call_id: "c1".into(),
                name: "read".into(),
                content,
                is_error: false,
            }]),
        ]);
        let body = sent(&server, &model, &conversation).await.to_string();
        assert_eq!(
            (body.matches(&image.data).count(), body.contains(&svg.data)),
            (2, false),
            "{body}"
        );

        let mut blind = options(wire, &server.origin);
        blind.facts.images = Some(false);
        let body = sent(&server, &Model::open(&blind).unwrap(), &conversation).await.to_string();
        assert_eq!((body.contains(&image.data), body.matches("cannot take").count()), (false, 3));
    }
}

#[test]
fn the_stored_form_is_stable() {
    let stored = json!([
        {"user": [{"text": "Hi"}, {"image": {"media_type": "image/png", "data": "AA=="}}]},
        {"assistant": {"model": "a/b", "blocks": [
            {"reasoning": {"native": "SIG0"}},
            {"text": {"text": "Yes"}},
            {"call": {"id": "c1", "name": "read", "arguments": {"json": {"path": "a"}}}},
            {"call": {"id": "c2", "name": "read", "arguments": {"cut_off": "{"}}},
            {"opaque": {"type": "new"}},
        ]}},
        {"results": [{"call_id": "c1", "name": "read"}, {"call_id": "c2", "name": "read", "is_error": true}]},
    ]);
    let messages: Vec<Message> = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(serde_json::to_value(messages).unwrap(), stored);
}
