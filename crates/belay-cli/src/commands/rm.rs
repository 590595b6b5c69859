//! `belay rm --older-than`.

use std::time::Duration;

use belay::State;

use crate::failure::Result;
use crate::home::Store;
use crate::output::{say, time_at};

/// A tree goes whole or not at all.
pub async fn older_than(store: &Store, age: Duration) -> Result {
    let is_old = |time_ms| time_at(time_ms).elapsed().is_ok_and(|idle| idle >= age);
    let pods = store.list().await?;
    for tree in pods.chunk_by(|_, next| next.parent.is_some()) {
        if tree.iter().all(|pod| pod.status == State::Stopped && is_old(pod.updated_ms)) {
            for pod in tree.iter().rev() {
                store.remove_one(&pod.name, false).await?;
                say(&pod.name)?;
            }
        }
    }
    Ok(store.journal.shrink().await?)
}
