//! Sends a method: it is stored, the pod's worker is rung or one is woken, and the reply is stored.

use std::time::Duration;

use belay::{Done, Error, ErrorKind, Method, Reply, State, root_of};
use tokio::time::{Instant, timeout};

use super::Cluster;
use crate::Result;
use crate::bell::{Ear, LOOK_AGAIN, unique};
use crate::order::{Answer, Order, stopped};

/// How many orders of one tree may wait for replies. Stops are taken all the same.
const MAX_UNANSWERED: i64 = 1000;
/// How long a method that a pod answers promptly waits for a worker.
const PATIENCE: Duration = Duration::from_secs(60);

/// An order that is stored, and so has its place among its pod's.
pub(super) struct Sent {
    cluster: Cluster,
    pod: String,
    token: String,
    ear: Ear,
    /// If no worker had the tree: the attempt that had it last.
    asleep_since: Option<i64>,
    is_prompt: bool,
    is_shutdown: bool,
}

const MAY_YET: &str = "the method is stored, and may yet take effect";

fn unheard(error: Error) -> Error {
    Error::new(error.kind(), format!("{error}; {MAY_YET}"))
}

impl Cluster {
    pub(super) async fn send(&self, pod: &str, order: Order) -> Result<Sent> {
        let (token, method) = (unique(), &order.method);
        let ear = self.bell.ear(format!("order {token}"), 1);
        let is_shutdown = matches!(method, Method::Shutdown {});
        let is_stop = is_shutdown || matches!(method, Method::Pause { .. } | Method::Cancel { .. });
        let room = if is_stop { i64::MAX } else { MAX_UNANSWERED };
        let body = serde_json::to_string(&order).map_err(|e| Error::new(ErrorKind::Invalid, e))?;
        let sql = "SELECT * FROM belay.send($1, $2, $3, $4, $5, $6, $7)";
        let (root, sender, starts) = (root_of(pod), &self.bell.channel, order.start.is_some());
        let sent =
            self.db.query(sql, &[&root, &pod, &token, sender, &body, &starts, &room]).await?;
        let asleep_since = match sent.first().map(|row| (row.get(0), row.get(1))) {
            Some(("hosted", _)) => None,
            Some(("asleep", attempt)) => attempt,
            Some(("full", _)) => {
                let message = format!("{MAX_UNANSWERED} requests to `{root}` wait for replies");
                return Err(Error::new(ErrorKind::Full, message));
            }
            _ => return Err(stopped()),
        };
        let is_prompt = match method {
            Method::Run(input) => !input.wait,
            method => *method != Method::Pause { gentle: true },
        };
        let (cluster, pod) = (self.clone(), pod.into());
        Ok(Sent { cluster, pod, token, ear, asleep_since, is_prompt, is_shutdown })
    }
}

impl Sent {
    pub async fn reply(mut self) -> Result<Reply> {
        let cluster = self.cluster.clone();
        if self.asleep_since.is_some()
            && let Err(error) = cluster.wake(root_of(&self.pod)).await
            && self.take_back().await?
        {
            return Err(error);
        }
        let patience = if self.is_prompt { PATIENCE } else { Duration::MAX };
        let Ok(answer) = timeout(patience, self.answer()).await else {
            let then = if self.take_back().await? { "nothing was done" } else { MAY_YET };
            let (pod, seconds) = (&self.pod, PATIENCE.as_secs());
            let message = format!("no worker has answered for `{pod}` in {seconds} s; {then}");
            return Err(Error::new(ErrorKind::Storage, message));
        };
        match answer {
            Err(error) if self.is_shutdown && error.kind() == ErrorKind::Stopped => {
                Ok(Reply::Done(Done { status: State::Stopped, ..Done::default() }))
            }
            answer => answer,
        }
    }

    /// Whether the order is gone, and no worker can have seen it.
    async fn take_back(&self) -> Result<bool> {
        let (root, sql) = (root_of(&self.pod), "SELECT belay.take_back($1, $2, $3)");
        self.cluster.db.value(sql, &[&root, &self.token, &self.asleep_since]).await.map_err(unheard)
    }

    async fn answer(&mut self) -> Result<Reply> {
        // Someone may have ended the workflow by hand.
        let mut nudge = self.asleep_since.is_none().then(|| Instant::now() + PATIENCE / 2);
        loop {
            let _ = timeout(LOOK_AGAIN, self.ear.ring()).await;
            let sql = "SELECT reply FROM belay.orders WHERE token = $1";
            let rows = self.cluster.db.query(sql, &[&self.token]).await.map_err(unheard)?;
            if let Some(reply) = rows.first().ok_or_else(stopped)?.get::<_, Option<&str>>(0) {
                let answer = serde_json::from_str::<Answer>(reply);
                return Ok(answer.map_err(|error| Error::new(ErrorKind::Connection, error))??);
            }
            if nudge.take_if(|due| *due <= Instant::now()).is_some() {
                let (cluster, root) = (self.cluster.clone(), root_of(&self.pod).to_owned());
                tokio::spawn(async move { cluster.wake(&root).await });
            }
        }
    }
}
