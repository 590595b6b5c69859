//! Connections: where they go, how long they wait, and when they close.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use belay_model::{Block, Draft, ErrorKind, Model, ModelOptions, Progress, Retries, Stop};
use serde_json::json;
use tokio::sync::{Notify, Semaphore};

use crate::server::{End, Reply, Server};
use crate::streams::{begun, closing, opening, piece, sse, text};
use crate::support::*;

#[tokio::test]
async fn each_wire_has_its_path_and_its_key_header() {
    for (wire, target, header, scheme) in [
        ("anthropic", "/v1/messages", "x-api-key", ""),
        ("openai", "/v1/responses", "authorization", "Bearer "),
        ("openai-chat", "/v1/chat/completions", "authorization", "Bearer "),
        ("gemini", "/v1/models/test:streamGenerateContent?alt=sse", "x-goog-api-key", ""),
    ] {
        let server = Server::start([]).await;
        let base_url = Some(format!("{}/v1/", server.origin));
        let model = Model::open(&ModelOptions { base_url, ..options(wire, "") }).unwrap();
        sent(&server, &model, &hello()).await;
        let request = server.last_request();
        assert_eq!(
            (&*request.target, &request.headers[header]),
            (target, &format!("{scheme}{KEY}"))
        );
        assert_eq!(request.headers.contains_key("anthropic-version"), wire == "anthropic");
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let elsewhere = Server::start([Reply::stream(text("anthropic", "Hi"))]).await;
    for status in [302, 307] {
        let redirect = Reply::new(status, "text/plain", "").header("location", &elsewhere.origin);
        let error = receive("anthropic", redirect).await.error();
        assert!(
            error.to_string().contains(&format!("redirects to {}", elsewhere.origin)),
            "{error}"
        );
    }
    assert_eq!(elsewhere.state.borrow().accepted, 0);
}

#[tokio::test]
async fn one_connection_serves_every_step() {
    for wire in WIRES {
        let server = Server::start([Reply::stream(text(wire, "Hi"))]).await;
        let model = open(wire, &server);
        for _ in 0..20 {
            assert_eq!(ask(&model.clone(), &hello()).await.stop(), Stop::Done);
        }
        assert_eq!(server.state.borrow().accepted, 1, "{wire}");
    }
}

#[tokio::test]
async fn a_kept_connection_that_closes_as_it_is_reused_costs_no_retry() {
    let whole = Reply::stream(text("openai", "Hi"));
    let server = Server::start([whole.clone(), Reply::nothing(End::Break), whole]).await;
    let model = open("openai", &server).with_retries(Retries::none());
    for _ in 0..2 {
        assert_eq!(ask(&model, &hello()).await.stop(), Stop::Done);
    }
}

#[tokio::test]
async fn a_body_left_open_after_the_last_event_holds_nothing_up() {
    let server = Server::start([Reply::stream(text("openai", "Hi")).then(End::Hang)]).await;
    let model = open("openai", &server);
    assert_eq!(ask(&model, &hello()).await.stop(), Stop::Done);
    tokio::time::pause();
    server.until(|state| state.closed == 1).await;
}

#[tokio::test]
async fn neither_silence_nor_keep_alives_hold_off_the_stall_timeout() {
    let idle =
        |wire, beat: String| (wire, Reply::stream(sse(opening(wire))).then(End::Repeat(beat)));
    for (wire, reply) in [
        ("openai", Reply::nothing(End::Hang)),
        idle("gemini", ": still here\n\n".into()),
        idle("anthropic", sse([json!({"type": "ping"})])),
        idle("openai", sse([json!({"type": "response.in_progress"})])),
        idle("openai-chat", sse([piece("openai-chat", "")])),
    ] {
        let server = Server::start([reply]).await;
        let stall_timeout = Some(Duration::from_millis(50));
        let model = Model::open(&ModelOptions { stall_timeout, ..options(wire, &server.origin) });
        let got =
            ask(&model.unwrap().with_retries(Retries { brief: 1, ..hasty() }), &hello()).await;
        let expected =
            format!("{wire}/test: the reply stalled: no progress for 50ms (tried 2 times)");
        assert_eq!((got.error().kind(), got.error().to_string()), (ErrorKind::Transient, expected));
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_reply_that_makes_progress_never_stalls() {
    // While a blocking task runs, the paused clock moves only when it is told to.
    let (_hold, held) = mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || held.recv());

    let mut chunks = vec![sse([piece("openai-chat", "a")]); 5];
    chunks.push(sse(closing("openai-chat", "stop")));
    let (gate, arrived) = (Arc::new(Semaphore::new(1)), Notify::new());
    let server = Server::start([Reply::gated(chunks, gate.clone())]).await;
    let (model, conversation) = (open("openai-chat", &server), hello());
    let mut draft = Draft::new(|_: Progress<'_>| arrived.notify_one());
    let pace = async {
        loop {
            arrived.notified().await;
            tokio::time::advance(Duration::from_mins(4)).await;
            gate.add_permits(1);
        }
    };
    tokio::select! {
        stop = model.ask(&conversation, &mut draft) => assert_eq!(stop, Ok(Stop::Done)),
        () = pace => {}
    }
    assert_eq!(draft.finish(), [Block::text("aaaaa")]);
}

#[tokio::test]
async fn a_cancel_cuts_into_a_flood_on_top_of_a_long_history() {
    let flood = sse([piece("openai-chat", "a")]).repeat(5000);
    let server = Server::start([Reply::stream("").then(End::Repeat(flood))]).await;
    let model = open("openai-chat", &server);
    let mut long = hello();
    long.extend((0..2500).flat_map(|_| answered(&model, vec![Block::text("Yes")])));

    let got = ask_until(&model, &long, |so_far| so_far.text.len() >= 20_000).await;
    assert!((20_000..20_200).contains(&got.text.len()), "{} pieces", got.text.len());
    server.until(|state| state.closed == 1).await;
    assert_eq!(history(&server.last_request().json()).len(), 5001);
}

#[tokio::test]
async fn a_thousand_cancels_keep_text_and_usage_and_leak_no_connection() {
    let server = Server::start([Reply::stream(begun("anthropic", "Half")).then(End::Hang)]).await;
    let (model, conversation) = (open("anthropic", &server), hello());
    for cancels in 1..=1000 {
        let got = ask_until(&model, &conversation, |_| true).await;
        assert_eq!((got.blocks, got.usage.input_tokens), (vec![Block::text("Half")], 100));
        server.until(|state| (state.accepted, state.closed) == (cancels, cancels)).await;
    }
}

/// Runs itself again in a child process, since a test cannot set its own environment.
#[tokio::test]
async fn the_environment_names_the_model_the_key_and_a_proxy() {
    if std::env::var_os("BELAY_TEST_CHILD").is_some() {
        return assert_eq!(ask(&Model::from_env().unwrap(), &hello()).await.text, "By proxy");
    }
    let origin = Server::start([Reply::stream(text("openai", "Direct"))]).await;
    let proxy = Server::start([Reply::stream(text("openai", "By proxy"))]).await;
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    child.arg("the_environment_names_the_model").env_clear().envs([
        ("BELAY_TEST_CHILD", "1"),
        ("BELAY_MODEL", "openai/test"),
        ("BELAY_BASE_URL", &origin.origin),
        ("OPENAI_API_KEY", &format!("{KEY}\r\n")),
        ("http_proxy", &proxy.origin),
    ]);
    let output = tokio::task::spawn_blocking(move || child.output()).await.unwrap().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    let request = proxy.last_request();
    assert_eq!(request.target, format!("{}/responses", origin.origin));
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
}
