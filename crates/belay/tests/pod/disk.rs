//! A journal of one's own, which can be slow, full or stalled, and can lose its host at any write.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use belay::journal::{Batch, BoxFuture, Head, Journal, Memory, Record};
use belay::{Error, ErrorKind};
use tokio::sync::watch;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Health {
    #[default]
    Good,
    Slow(Duration),
    Full,
    /// It stores a batch, and then reports an error.
    Unsure,
    Stalled,
    /// Its host was killed.
    Dead,
}

/// A boundary is the instant before a batch is stored, or the one before its host hears of that.
#[derive(Default)]
struct Boundaries {
    passed: u64,
    fatal: BTreeSet<u64>,
}

type Staged = Vec<(String, Arc<Batch>)>;

#[derive(Clone, Default)]
pub struct Disk {
    stored: Memory,
    /// Batches that are not synced, which the death of the host takes, as a power cut would.
    staged: Arc<Mutex<Staged>>,
    health: watch::Sender<Health>,
    boundaries: Arc<Mutex<Boundaries>>,
}

impl Disk {
    pub fn set(&self, health: Health) {
        self.health.send_modify(|now| *now = if *now == Health::Dead { *now } else { health });
    }

    /// As when the host is killed: nothing more reaches the disk. Gives it as the next host sees it.
    pub fn unplug(&self) -> Self {
        self.set(Health::Dead);
        Self { health: watch::Sender::default(), staged: Arc::default(), ..self.clone() }
    }

    pub fn boundaries_passed(&self) -> u64 {
        self.boundaries.lock().unwrap().passed
    }

    pub fn die_at(&self, boundary: u64) {
        self.boundaries.lock().unwrap().fatal.insert(boundary);
    }

    pub async fn dead(&self) {
        self.health.subscribe().wait_for(|now| *now == Health::Dead).await.unwrap();
    }

    async fn pass_boundary(&self) {
        let is_fatal = {
            let Boundaries { passed, fatal } = &mut *self.boundaries.lock().unwrap();
            *passed += 1;
            fatal.contains(&(*passed - 1))
        };
        if is_fatal {
            self.set(Health::Dead);
            pending().await
        }
    }

    async fn sync(&self, pod: &str) -> Result<(), Error> {
        let staged = Vec::from_iter(self.staged.lock().unwrap().extract_if(.., |it| it.0 == pod));
        for (_, batch) in staged {
            self.stored.append(pod, batch).await?;
        }
        Ok(())
    }

    async fn ready(&self) -> Health {
        let health = *self.health.borrow();
        if let Health::Slow(delay) = health {
            tokio::time::sleep(delay).await;
        }
        let answers = |now: &Health| !matches!(now, Health::Stalled | Health::Dead);
        *self.health.subscribe().wait_for(answers).await.unwrap()
    }
}

type Answer<'a, T> = BoxFuture<'a, Result<T, Error>>;

impl Journal for Disk {
    fn name(&self) -> String {
        "the test disk".into()
    }

    fn claim<'a>(&'a self, pod: &'a str) -> Answer<'a, u64> {
        Box::pin(async move {
            self.sync(pod).await?;
            self.stored.claim(pod).await
        })
    }

    fn append<'a>(&'a self, pod: &'a str, batch: Arc<Batch>) -> Answer<'a, ()> {
        Box::pin(async move {
            let health = self.ready().await;
            if health == Health::Full {
                return Err(Error::new(ErrorKind::Storage, "the disk is full"));
            }
            self.pass_boundary().await;
            self.sync(pod).await?;
            self.stored.append(pod, batch).await?;
            self.pass_boundary().await;
            match health {
                Health::Unsure => Err(Error::new(ErrorKind::Storage, "the disk is unsure")),
                _ => Ok(()),
            }
        })
    }

    fn stage<'a>(&'a self, pod: &'a str, batch: Arc<Batch>) -> Answer<'a, bool> {
        Box::pin(async move {
            if self.ready().await != Health::Good {
                return self.append(pod, batch).await.map(|()| true);
            }
            self.staged.lock().unwrap().push((pod.into(), batch));
            self.pass_boundary().await;
            Ok(false)
        })
    }

    fn head<'a>(&'a self, pod: &'a str) -> Answer<'a, Option<Head>> {
        self.stored.head(pod)
    }

    /// In short pages, which a journal is free to give.
    fn read<'a>(&'a self, pod: &'a str, after: u64) -> Answer<'a, Vec<Record>> {
        Box::pin(async move {
            let mut page = self.stored.read(pod, after).await?;
            page.truncate(100);
            Ok(page)
        })
    }

    fn post<'a>(&'a self, pod: &'a str, body: String) -> Answer<'a, ()> {
        self.stored.post(pod, body)
    }

    fn mail<'a>(&'a self, pod: &'a str) -> Answer<'a, Vec<Record>> {
        Box::pin(async move {
            self.ready().await;
            self.stored.mail(pod).await
        })
    }
}
