//! Hears PostgreSQL's notifications for this process, on one channel, and passes them on by topic.
//!
//! A ring is a hint: what it tells of is in a table, or can be done without.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::broadcast;
use tokio::time::sleep;
use tokio_postgres::AsyncMessage;
use tokio_util::task::AbortOnDropHandle;

use crate::postgres::{Server, TRY_AGAIN};

/// How often the tables are read unasked, in case a ring was missed.
pub(crate) const LOOK_AGAIN: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
struct Topics(Arc<Mutex<HashMap<String, broadcast::Sender<String>>>>);

impl Topics {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, broadcast::Sender<String>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Bell {
    pub channel: String,
    topics: Topics,
    _listener: AbortOnDropHandle<()>,
}

/// A name that nothing else has, even if the embedder has seeded this thread's generator.
pub(crate) fn unique() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

impl Bell {
    pub fn new(server: Arc<Server>) -> Self {
        let (channel, topics) = (format!("belay_{}", unique()), Topics::default());
        let (command, heard) = (format!("LISTEN {channel}"), topics.clone());
        let listener = tokio::spawn(async move {
            loop {
                if let Err(error) = listen(&server, &command, &heard).await {
                    tracing::debug!("cannot listen to {server}: {error}");
                }
                sleep(TRY_AGAIN).await;
            }
        });
        Self { channel, topics, _listener: AbortOnDropHandle::new(listener) }
    }

    /// Hears `topic` from now on. Past `backlog` rings that it has not taken, it misses some.
    pub fn ear(&self, topic: String, backlog: usize) -> Ear {
        let mut topics = self.topics.lock();
        let rings = topics.entry(topic.clone()).or_insert_with(|| broadcast::Sender::new(backlog));
        Ear { rings: rings.subscribe(), topics: self.topics.clone(), topic }
    }
}

async fn listen(
    server: &Server,
    command: &str,
    topics: &Topics,
) -> Result<(), tokio_postgres::Error> {
    let (client, mut connection) = server.config.connect(server.tls.clone()).await?;
    let begin = async {
        client.batch_execute(command).await?;
        // For whatever was missed until now.
        topics.lock().values().for_each(|rings| drop(rings.send(String::new())));
        Ok(())
    };
    let pass_on = async {
        while let Some(message) = poll_fn(|cx| connection.poll_message(cx)).await {
            if let AsyncMessage::Notification(ring) = message?
                && let Some((topic, news)) = ring.payload().split_once('\n')
                && let Some(rings) = topics.lock().get(topic)
            {
                let _ = rings.send(news.into());
            }
        }
        Ok(())
    };
    tokio::select! {
        Err(error) = begin => Err(error),
        ended = pass_on => ended,
    }
}

pub(crate) struct Ear {
    rings: broadcast::Receiver<String>,
    topics: Topics,
    topic: String,
}

impl Ear {
    /// The next ring's news. If that is empty, look in the tables. Cancel safe.
    pub async fn ring(&mut self) -> String {
        self.rings.recv().await.unwrap_or_default()
    }
}

impl Drop for Ear {
    fn drop(&mut self) {
        let mut topics = self.topics.lock();
        // Given up under the lock, or two ears that go at once could each leave it to the other.
        self.rings = broadcast::Sender::new(1).subscribe();
        if topics.get(&self.topic).is_some_and(|rings| rings.receiver_count() == 0) {
            topics.remove(&self.topic);
        }
    }
}
