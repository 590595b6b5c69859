//! An axum service with a pod for each ticket, server-sent events that survive a reconnect, and a
//! graceful shutdown. `main` plays a customer, and restarts the service in mid-answer.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, ensure};
use axum::Router;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Sse, sse};
use axum::routing::post;
use belay::model::scripted::{Script, Step};
use belay::{Error, ErrorKind, Event, EventKind, Model, Pod, PodHandle, Result, Sqlite};
use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt};
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

struct Desk {
    model: Model,
    journal: Sqlite,
    /// `None` once the desk has closed.
    pods: Mutex<Option<HashMap<u64, PodHandle>>>,
}

impl Desk {
    /// The ticket's pod: running, reopened from the journal, or new.
    async fn pod(&self, ticket: u64) -> Result<PodHandle, Error> {
        let mut pods = self.pods.lock().await;
        let pods = pods.as_mut().ok_or(Error::new(ErrorKind::Stopped, "the desk has closed"))?;
        if let Some(pod) = pods.get(&ticket) {
            return Ok(pod.clone());
        }
        let pod = Pod::builder(format!("ticket-{ticket}"), self.model.clone());
        let pod = pod.journal(self.journal.clone()).spawn().await?;
        if pod.status().summary.status == belay::State::Paused {
            pod.resume().await?;
        }
        Ok(pods.entry(ticket).or_insert(pod).clone())
    }

    /// Interrupts every turn, which also ends the event streams. Each reopens paused.
    async fn close(&self) {
        let pods = self.pods.lock().await.take().unwrap_or_default();
        for error in join_all(pods.values().map(PodHandle::shutdown)).await {
            error.unwrap_or_else(|error| eprintln!("{error}"));
        }
    }
}

fn refusal(error: Error) -> (StatusCode, String) {
    let status = match error.kind() {
        ErrorKind::Invalid => StatusCode::BAD_REQUEST,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    (status, error.to_string())
}

/// Answers once the message would survive a crash, and does not wait for the model.
async fn write(desk: State<Arc<Desk>>, Path(ticket): Path<u64>, text: String) -> impl IntoResponse {
    let accepted = async { desk.pod(ticket).await?.run(text).await };
    accepted.await.map(|_| StatusCode::ACCEPTED).map_err(refusal)
}

/// An event's `seq` is its SSE id, which a browser sends back when it reconnects.
async fn watch(
    desk: State<Arc<Desk>>,
    Path(ticket): Path<u64>,
    sent: HeaderMap,
) -> impl IntoResponse {
    let after = sent.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok());
    let as_sse = |event: Result<Event, Error>| -> Result<_> {
        let event = event?;
        let sse = sse::Event::default().data(serde_json::to_string(&event)?);
        Ok(if let Some(seq) = event.seq { sse.id(seq.to_string()) } else { sse })
    };
    let events = desk.pod(ticket).await.map(|pod| pod.events_after(after.unwrap_or(0)));
    events.map(|events| Sse::new(events.into_stream().map(as_sse))).map_err(refusal)
}

/// Serves until `stop`, which a real service would cancel on a signal.
async fn serve(
    listener: TcpListener,
    model: Model,
    journal: Sqlite,
    stop: CancellationToken,
) -> Result<()> {
    let desk = Arc::new(Desk { model, journal, pods: Mutex::new(Some(HashMap::new())) });
    let app = Router::new().route("/tickets/{ticket}", post(write).get(watch));
    let server = axum::serve(listener, app.with_state(desk.clone()));
    let closed = async move {
        stop.cancelled().await;
        desk.close().await;
    };
    Ok(server.with_graceful_shutdown(closed).await?)
}

#[tokio::main]
async fn main() -> Result<()> {
    let script = Script::new([Step::text("Let me").and_stall(), Step::text("It ships today.")]);
    let home = tempfile::tempdir()?;
    let (mut last_id, mut story) = (String::from("0"), Vec::new());
    for is_first_run in [true, false] {
        let (listener, stop) = (TcpListener::bind("127.0.0.1:0").await?, CancellationToken::new());
        let url = format!("http://{}/tickets/7", listener.local_addr()?);
        let http = belay::model::http_client(&url.parse()?).await?.no_proxy().build()?;
        let journal = Sqlite::open(home.path().join("tickets.db"))?;
        let service = tokio::spawn(serve(listener, script.model(), journal, stop.clone()));
        if is_first_run {
            http.post(&url).body("Where is my order?").send().await?.error_for_status()?;
        }
        let response = http.get(&url).header("last-event-id", &last_id).send().await?;
        let mut events = sse_stream::SseStream::new(reqwest::Body::from(response));
        while let Some(sse) = events.try_next().await? {
            last_id = sse.id.unwrap_or(last_id);
            match serde_json::from_str::<Event>(&sse.data.context("no data")?)?.kind {
                EventKind::User { text, .. } => story.push(text),
                EventKind::Text { text } => {
                    story.push(text);
                    if is_first_run {
                        stop.cancel();
                    }
                }
                EventKind::TurnEnd { reason, .. } => {
                    story.push(format!("({reason})"));
                    stop.cancel();
                }
                _ => {}
            }
        }
        service.await??;
    }
    println!("{}", story.join("\n"));
    ensure!(story == ["Where is my order?", "Let me", "(paused)", "It ships today.", "(finished)"]);
    Ok(())
}
