//! The journal's statements.

use std::sync::Arc;

use belay::journal::{Batch, BoxFuture, Head, Journal, Record, fenced, no_such_pod};
use tokio_postgres::Row;

use super::Postgres;
use crate::Result;

const HEADS: &str = "SELECT name, last_seq, summary, created_ms, updated_ms FROM belay.pods";

/// Up to 2048 entries, and no more once they hold 4 MiB. A pod with none gives one row of nulls.
const PAGE: &str = "
    SELECT seq, time_ms, body FROM belay.pods LEFT JOIN LATERAL (
        SELECT *, sum(octet_length(body)) OVER (ORDER BY seq) - octet_length(body) AS before
        FROM belay.entries WHERE pod = id AND seq > $2 ORDER BY seq LIMIT 2048
    ) page ON before < 4 << 20
    WHERE name = $1 ORDER BY seq";

/// The pod's row is locked meanwhile, so letters become visible in the order of their numbers.
const POST: &str = "
    WITH pod AS (
        UPDATE belay.pods SET last_letter = last_letter + 1 WHERE name = $1
        RETURNING id, last_letter
    )
    INSERT INTO belay.mail (pod, seq, body) SELECT id, last_letter, $2 FROM pod RETURNING seq";

const MAIL: &str = "
    SELECT seq, time_ms, body FROM belay.pods LEFT JOIN belay.mail ON pod = id
    WHERE name = $1 ORDER BY seq";

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn unsigned(row: &Row, column: usize) -> u64 {
    row.get::<_, i64>(column).cast_unsigned()
}

fn head_of(row: &Row) -> Head {
    let (last_seq, created_ms, updated_ms) = (unsigned(row, 1), unsigned(row, 3), unsigned(row, 4));
    Head { name: row.get(0), last_seq, summary: row.get(2), created_ms, updated_ms }
}

fn records_of(pod: &str, rows: &[Row]) -> Result<Vec<Record>> {
    let record = |row: &Row| {
        let body = row.get::<_, Option<String>>(2)?;
        Some(Record { seq: unsigned(row, 0), time_ms: unsigned(row, 1), body })
    };
    if rows.is_empty() {
        Err(no_such_pod(pod))
    } else {
        Ok(rows.iter().filter_map(record).collect())
    }
}

impl Postgres {
    /// The heads of all its pods.
    pub async fn list(&self) -> Result<Vec<Head>> {
        Ok(self.query(HEADS, &[]).await?.iter().map(head_of).collect())
    }

    /// Deletes a pod. A host that still runs it can write no more.
    pub async fn remove(&self, pod: &str) -> Result<()> {
        let found: bool = self.value("SELECT belay.remove($1)", &[&pod]).await?;
        found.then_some(()).ok_or_else(|| no_such_pod(pod))
    }
}

impl Journal for Postgres {
    fn name(&self) -> String {
        format!("the journal in {}", self.server)
    }

    fn claim<'a>(&'a self, pod: &'a str) -> BoxFuture<'a, Result<u64>> {
        Box::pin(async move {
            self.value("SELECT belay.claim($1)", &[&pod]).await.map(i64::cast_unsigned)
        })
    }

    fn append<'a>(&'a self, pod: &'a str, batch: Arc<Batch>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let Batch { epoch, records, summary, mail_taken } = &*batch;
            if records.is_empty() {
                return Ok(());
            }
            let seqs = Vec::from_iter(records.iter().map(|record| signed(record.seq)));
            let times = Vec::from_iter(records.iter().map(|record| signed(record.time_ms)));
            let bodies = Vec::from_iter(records.iter().map(|record| record.body.as_str()));
            let (epoch, mail_taken) = (signed(*epoch), signed(*mail_taken));
            let sql = "SELECT belay.append($1, $2, $3, $4, $5, $6, $7)";
            let owned: bool = self
                .value(sql, &[&pod, &epoch, &seqs, &times, &bodies, summary, &mail_taken])
                .await?;
            owned.then_some(()).ok_or_else(|| fenced(pod))
        })
    }

    fn head<'a>(&'a self, pod: &'a str) -> BoxFuture<'a, Result<Option<Head>>> {
        Box::pin(async move {
            Ok(self.query(&format!("{HEADS} WHERE name = $1"), &[&pod]).await?.first().map(head_of))
        })
    }

    fn read<'a>(&'a self, pod: &'a str, after: u64) -> BoxFuture<'a, Result<Vec<Record>>> {
        Box::pin(async move { records_of(pod, &self.query(PAGE, &[&pod, &signed(after)]).await?) })
    }

    fn post<'a>(&'a self, pod: &'a str, body: String) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            // Sent again, it could arrive twice.
            let posted = self.persist(POST, &[&pod, &body], false).await?;
            posted.first().map(drop).ok_or_else(|| no_such_pod(pod))
        })
    }

    fn mail<'a>(&'a self, pod: &'a str) -> BoxFuture<'a, Result<Vec<Record>>> {
        Box::pin(async move { records_of(pod, &self.query(MAIL, &[&pod]).await?) })
    }
}
