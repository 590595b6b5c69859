//! A real llama.cpp server at `BELAY_LIVE_URL`, whose model calls `write` when asked to create a
//! file, and whose context is smaller than 50,000 tokens.

use belay_model::{Arguments, Block, Conversation, ErrorKind, Model, ModelOptions};
use serde_json::json;

use crate::support::{answered, ask, ask_until, options, tool, user};

#[tokio::test]
#[ignore = "needs BELAY_LIVE_URL"]
async fn a_real_server_takes_a_call_a_cancel_and_an_overflow() {
    let base_url = Some(std::env::var("BELAY_LIVE_URL").expect("BELAY_LIVE_URL is set"));
    let mut write = tool("write");
    write.parameters["properties"]["content"] = json!({"type": "string"});
    write.parameters["required"] = json!(["path", "content"]);
    for wire in ["openai-chat", "openai", "anthropic"] {
        let options = ModelOptions {
            base_url: base_url.clone(),
            max_output_tokens: Some(64),
            ..options(wire, "")
        };
        let model = Model::open(&options).unwrap();
        let mut conversation = Conversation::new("Be brief.".into(), vec![write.clone()]);
        conversation.push(user("Create hello.txt containing hi"));

        let got = ask(&model, &conversation).await;
        let arguments = Arguments::Json(json!({"path": "hello.txt", "content": "hi"}));
        assert_eq!(got.calls(), [("write", &arguments)], "{wire}: {got:?}");
        assert!(got.usage.input_tokens > 0 && got.usage.output_tokens > 0);
        conversation.extend(answered(&model, got.blocks));

        let cancelled = ask_until(&model, &conversation, |_| true).await;
        assert!(!matches!(cancelled.result, Some(Err(_))), "{wire}: {cancelled:?}");
        conversation.extend(answered(&model, cancelled.blocks));
        conversation.extend(answered(&model, vec![Block::text("Plain text")]));
        let got = ask(&model, &conversation).await;
        got.stop();
        conversation.extend(answered(&model, got.blocks));

        conversation.push(user(&"word ".repeat(50_000)));
        let error = ask(&model, &conversation).await.error();
        assert_eq!(error.kind(), ErrorKind::Overflow, "{error}");
    }
}
