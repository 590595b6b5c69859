//! Follows a pod's events: recorded ones from the journal, and live ones from its worker.

use belay::{Event, StoredPod, root_of, rpc};
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval};
use tokio_util::sync::CancellationToken;

use super::Cluster;
use crate::Result;
use crate::bell::LOOK_AGAIN;
use crate::pieces::{Piece, Place};

/// Pieces that wait while the journal is read.
const BACKLOG: usize = 1024;

struct Watch<'a> {
    cluster: &'a Cluster,
    pod: &'a str,
    place: Place,
    /// The last entry that was read, which need not be an event.
    read: u64,
    lines: &'a mpsc::Sender<String>,
}

/// Sends a line for each event after `after`, until the pod has stopped or `gone` is cancelled.
pub(super) async fn follow(
    cluster: &Cluster,
    pod: &str,
    after: u64,
    lines: &mpsc::Sender<String>,
    gone: &CancellationToken,
) -> Result {
    let mut ear = cluster.bell.ear(format!("pod {pod}"), BACKLOG);
    let mut watch = Watch { cluster, pod, place: Place::after(after), read: after, lines };
    let mut renewal = interval(LOOK_AGAIN);
    renewal.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let news = tokio::select! {
            biased;
            () = gone.cancelled() => return watch.catch_up().await,
            _ = renewal.tick() => String::new(),
            news = ear.ring() => news,
        };
        if let Ok(piece) = serde_json::from_str(&news) {
            watch.take(piece).await?;
            continue;
        }
        let (root, sql) = (root_of(pod), "SELECT belay.watch($1, $2, $3)");
        let is_up: bool = cluster.db.value(sql, &[&root, &pod, &cluster.bell.channel]).await?;
        watch.catch_up().await?;
        if !is_up {
            return Ok(());
        }
    }
}

impl Watch<'_> {
    async fn take(&mut self, piece: Piece) -> Result {
        if piece.after > self.read {
            self.catch_up().await?;
        }
        let live = self.place.join(piece);
        let event = live.map(|kind| Event { kind, pod: self.pod.into(), seq: None, time_ms: None });
        self.send(event).await;
        Ok(())
    }

    async fn catch_up(&mut self) -> Result {
        let stored = StoredPod::open(self.cluster.db.clone(), self.pod).await?;
        let mut transcript = stored.transcript(self.read);
        self.read = self.read.max(stored.head().last_seq);
        while let Some(events) = transcript.next_page().await? {
            for event in events {
                let unseen = self.place.recorded(event);
                self.send(unseen).await;
            }
        }
        Ok(())
    }

    async fn send(&self, event: Option<Event>) {
        let Some(event) = event else { return };
        let _ = self.lines.send(rpc::request(None, "event", event)).await;
    }
}
