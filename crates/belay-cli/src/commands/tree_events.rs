//! The events of a pod that is hosted here, and of all its descendants, as one stream.

use std::sync::Arc;

use belay::{Event, Events};
use futures_util::stream::{BoxStream, SelectAll, StreamExt};
use tokio::sync::mpsc;

use crate::host::Watcher;

type Next = Result<Event, belay::Error>;

pub struct TreeEvents {
    starting: mpsc::Receiver<(Arc<str>, Events)>,
    pods: SelectAll<BoxStream<'static, Next>>,
}

impl TreeEvents {
    pub fn new() -> (Self, Watcher) {
        let (watcher, starting) = mpsc::channel(256);
        (Self { starting, pods: SelectAll::new() }, watcher)
    }

    /// A descendant's questions come in its own stream, so their repeats are left out.
    pub fn add(&mut self, pod: Arc<str>, events: Events) {
        let is_own = move |event: &Next| {
            std::future::ready(event.as_ref().map_or(true, |event| event.pod == pod))
        };
        self.pods.push(events.into_stream().filter(is_own).boxed());
    }

    /// `None` once every pod has stopped. Cancel safe.
    pub async fn next(&mut self) -> Option<Next> {
        loop {
            tokio::select! {
                biased;
                Some((pod, events)) = self.starting.recv() => self.add(pod, events),
                event = self.pods.next() => return event,
            }
        }
    }
}
