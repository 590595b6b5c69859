//! The HTTP client, and the body that it sends.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use reqwest::{Client, ClientBuilder, Url, redirect};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::sync::OnceCell;

use super::failure::root_cause;
use crate::{Error, ErrorKind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn build(url: &Url) -> Result<Client, Error> {
    http_client(url).await?.build().map_err(unusable)
}

/// The start of an HTTP client for `url`, with belay's TLS set-up. It follows no redirect, and
/// speaks HTTP/1.1 alone, so dropping a request closes its connection.
pub async fn http_client(url: &Url) -> Result<ClientBuilder, Error> {
    let tls = match url.scheme() {
        "https" => trusting_the_system().await?,
        _ => tls()?.with_root_certificates(RootCertStore::empty()).with_no_client_auth(),
    };
    Ok(Client::builder()
        .tls_backend_preconfigured(tls)
        .user_agent(concat!("belay/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        // A redirect would carry the key, and the conversation, to wherever it points.
        .redirect(redirect::Policy::none()))
}

/// Reading the system's certificates blocks, so it is done once, on another thread.
async fn trusting_the_system() -> Result<ClientConfig, Error> {
    static CONFIG: OnceCell<ClientConfig> = OnceCell::const_new();
    let load = || Ok(tls()?.with_platform_verifier().map_err(unusable)?.with_no_client_auth());
    let load = || async move { tokio::task::spawn_blocking(load).await.map_err(unusable)? };
    CONFIG.get_or_try_init(load).await.cloned()
}

fn tls() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, Error> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(unusable)
}

fn unusable(error: impl std::error::Error) -> Error {
    let message = format!(
        "cannot set up HTTPS: {}; check SSL_CERT_FILE and SSL_CERT_DIR",
        root_cause(&error)
    );
    Error::new(ErrorKind::Invalid, message)
}

/// A body of known length, sent from `chunks` without copying them.
pub fn body(chunks: Vec<Bytes>) -> reqwest::Body {
    reqwest::Body::wrap(Chunks(chunks.into_iter()))
}

struct Chunks(std::vec::IntoIter<Bytes>);

impl http_body::Body for Chunks {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.0.next().map(|chunk| Ok(Frame::data(chunk))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.as_slice().iter().map(|chunk| chunk.len() as u64).sum())
    }
}
