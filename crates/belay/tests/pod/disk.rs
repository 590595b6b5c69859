//! A journal of one's own, which can be slow, full or stalled.

use std::sync::Arc;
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
    Stalled,
}

#[derive(Clone, Default)]
pub struct Disk {
    stored: Memory,
    health: watch::Sender<Health>,
}

impl Disk {
    pub fn set(&self, health: Health) {
        self.health.send_replace(health);
    }

    /// As when the host is killed: nothing more reaches the disk. Gives it as the next host sees it.
    pub fn unplug(&self) -> Self {
        self.set(Health::Stalled);
        Self { stored: self.stored.clone(), health: watch::Sender::default() }
    }

    async fn ready(&self) -> Result<(), Error> {
        let health = *self.health.borrow();
        if let Health::Slow(delay) = health {
            tokio::time::sleep(delay).await;
        }
        match *self.health.subscribe().wait_for(|now| *now != Health::Stalled).await.unwrap() {
            Health::Full => Err(Error::new(ErrorKind::Storage, "the disk is full")),
            _ => Ok(()),
        }
    }
}

type Answer<'a, T> = BoxFuture<'a, Result<T, Error>>;

impl Journal for Disk {
    fn name(&self) -> String {
        "the test disk".into()
    }

    fn claim<'a>(&'a self, pod: &'a str) -> Answer<'a, u64> {
        self.stored.claim(pod)
    }

    fn append<'a>(&'a self, pod: &'a str, batch: Arc<Batch>) -> Answer<'a, ()> {
        Box::pin(async move {
            self.ready().await?;
            self.stored.append(pod, batch).await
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
        self.stored.mail(pod)
    }
}
