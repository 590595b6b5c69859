//! The SQLite schema, and the statements on it.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Row, TransactionBehavior, params};

use super::{Batch, Head, Record, fenced, no_such_pod};
use crate::util::now_ms;

/// "bely".
const APPLICATION_ID: i64 = 0x6265_6c79;

/// How long to wait for another process's transaction.
const BUSY: Duration = Duration::from_secs(20);

const PAGE_RECORDS: usize = 2048;
const PAGE_BYTES: usize = 4 << 20;

/// The schema's version is the number of these that have run. Add to the end; never edit one.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE pods (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        name TEXT NOT NULL UNIQUE,
        claims INTEGER NOT NULL,
        last_seq INTEGER NOT NULL DEFAULT 0,
        summary TEXT NOT NULL DEFAULT '',
        created_ms INTEGER NOT NULL,
        updated_ms INTEGER NOT NULL
    ) STRICT;
    -- `key` is the pod's id << 32 | seq, so a pod's entries are one range of one tree.
    -- SQLite has no checksums of its own.
    CREATE TABLE entries (
        key INTEGER PRIMARY KEY,
        time_ms INTEGER NOT NULL,
        crc32 INTEGER NOT NULL,
        body TEXT NOT NULL
    ) STRICT;
    CREATE TABLE mail (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        pod INTEGER NOT NULL,
        time_ms INTEGER NOT NULL,
        body TEXT NOT NULL
    ) STRICT;
    CREATE INDEX mail_by_pod ON mail (pod);
"];

const LAST_SEQ: u64 = u32::MAX as u64;

/// Brings the schema up to date. A file that is foreign or newer is left untouched.
pub(super) fn prepare(db: &mut Connection) -> Result<()> {
    db.busy_timeout(BUSY)?;
    // A commit checkpoints only if there has been no lull for 16 MB.
    db.execute_batch(
        "PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON; PRAGMA cache_size = -512;
         PRAGMA wal_autocheckpoint = 4096",
    )?;
    // A copy, as `VACUUM INTO` makes one, has lost its mode.
    let mode: String = db.pragma_query_value(None, "journal_mode", |row| row.get(0))?;
    if version(db)? == MIGRATIONS.len() && mode == "wal" {
        return Ok(());
    }
    db.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
    // SQLite does not wait for this lock by itself.
    let began = Instant::now();
    while let Err(error) = db.pragma_update(None, "journal_mode", "WAL") {
        let busy = error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
        ensure!(busy && began.elapsed() < BUSY, error);
        std::thread::sleep(Duration::from_millis(1));
    }
    let db = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Again, since another process may have got here first.
    for migration in &MIGRATIONS[version(&db)?..] {
        db.execute_batch(migration)?;
    }
    db.pragma_update(None, "application_id", APPLICATION_ID)?;
    db.pragma_update(None, "user_version", MIGRATIONS.len())?;
    Ok(db.commit()?)
}

/// Where the write-ahead log is: beside the file that the journal's path leads to.
pub(super) fn log_path(db: &Connection) -> Result<OsString> {
    let query = "SELECT CAST(file || '-wal' AS BLOB) FROM pragma_database_list WHERE name = 'main'";
    Ok(OsString::from_vec(db.query_row(query, [], |row| row.get(0))?))
}

fn version(db: &Connection) -> Result<usize> {
    let (application, version, tables): (i64, usize, u64) = db.query_row(
        "SELECT *, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    ensure!(application == APPLICATION_ID || tables == 0, "it is some other program's database");
    ensure!(version <= MIGRATIONS.len(), "a newer belay wrote it (schema {version}): upgrade");
    Ok(version)
}

/// The pod's id and how often it was claimed.
fn find(db: &Connection, pod: &str) -> Result<Option<(u64, u64)>> {
    let mut find = db.prepare_cached("SELECT id, claims FROM pods WHERE name = ?")?;
    Ok(find.query_row([pod], |row| row.try_into()).optional()?)
}

fn id_of(db: &Connection, pod: &str) -> Result<u64> {
    Ok(find(db, pod)?.ok_or_else(|| no_such_pod(pod))?.0)
}

/// Ids are never reused, so the owner of a removed pod cannot write to a new one of its name.
fn epoch((id, claims): (u64, u64)) -> u64 {
    id << 32 | claims
}

pub(super) fn claim(db: &Connection, pod: &str) -> Result<u64> {
    let claimed = db.query_row(
        "INSERT INTO pods (name, claims, created_ms, updated_ms) VALUES (?1, 1, ?2, ?2)
         ON CONFLICT (name) DO UPDATE SET claims = claims + 1 RETURNING id, claims",
        params![pod, now_ms()],
        |row| row.try_into(),
    );
    Ok(epoch(claimed?))
}

pub(super) fn append(db: &Connection, pod: &str, batch: &Batch) -> Result<()> {
    let owned = find(db, pod)?.filter(|&found| epoch(found) == batch.epoch);
    let (id, _) = owned.ok_or_else(|| fenced(pod))?;
    let Some(last) = batch.records.last() else { return Ok(()) };
    ensure!(last.seq <= LAST_SEQ, "the pod `{pod}` has too many entries");
    let mut insert = db.prepare_cached("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)")?;
    for Record { seq, time_ms, body } in &batch.records {
        insert.execute(params![id << 32 | seq, time_ms, crc32fast::hash(body.as_bytes()), body])?;
    }
    db.prepare_cached("UPDATE pods SET last_seq = ?, summary = ?, updated_ms = ? WHERE id = ?")?
        .execute(params![last.seq, batch.summary, last.time_ms, id])?;
    if batch.mail_taken > 0 {
        db.prepare_cached("DELETE FROM mail WHERE pod = ? AND seq <= ?")?
            .execute([id, batch.mail_taken])?;
    }
    Ok(())
}

const HEADS: &str = "SELECT name, last_seq, summary, created_ms, updated_ms FROM pods";

fn head_of(row: &Row<'_>) -> rusqlite::Result<Head> {
    let (name, last_seq, summary, created_ms, updated_ms) = row.try_into()?;
    Ok(Head { name, last_seq, summary, created_ms, updated_ms })
}

pub(super) fn head(db: &Connection, pod: &str) -> Result<Option<Head>> {
    let mut find = db.prepare_cached(&format!("{HEADS} WHERE name = ?"))?;
    Ok(find.query_row([pod], head_of).optional()?)
}

pub(super) fn heads(db: &Connection) -> Result<Vec<Head>> {
    let mut all = db.prepare(HEADS)?;
    Ok(all.query_map([], head_of)?.collect::<Result<_, _>>()?)
}

pub(super) fn read(db: &Connection, pod: &str, after: u64) -> Result<Vec<Record>> {
    let base = id_of(db, pod)? << 32;
    let mut select = db.prepare_cached("SELECT * FROM entries WHERE key > ? AND key <= ?")?;
    let mut rows = select.query([base | after.min(LAST_SEQ), base | LAST_SEQ])?;
    let (mut page, mut bytes) = (Vec::new(), 0);
    while page.len() < PAGE_RECORDS
        && bytes < PAGE_BYTES
        && let Some(row) = rows.next()?
    {
        let seq = row.get::<_, u64>(0)? & LAST_SEQ;
        let (crc32, body): (u32, _) = (row.get(2)?, row.get_ref(3)?.as_bytes()?);
        ensure!(crc32fast::hash(body) == crc32, "it is damaged at entry {seq} of the pod `{pod}`");
        bytes += body.len();
        page.push(Record { seq, time_ms: row.get(1)?, body: str::from_utf8(body)?.to_owned() });
    }
    Ok(page)
}

pub(super) fn post(db: &Connection, pod: &str, body: &str) -> Result<()> {
    let letter = params![id_of(db, pod)?, now_ms(), body];
    db.execute("INSERT INTO mail (pod, time_ms, body) VALUES (?, ?, ?)", letter)?;
    Ok(())
}

pub(super) fn mail(db: &Connection, pod: &str) -> Result<Vec<Record>> {
    let mut select =
        db.prepare_cached("SELECT seq, time_ms, body FROM mail WHERE pod = ? ORDER BY seq")?;
    let letter = |row: &Row<'_>| {
        let (seq, time_ms, body) = row.try_into()?;
        Ok(Record { seq, time_ms, body })
    };
    Ok(select.query_map([id_of(db, pod)?], letter)?.collect::<Result<_, _>>()?)
}

pub(super) fn remove(db: &Connection, pod: &str) -> Result<()> {
    let id = id_of(db, pod)?;
    db.execute("DELETE FROM entries WHERE key BETWEEN ? AND ?", [id << 32, id << 32 | LAST_SEQ])?;
    db.execute("DELETE FROM mail WHERE pod = ?", [id])?;
    db.execute("DELETE FROM pods WHERE id = ?", [id])?;
    Ok(())
}

/// Copies the write-ahead log into the file, as far as other processes' readers allow.
pub(super) fn checkpoint(db: &Connection) -> Result<()> {
    Ok(db.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?)
}

pub(super) fn shrink(db: &Connection) -> Result<()> {
    // Each step of this statement frees one page.
    let mut vacuum = db.prepare("PRAGMA incremental_vacuum")?;
    let mut steps = vacuum.query([])?;
    while steps.next()?.is_some() {}
    Ok(db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
}
