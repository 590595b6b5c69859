//! Turns what went wrong on the way into an error that a person can act on.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use reqwest::{Response, StatusCode, Url};
use secrecy::ExposeSecret;

use super::Endpoint;
use crate::wire::refusal;
use crate::{Error, ErrorKind};

const MAX_ERROR_BODY: usize = 64 << 10;
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_CAUSE_CHARS: usize = 500;

/// A shorter key is a placeholder for a local server, and hiding it would garble messages.
const MIN_SECRET: usize = 5;

pub fn stalled(patience: Duration) -> Error {
    Error::new(ErrorKind::Transient, format!("the reply stalled: no progress for {patience:?}"))
}

/// A request that got no response.
pub fn unsent(error: reqwest::Error, url: &Url, has_answered: bool) -> Error {
    let error = error.without_url();
    let kind = match (error.is_connect(), has_answered) {
        (true, false) => ErrorKind::Unreachable,
        (true, true) => ErrorKind::Unavailable,
        (false, _) => ErrorKind::Transient,
    };
    let what = if error.is_connect() { "cannot connect to" } else { "no response from" };
    Error::new(kind, format!("{what} {}: {}", shown(url), root_cause(&error)))
}

/// Passes a response that is a stream, and reads any other as an error.
pub async fn check(mut response: Response) -> Result<Response, Error> {
    let (status, headers) = (response.status(), response.headers());
    let media_type = header(headers, "content-type").unwrap_or_default();
    let is_document =
        ["text/html", "application/json"].iter().any(|one| media_type.starts_with(one));
    if status.is_success() && !is_document {
        return Ok(response);
    }
    if status.is_redirection() {
        let to = header(headers, "location").and_then(|to| response.url().join(to).ok());
        let to = to.as_ref().map_or_else(|| "nowhere".into(), shown);
        let message = format!(
            "the endpoint redirects to {to}; redirects are not followed, so correct the base URL"
        );
        return Err(Error::new(ErrorKind::Invalid, message));
    }
    let should_retry = header(headers, "x-should-retry").and_then(|verdict| verdict.parse().ok());
    let (retry_after, url) = (retry_after(headers), shown(response.url()));
    let body = error_body(&mut response).await;

    if status.is_success() {
        let is_error = serde_json::from_str::<serde_json::Value>(&body)
            .is_ok_and(|json| !json["error"].is_null());
        let message =
            format!("{url} answered with a document, not a stream of events; check the base URL");
        return Err(if is_error {
            refusal::in_stream(&body)
        } else {
            Error::new(ErrorKind::Invalid, message)
        });
    }
    let mut error = refusal::read(Some(status.as_u16()), retry_after, &body);
    if matches!(status, StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED) {
        error = error.map_message(|why| {
            format!("check the model's name and the base URL: {url} gave {why}")
        });
    }
    Err(error.with_verdict(should_retry))
}

/// As much of the body as comes soon. The status alone will do if none does.
async fn error_body(response: &mut Response) -> String {
    let mut body = Vec::new();
    let read = async {
        while body.len() < MAX_ERROR_BODY
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    tokio::time::timeout(ERROR_BODY_TIMEOUT, read).await.ok();
    String::from_utf8_lossy(&body).into_owned()
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let in_milliseconds = header(headers, "retry-after-ms").and_then(refusal::seconds);
    in_milliseconds.map(|delay| delay / 1000).or_else(|| {
        let when = header(headers, "retry-after")?;
        let until = || httpdate::parse_http_date(when).ok()?.duration_since(SystemTime::now()).ok();
        refusal::seconds(when).or_else(until)
    })
}

/// Makes one line of `error` that names the model, holds no secret, and says what to do.
pub fn explain(error: Error, model: &str, endpoint: &Endpoint) -> Error {
    let variable = endpoint.key_variable;
    let key = endpoint.key.as_ref().map(ExposeSecret::expose_secret);
    let mentions = |word| error.to_string().contains(word);
    let advice = match error.kind() {
        ErrorKind::Auth if key.is_none() => format!("; no key was sent, so set {variable}"),
        ErrorKind::Auth => format!("; check {variable}"),
        ErrorKind::Quota => "; check the account's credit and quota".into(),
        ErrorKind::Unreachable if mentions("certificate") => {
            "; to trust a private authority, set SSL_CERT_FILE".into()
        }
        ErrorKind::Unreachable => {
            "; check the base URL, any proxy, and that the server is up".into()
        }
        ErrorKind::Invalid | ErrorKind::Transient if mentions("image") => {
            "; if this model takes no images, set `images = false` for it".into()
        }
        _ => String::new(),
    };
    error.map_message(|mut cause| {
        for secret in [key, endpoint.url.password()].into_iter().flatten() {
            if secret.len() >= MIN_SECRET {
                cause = cause.replace(secret, "[hidden]");
            }
        }
        let words = cause
            .split(|c: char| c.is_whitespace() || c.is_control())
            .filter(|word| !word.is_empty());
        let line: String =
            words.flat_map(|word| word.chars().chain([' '])).take(MAX_CAUSE_CHARS).collect();
        format!("{model}: {}{advice}", line.trim_end_matches([' ', '.']))
    })
}

/// `url` without the parts that may hold credentials.
fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// The innermost error, which is the one that says what happened.
pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
