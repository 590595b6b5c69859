//! One attempt's hold on a tree, and the journal that its pods write through.

use std::sync::Arc;

use belay::journal::{Batch, BoxFuture, Head, Journal, Record, fenced};
use belay::{Error, ErrorKind};
use tokio_util::sync::CancellationToken;

use crate::order::{Answer, Order};
use crate::{Cluster, Postgres, Result};

/// An order can be large.
const PAGE: usize = 16;

const LOOK: &str = "
    SELECT ARRAY(SELECT DISTINCT pod FROM belay.watchers WHERE root = $1 AND until > now()), page.*
    FROM belay.trees LEFT JOIN (
        SELECT id, pod, body FROM belay.orders
        WHERE root = $1 AND answered IS NULL AND id > $3 ORDER BY id LIMIT $4
    ) page ON true
    WHERE root = $1 AND attempt = $2 ORDER BY id";

/// The lock keeps a rival from taking the tree between the check and the claim.
const CLAIM: &str = "
    SELECT belay.claim($3)
    FROM (SELECT FROM belay.trees WHERE root = $1 AND attempt = $2 FOR SHARE) still_ours";

#[derive(Clone)]
pub(super) struct Lease {
    pub db: Postgres,
    pub root: String,
    attempt: i64,
    /// A write has failed. No later one is tried, so the journal is as a crash would leave it, and
    /// the next attempt goes on from there.
    pub lost: CancellationToken,
}

pub(super) struct Pending {
    pub id: i64,
    pub pod: String,
    pub order: Result<Order>,
}

pub(super) struct News {
    pub orders: Vec<Pending>,
    pub has_more: bool,
    pub watched: Vec<String>,
}

fn to_json(answer: &Answer) -> Result<String> {
    serde_json::to_string(answer).map_err(|error| Error::new(ErrorKind::Invalid, error))
}

impl Lease {
    /// Fences the tree's last host. `None` if the tree is stopped.
    pub async fn take(cluster: &Cluster, root: String, attempt: i64) -> Result<Option<Self>> {
        let (db, sql) = (cluster.db.clone(), "SELECT belay.take($1, $2, $3)");
        match &*db.value::<String>(sql, &[&root, &attempt, &cluster.bell.channel]).await? {
            "yours" => Ok(Some(Self { db, root, attempt, lost: CancellationToken::new() })),
            "stopped" => Ok(None),
            _ => Err(fenced(&root)),
        }
    }

    /// The next orders after `seen` that have no answer, and which pods are watched.
    pub async fn look(&self, seen: i64) -> Result<News> {
        let rows = self.db.query(LOOK, &[&self.root, &self.attempt, &seen, &(PAGE as i64)]).await?;
        let watched = rows.first().ok_or_else(|| fenced(&self.root))?.get(0);
        let orders = rows.iter().filter_map(|row| {
            let order = serde_json::from_str(row.get::<_, Option<&str>>(3)?).map_err(|error| {
                Error::new(ErrorKind::Invalid, format!("the worker cannot read this: {error}"))
            });
            Some(Pending { id: row.get(1), pod: row.get(2), order })
        });
        Ok(News { orders: orders.collect(), has_more: rows.len() == PAGE, watched })
    }

    pub async fn answer(&self, order: i64, answer: &Answer) -> Result {
        let (sql, reply) = ("SELECT belay.answer($1, $2, $3, $4)", to_json(answer)?);
        self.db.query(sql, &[&self.root, &self.attempt, &order, &reply]).await.map(drop)
    }

    /// Lets go of a tree that stays up, unless an order has come after `seen`.
    pub async fn release(&self, seen: i64) -> Result<bool> {
        let sql = "SELECT belay.release($1, $2, $3, NULL)";
        self.db.value(sql, &[&self.root, &self.attempt, &seen]).await
    }

    /// Lets go of a tree that has stopped, and answers all its orders with `why`.
    pub async fn stop(&self, why: Error) -> Result {
        let (sql, why) = ("SELECT belay.release($1, $2, 0, $3)", to_json(&Err(why.into()))?);
        let was_ours: bool = self.db.value(sql, &[&self.root, &self.attempt, &why]).await?;
        was_ours.then_some(()).ok_or_else(|| fenced(&self.root))
    }
}

impl Journal for Lease {
    fn name(&self) -> String {
        self.db.name()
    }

    fn claim<'a>(&'a self, pod: &'a str) -> BoxFuture<'a, Result<u64>> {
        Box::pin(async move {
            let rows = self.db.query(CLAIM, &[&self.root, &self.attempt, &pod]).await?;
            Ok(rows.first().ok_or_else(|| fenced(pod))?.get::<_, i64>(0).cast_unsigned())
        })
    }

    fn append<'a>(&'a self, pod: &'a str, batch: Arc<Batch>) -> BoxFuture<'a, Result> {
        Box::pin(async move {
            let written = self.lost.run_until_cancelled(self.db.append(pod, batch)).await;
            written.unwrap_or_else(|| Err(fenced(pod))).map_err(|error| {
                self.lost.cancel();
                // The kind that stops a pod. Any other would pause it, until someone resumed it.
                Error::new(ErrorKind::Owned, error)
            })
        })
    }

    fn head<'a>(&'a self, pod: &'a str) -> BoxFuture<'a, Result<Option<Head>>> {
        self.db.head(pod)
    }

    fn read<'a>(&'a self, pod: &'a str, after: u64) -> BoxFuture<'a, Result<Vec<Record>>> {
        self.db.read(pod, after)
    }

    fn post<'a>(&'a self, pod: &'a str, body: String) -> BoxFuture<'a, Result> {
        self.db.post(pod, body)
    }

    fn mail<'a>(&'a self, pod: &'a str) -> BoxFuture<'a, Result<Vec<Record>>> {
        self.db.mail(pod)
    }
}
