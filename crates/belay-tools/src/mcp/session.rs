//! All that one try at a server has opened, and so must close.

use std::future::pending;
use std::time::Duration;

use anyhow::Result;
use belay::call::Keepers;
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningServiceCancellationToken,
    ServiceError,
};
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::{Peer, RoleClient};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::client::Client;
use super::connect::{Target, over_http};
use super::process::Process;

const CLOSING: Duration = Duration::from_millis(500);
/// How long the last replies of a program that has exited may take to be read.
const LAST_WORDS: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Session {
    process: Option<Process>,
    /// What closes the connection, and what says that it has closed.
    connection: Option<(RunningServiceCancellationToken, CancellationToken)>,
}

impl Session {
    pub async fn open(
        &mut self,
        target: Target,
        keepers: &Keepers,
        client: Client,
        mode: ClientLifecycleMode,
    ) -> Result<Peer<RoleClient>> {
        let service = match target {
            Target::Program(command) => {
                let (process, pipes) = Process::start(keepers.clone(), command)?;
                self.process = Some(process);
                client.serve_with_lifecycle(pipes, mode).await?
            }
            Target::Endpoint(url, headers) => {
                client.serve_with_lifecycle(over_http(url, headers).await?, mode).await?
            }
        };
        let (peer, closed) = (service.peer().clone(), CancellationToken::new());
        self.connection = Some((service.cancellation_token(), closed.clone()));
        tokio::spawn(async move {
            let _closed = closed.drop_guard();
            service.waiting().await
        });
        Ok(peer)
    }

    /// Waits until the server is gone. Cancel safe.
    pub async fn hung_up(&mut self) {
        let Some((_, closed)) = &self.connection else { return };
        let exit = self.process.as_ref().map(Process::exited);
        let exited = async {
            let Some(exit) = exit else { return pending().await };
            exit.await;
            sleep(LAST_WORDS).await;
        };
        closed.run_until_cancelled(exited).await;
    }

    /// Says how the program ended, if it did so unforced, and what it wrote to stderr.
    pub async fn close(&mut self) -> (Option<String>, String) {
        if let Some((close, closed)) = self.connection.take() {
            close.cancel();
            let _ = timeout(CLOSING, closed.cancelled()).await;
        }
        let Some(process) = self.process.take() else { return Default::default() };
        process.end().await
    }
}

/// Whether `error` says no more than that the other end went away.
pub fn is_hang_up(error: &anyhow::Error) -> bool {
    use ClientInitializeError::{ConnectionClosed, TransportError};
    use ServiceError::{TransportClosed, TransportSend};
    matches!(error.downcast_ref(), Some(ConnectionClosed(_) | TransportError { .. }))
        || matches!(error.downcast_ref(), Some(TransportClosed | TransportSend(_)))
}

/// `error` without the names of the Rust types that it passed through.
pub fn describe(error: &anyhow::Error) -> String {
    let transport = match (error.downcast_ref(), error.downcast_ref()) {
        (Some(ClientInitializeError::TransportError { error, .. }), _)
        | (_, Some(ServiceError::TransportSend(error))) => &error.error,
        (_, Some(ServiceError::TransportClosed)) => return "it hung up".into(),
        _ => return format!("{error:#}"),
    };
    match transport.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) => {
            anyhow::Chain::new(error).last().map(ToString::to_string).unwrap_or_default()
        }
        Some(StreamableHttpError::AuthRequired(_)) => {
            "it wants a token (HTTP 401): set one in `headers`".into()
        }
        _ => transport.to_string(),
    }
}
