//! Tells a pod's watchers what happens, for as long as it has any. Others cost no notification.

use std::time::Duration;

use belay::{Events, root_of};
use futures_util::FutureExt;
use tokio::time::sleep;

use crate::Postgres;
use crate::pieces::Place;

/// PostgreSQL commits notifications one at a time, so a stream's pieces go in bunches.
const BREATH: Duration = Duration::from_millis(25);
const MAX_BUNCH: usize = 256;

const RING: &str = "
    SELECT belay.ring(channel, 'pod ' || pod, piece)
    FROM belay.watchers, unnest($3::text[]) WITH ORDINALITY AS pieces (piece, number)
    WHERE root = $1 AND pod = $2 AND until > now() ORDER BY number";

/// `events` begin after the entry `after`.
pub(super) async fn relay(db: Postgres, pod: String, mut events: Events, after: u64) {
    let mut place = Place::after(after);
    loop {
        let mut pieces = Vec::new();
        let mut next = events.next().await;
        if !matches!(next, Some(Ok(_))) {
            return;
        }
        while let Some(Ok(event)) = next {
            match event.seq {
                Some(_) => drop(place.recorded(event)),
                None => place.cut(event.kind, &mut pieces),
            }
            next = if pieces.len() < MAX_BUNCH {
                events.next().now_or_never().flatten()
            } else {
                None
            };
        }
        pieces.push(place.mark());
        let pieces = Vec::from_iter(pieces.iter().flat_map(serde_json::to_string));
        if let Err(error) = db.query(RING, &[&root_of(&pod), &pod, &pieces]).await {
            tracing::debug!(pod, "its watchers miss some live events: {error}");
        }
        sleep(BREATH).await;
    }
}
