//! A provider that speaks one of the wire formats over HTTP.

pub mod client;
mod failure;
mod stream;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, Response, Url};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::OnceCell;

use crate::wire::{self, Target};
use crate::{Conversation, Draft, Error, ErrorKind, Provider, Stop};

/// Where requests go.
pub struct Endpoint {
    pub url: Url,
    pub key: Option<SecretString>,
    /// Where a user would put the key.
    pub key_variable: &'static str,
    pub stall_timeout: Duration,
}

pub struct Remote {
    target: Arc<Target>,
    endpoint: Endpoint,
    client: OnceCell<Client>,
    /// Tells an outage, which is worth waiting out, from a mistyped URL.
    has_answered: AtomicBool,
}

impl Provider for Remote {
    fn reply<'a>(
        &'a self,
        conversation: &'a Conversation,
        draft: &'a mut Draft<'_>,
    ) -> BoxFuture<'a, Result<Stop, Error>> {
        Box::pin(async move {
            let outcome = self.attempt(conversation, draft).await;
            outcome.map_err(|error| failure::explain(error, &self.target.id, &self.endpoint))
        })
    }
}

impl Remote {
    pub fn new(target: Target, endpoint: Endpoint) -> Self {
        let (client, has_answered) = Default::default();
        Self { target: Arc::new(target), endpoint, client, has_answered }
    }

    async fn attempt(
        &self,
        conversation: &Conversation,
        draft: &mut Draft<'_>,
    ) -> Result<Stop, Error> {
        let patience = self.endpoint.stall_timeout;
        let response = tokio::time::timeout(patience, self.send(conversation)).await;
        let response = response.map_err(|_| failure::stalled(patience))??;
        let stop = stream::read(response, (self.target.wire.decoder)(), patience, draft).await?;
        wire::restore_names(draft, conversation.tools());
        Ok(stop)
    }

    /// Sends the request, and returns the response if it is a stream.
    async fn send(&self, conversation: &Conversation) -> Result<Response, Error> {
        let url = &self.endpoint.url;
        let client = self.client.get_or_try_init(|| client::build(url)).await?;
        let headers = self.headers()?;
        let post = || {
            let body = client::body(conversation.encoded.body(conversation, &self.target));
            client.post(url.clone()).headers(headers.clone()).body(body).send()
        };
        let has_answered = self.has_answered.load(Ordering::Relaxed);
        let response = match post().await {
            // A kept connection can close just as it is reused: llama.cpp offers to keep each one,
            // and then does not. That is no failure of the server's, so it costs no retry.
            Err(error) if has_answered && !error.is_connect() => post().await,
            response => response,
        };
        let response = response.map_err(|error| failure::unsent(error, url, has_answered))?;
        self.has_answered.store(true, Ordering::Relaxed);
        failure::check(response).await
    }

    fn headers(&self) -> Result<HeaderMap, Error> {
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        if let Some((name, version)) = self.target.wire.version_header {
            headers.insert(name, HeaderValue::from_static(version));
        }
        if let Some(key) = &self.endpoint.key {
            let (name, scheme) = self.target.wire.key_header;
            let mut value = HeaderValue::try_from(format!("{scheme}{}", key.expose_secret()))
                .map_err(|_| Error::new(ErrorKind::Auth, "the key cannot be sent in a header"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(headers)
    }
}
