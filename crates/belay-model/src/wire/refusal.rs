//! Reads a provider's error, from a response's body or from inside a stream.

use std::time::Duration;

use serde_json::Value;

use super::json::{elements, text_in};
use crate::json::parse_json;
use crate::{Error, ErrorKind};

const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "prompt is too long",
    "input is too long",
    "exceed context limit",
    "exceeds the context window",
    "exceeds the available context size",
    "context size has been exceeded",
    "maximum context length",
    "maximum prompt length",
    "is too long to fit into the model",
    "exceed the configured limit",
    "exceeds the maximum number of tokens",
    "input token count",
    "reduce the length of the messages",
];

const QUOTA: &[&str] = &[
    "insufficient_quota",
    "billing_error",
    "credit balance is too low",
    "specified api usage limits",
];

const AUTH: &[&str] = &["api_key_invalid", "api key not valid", "api key expired"];

/// The status that goes with the name of an error, which is all that a stream may give.
const NAMES: &[(&str, u64)] = &[
    ("rate_limit", 429),
    ("resource_exhausted", 429),
    ("overloaded", 503),
    ("unavailable", 503),
    ("slow_down", 503),
    ("authentication", 401),
    ("invalid_api_key", 401),
    ("permission", 403),
    ("not_found", 404),
    ("too_large", 400),
    ("invalid", 400),
    ("policy", 400),
];

/// An error that arrived inside a stream.
pub fn in_stream(event: &str) -> Error {
    read(None, None, event)
}

/// The error that `body` describes. `status` and `retry_after` come from the response's head.
pub fn read(status: Option<u16>, retry_after: Option<Duration>, body: &str) -> Error {
    let json: Value = parse_json(body).unwrap_or_default();
    let outer = json.get(0).unwrap_or(&json);
    let nested = [&outer["error"], &outer["response"]["error"]].into_iter().find(|e| e.is_object());
    let error = nested.unwrap_or(outer);

    let messages = [&error["message"], &error["error"], &error["detail"]];
    let message = messages.into_iter().filter_map(Value::as_str).find(|text| !text.is_empty());
    // OpenRouter says only that a provider failed, and quotes that provider beside it.
    let message = [message.unwrap_or(body), text_in(&error["metadata"], "raw")].join(" ");

    let details = || elements(&error["details"]);
    let names = ["code", "type", "status"].map(|field| text_in(error, field)).into_iter();
    let names: Vec<&str> = names.chain(details().map(|detail| text_in(detail, "reason"))).collect();
    let names = names.join(" ").to_lowercase();
    let words = format!("{names} {}", message.to_lowercase());
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));

    let retry_after = retry_after.or_else(|| {
        details().find_map(|detail| seconds(text_in(detail, "retryDelay").strip_suffix('s')?))
    });
    let mut quotas = details().flat_map(|detail| elements(&detail["violations"]));
    let is_daily = quotas.any(|quota| text_in(quota, "quotaId").contains("PerDay"));

    let code = status.map(u64::from).or_else(|| inner_status(error, &names)).unwrap_or(500);
    let kind = match code {
        _ if is_daily || says(QUOTA) => ErrorKind::Quota,
        429 => ErrorKind::RateLimit,
        402 if retry_after.is_some() => ErrorKind::RateLimit,
        402 => ErrorKind::Quota,
        _ if code == 413 || says(OVERFLOW) => ErrorKind::Overflow,
        _ if matches!(code, 401 | 403) || says(AUTH) => ErrorKind::Auth,
        502..=504 | 520..=529 => ErrorKind::Unavailable,
        408 | 409 | 500.. => ErrorKind::Transient,
        _ => ErrorKind::Invalid,
    };
    let source =
        status.map_or_else(|| "the reply failed".into(), |status| format!("HTTP {status}"));
    let text = format!("{source}: {message}");
    let error = Error::new(kind, text.trim_end().trim_end_matches(':'));
    match retry_after {
        Some(delay) => error.with_retry_after(delay),
        None => error,
    }
}

fn inner_status(error: &Value, names: &str) -> Option<u64> {
    let code = error["code"].as_u64().or_else(|| text_in(error, "code").parse().ok());
    let by_name = || NAMES.iter().find(|(name, _)| names.contains(name)).map(|&(_, status)| status);
    code.filter(|code| (400..600).contains(code)).or_else(by_name)
}

/// A number of seconds, which may have a fraction.
pub fn seconds(number: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(number.trim().parse().ok()?).ok()
}
