//! How errors are told apart, worded and retried.

use std::time::{Duration, SystemTime};

use belay_model::{ErrorKind, Model, Stop};
use serde_json::{Value, json};

use crate::server::{End, Reply, Server};
use crate::streams::{begun, sse, text};
use crate::support::{KEY, WIRES, ask, ask_until, hasty, hello, open, options, receive};

fn error(kind: &str, message: &str) -> Value {
    json!({"error": {"type": kind, "message": message}})
}

fn exhausted(quota: &str) -> Value {
    let details = json!([{"violations": [{"quotaId": quota}]}, {"retryDelay": "34.5s"}]);
    json!({"error": {"code": 429, "message": "You exceeded your current quota", "details": details}})
}

#[tokio::test]
async fn refusals_are_told_apart() {
    use ErrorKind::*;
    for (status, body, expected) in [
        (401, json!({"detail": "Invalid API Key"}), Auth),
        (
            400,
            json!({"error": {"message": "No", "details": [{"reason": "API_KEY_INVALID"}]}}),
            Auth,
        ),
        (402, error("billing_error", "Pay"), Quota),
        (400, error("invalid_request_error", "Your credit balance is too low"), Quota),
        (429, json!({"error": {"code": "insufficient_quota", "message": "Pay"}}), Quota),
        (429, exhausted("RequestsPerDayPerProject"), Quota),
        (429, exhausted("RequestsPerMinutePerProject"), RateLimit),
        (429, error("tokens", "Too many tokens: input token count is over the limit"), RateLimit),
        (400, error("invalid_request_error", "prompt is too long: 9 tokens > 8 maximum"), Overflow),
        (
            400,
            json!({"error": {"code": "context_length_exceeded", "message": "Shorten it"}}),
            Overflow,
        ),
        (400, json!([error("", "The input token count (9) exceeds the maximum")]), Overflow),
        (400, json!({"message": "This model's maximum context length is 8 tokens"}), Overflow),
        (
            400,
            json!({"error": {"message": "Provider returned error", "metadata": {"raw": "prompt is too long"}}}),
            Overflow,
        ),
        (413, json!("Payload too large"), Overflow),
        (400, error("invalid_request_error", "max_tokens: 9 > 8"), Invalid),
        (404, json!({"error": "model not found"}), Invalid),
        (408, json!(null), Transient),
        (500, error("server_error", "Oops"), Transient),
        (529, error("overloaded_error", "Overloaded"), Unavailable),
    ] {
        let error = receive("openai-chat", Reply::json(status, &body)).await.error();
        assert_eq!(error.kind(), expected, "{error}");
    }
}

#[tokio::test]
async fn errors_inside_a_stream_are_told_apart() {
    use ErrorKind::*;
    let failed = |code| json!({"type": "response.failed", "response": {"error": {"code": code, "message": "Why"}}});
    for (wire, event, expected) in [
        (
            "anthropic",
            json!({"type": "error", "error": {"type": "overloaded_error", "message": "Why"}}),
            Unavailable,
        ),
        (
            "openai",
            json!({"type": "error", "code": "rate_limit_exceeded", "message": "Why"}),
            RateLimit,
        ),
        ("openai", failed("context_length_exceeded"), Overflow),
        ("openai", failed("server_error"), Transient),
        ("openai", failed("invalid_prompt"), Invalid),
        (
            "openai-chat",
            json!({"choices": [], "error": {"code": 429, "message": "Why"}}),
            RateLimit,
        ),
        ("openai-chat", json!({"error": "Why"}), Transient),
        ("gemini", json!({"error": {"code": 503, "message": "Why"}}), Unavailable),
    ] {
        let body = begun(wire, "Half") + &sse([event, json!("[DONE]")]);
        let error = receive(wire, Reply::stream(body)).await.error();
        assert_eq!(
            (error.kind(), error.to_string()),
            (expected, format!("{wire}/test: the reply failed: Why"))
        );
    }
}

#[tokio::test]
async fn a_wrong_key_is_one_line_without_the_key_and_is_not_retried() {
    let body = error("authentication_error", &format!("Incorrect key:\n\u{1b}{KEY}."));
    let server = Server::start([Reply::json(401, &body)]).await;
    let got = ask(&open("openai", &server).with_retries(hasty()), &hello()).await;
    assert_eq!(
        got.error().to_string(),
        "openai/test: HTTP 401: Incorrect key: [hidden]; check OPENAI_API_KEY"
    );
    assert!(got.retries.is_empty());
}

#[tokio::test]
async fn a_web_page_is_not_mistaken_for_a_reply() {
    let error =
        receive("openai", Reply::new(200, "text/html; charset=utf-8", "<html>")).await.error();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert!(error.to_string().ends_with("not a stream of events; check the base URL"), "{error}");

    let endless =
        Reply::new(502, "text/html", "").then(End::Repeat("<p>Bad gateway</p>\n".repeat(99)));
    assert!(receive("openai", endless).await.error().to_string().len() < 600);
}

#[tokio::test]
async fn broken_attempts_are_voided_and_their_usage_reported() {
    for wire in WIRES {
        let half = Reply::stream(begun(wire, "Half"));
        let replies = [
            Reply::nothing(End::Break),
            half.clone().then(End::Break),
            half,
            Reply::stream(text(wire, "Whole")),
        ];
        let server = Server::start(replies).await;
        let got = ask(&open(wire, &server).with_retries(hasty()), &hello()).await;
        assert_eq!((got.stop(), &*got.text, got.retries.len()), (Stop::Done, "Whole", 3));
        let reported = if wire.starts_with("openai") { 0 } else { 100 };
        assert_eq!(got.retries[2].2.input_tokens, reported);
    }
}

#[tokio::test]
async fn retries_are_bounded_by_the_kind_of_failure_and_the_servers_word() {
    let reply = |status| Reply::json(status, &error("", "No"));
    for (reply, retries) in [
        (reply(500), 5),
        (reply(529), 20),
        (reply(402).header("retry-after", "0"), 20),
        (reply(503).header("x-should-retry", "false"), 0),
        (reply(400).header("x-should-retry", "true"), 5),
    ] {
        let server = Server::start([reply]).await;
        let got = ask(&open("anthropic", &server).with_retries(hasty()), &hello()).await;
        assert_eq!(
            (got.retries.len(), server.state.borrow().requests.len()),
            (retries, retries + 1)
        );
        assert!(got.error().to_string().contains(": No"));
    }
}

#[tokio::test]
async fn the_servers_delay_is_shown_and_can_be_cancelled() {
    let limited = || Reply::json(429, &error("rate_limit_error", "Later"));
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_hours(2));
    for (reply, expected) in [
        (limited().header("retry-after", "3600"), 3600.0..3601.0),
        (limited().header("retry-after", "9").header("retry-after-ms", "2500"), 2.5..2.6),
        (limited().header("retry-after", &date), 3600.0..7201.0),
        (limited().header("retry-after", "1e12"), 86_400.0..86_401.0),
        (limited().header("retry-after", "-1"), 0.0..0.002),
        (Reply::json(429, &exhausted("PerMinute")), 34.5..34.6),
    ] {
        let server = Server::start([reply]).await;
        let model = open("gemini", &server).with_retries(hasty());
        let got = ask_until(&model, &hello(), |so_far| !so_far.retries.is_empty()).await;
        assert!(
            got.result.is_none() && expected.contains(&got.retries[0].0.as_secs_f64()),
            "{got:?}"
        );
    }
}

#[tokio::test]
async fn a_refused_connection_is_a_typo_at_first_and_an_outage_later() {
    let server =
        Server::start([Reply::stream(text("openai", "Hi")).header("connection", "close")]).await;
    let with_password = server.origin.replace("//", "//me:hunter2@");
    let open = || Model::open(&options("openai", &with_password)).unwrap().with_retries(hasty());
    let (worked, origin) = (open(), server.origin.clone());
    assert_eq!(ask(&worked, &hello()).await.stop(), Stop::Done);
    server.stop().await;

    let got = ask(&open(), &hello()).await;
    assert_eq!((got.error().kind(), got.retries.len()), (ErrorKind::Unreachable, 2));
    let expected =
        format!("openai/test: cannot connect to {origin}/v1/responses: Connection refused");
    assert!(got.error().to_string().starts_with(&expected), "{}", got.error());
    let got = ask_until(&worked, &hello(), |so_far| !so_far.retries.is_empty()).await;
    assert_eq!(got.retries[0].1.kind(), ErrorKind::Unavailable);
}
