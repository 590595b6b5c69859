//! How effort, the output limit and caching are spelled on each wire.

use belay_model::{Arguments, Effort, Model, ModelOptions};
use serde_json::{Value, json};

use crate::server::Server;
use crate::support::{WIRES, answered, call, hello, options, sent};

fn open(id: &str, server: &Server, effort: Effort) -> Model {
    let (effort, max_output_tokens) = (Some(effort), Some(5000));
    Model::open(&ModelOptions { effort, max_output_tokens, ..options(id, &server.origin) }).unwrap()
}

#[tokio::test]
async fn each_provider_gets_the_settings_in_its_own_words() {
    let cache = json!({"type": "ephemeral"});
    let usage = json!({"include_usage": true});
    let gemini = |thinking| json!({"generationConfig": {"maxOutputTokens": 5000, "thinkingConfig": thinking}});
    let server = Server::start([]).await;
    for (id, expected) in [
        (
            "anthropic",
            json!({"max_tokens": 5000, "cache_control": cache, "output_config": {"effort": "medium"},
            "thinking": {"type": "adaptive", "display": "summarized"}}),
        ),
        (
            "anthropic/claude-haiku-4-5",
            json!({"max_tokens": 5000, "cache_control": cache,
            "thinking": {"type": "enabled", "budget_tokens": 2500}}),
        ),
        (
            "openai",
            json!({"store": false, "include": ["reasoning.encrypted_content"], "max_output_tokens": 5000,
            "reasoning": {"effort": "medium", "summary": "auto"}, "prompt_cache_key": "pod-1"}),
        ),
        (
            "openai-chat",
            json!({"stream_options": usage, "max_completion_tokens": 5000, "reasoning_effort": "medium"}),
        ),
        (
            "openrouter/anthropic/claude-x",
            json!({"stream_options": usage, "max_tokens": 5000,
            "reasoning_effort": "medium", "cache_control": cache}),
        ),
        ("mistral", json!({"max_tokens": 5000, "reasoning_effort": "medium"})),
        ("gemini", gemini(json!({"includeThoughts": true, "thinkingLevel": "MEDIUM"}))),
        ("gemini/gemini-2.5-pro", gemini(json!({"includeThoughts": true, "thinkingBudget": 8192}))),
    ] {
        let mut body = sent(&server, &open(id, &server, Effort::Medium), &hello()).await;
        let common =
            "model stream tools system instructions systemInstruction messages input contents";
        body.as_object_mut().unwrap().retain(|field, _| !common.split(' ').any(|one| one == field));
        assert_eq!(body, expected, "{id}");
    }
}

#[tokio::test]
async fn the_extremes_of_effort_become_levels_that_the_wire_has() {
    let server = Server::start([]).await;
    let places = [
        "/output_config/effort",
        "/reasoning/effort",
        "/reasoning_effort",
        "/generationConfig/thinkingConfig/thinkingLevel",
    ];
    for (effort, levels) in [
        (Effort::None, ["", "none", "none", "MINIMAL"]),
        (Effort::Minimal, ["low", "minimal", "minimal", "MINIMAL"]),
        (Effort::Max, ["max", "max", "max", "XHIGH"]),
    ] {
        for ((wire, place), level) in WIRES.into_iter().zip(places).zip(levels) {
            let body = sent(&server, &open(wire, &server, effort), &hello()).await;
            assert_eq!(body.pointer(place).and_then(Value::as_str).unwrap_or_default(), level);
        }
    }
}

#[tokio::test]
async fn a_thinking_budget_waits_for_the_end_of_a_turn_that_began_without_one() {
    let server = Server::start([]).await;
    let (model, mut conversation) =
        (open("anthropic/claude-haiku-4-5", &server, Effort::Low), hello());
    conversation.extend(answered(&model, vec![call("c1", "list", Arguments::Json(json!({})))]));
    assert_eq!(sent(&server, &model, &conversation).await.get("thinking"), None);

    conversation.extend(answered(&model, vec![belay_model::Block::text("Done")]));
    assert_eq!(sent(&server, &model, &conversation).await["thinking"]["budget_tokens"], 2048);
}
