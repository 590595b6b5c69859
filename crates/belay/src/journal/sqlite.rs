//! The journal on SQLite: one thread owns the connection, and commits the writes of all pods
//! that are waiting in one transaction.

use std::fs::{File, OpenOptions};
use std::io::ErrorKind::AlreadyExists;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use anyhow::Context;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};
use tokio::sync::{mpsc, oneshot};

use super::{Batch, BoxFuture, Head, Journal, Record, tables};
use crate::error::{Error, Result};

const QUEUE: usize = 1024;
/// How many changed rows call for a checkpoint at the next lull. A short log is soon written over,
/// which syncs a third faster than a file that grows.
const CHECKPOINT_AFTER: u64 = 200;

/// Tells the caller how it went, given whether its transaction committed.
type Answer = Box<dyn FnOnce(&Result<()>) + Send>;

/// Given no connection if the transaction has failed already. Also returns a failure of its own
/// that must undo the transaction.
type Write = Box<dyn FnOnce(Option<&Connection>) -> (Answer, Result<()>) + Send>;

enum Job {
    Read(Box<dyn FnOnce(&Connection) + Send>),
    Write(Write, Syncs),
    Close(oneshot::Sender<()>),
}

/// Whether a write is answered only once it is on the disk.
#[derive(Clone, Copy, PartialEq)]
enum Syncs {
    Now,
    Later,
}

/// A journal in a SQLite file, which any number of pods and processes can share.
#[derive(Clone, Debug)]
pub struct Sqlite {
    jobs: mpsc::Sender<Job>,
    path: Arc<Path>,
}

impl Sqlite {
    /// Opens the file, or creates it so that only its owner can read it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path: Arc<Path> = path.as_ref().into();
        let (db, log) = connect(&path).map_err(|error| explain(&path, error))?;
        let (jobs, queue) = mpsc::channel(QUEUE);
        let served = path.clone();
        thread::Builder::new()
            .name("belay-journal".into())
            .spawn(move || serve(db, &log, &served, queue))
            .map_err(|error| explain(&path, error.into()))?;
        Ok(Self { jobs, path })
    }

    /// The heads of all its pods.
    pub async fn list(&self) -> Result<Vec<Head>> {
        self.reading(tables::heads).await
    }

    /// Deletes a pod. A host that still runs it can write no more.
    pub async fn remove(&self, pod: &str) -> Result<()> {
        let pod = pod.to_owned();
        self.writing(Syncs::Now, move |db| tables::remove(db, &pod)).await
    }

    /// Gives the space of deleted pods back to the file system.
    pub async fn shrink(&self) -> Result<()> {
        self.reading(tables::shrink).await
    }

    /// Closes the file for all clones, so that it holds everything without its `-wal` companion.
    /// Nothing is lost if this is never called.
    pub async fn close(&self) {
        let (closed, done) = oneshot::channel();
        let _ = self.jobs.send(Job::Close(closed)).await;
        let _ = done.await;
    }

    async fn reading<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Connection) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T> {
        let ((answer, answered), path) = (oneshot::channel(), self.path.clone());
        let job = move |db: &Connection| drop(answer.send(read(db).map_err(|e| explain(&path, e))));
        self.submit(Job::Read(Box::new(job)), answered).await
    }

    async fn writing<T: Send + 'static>(
        &self,
        sync: Syncs,
        write: impl FnOnce(&Connection) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T> {
        let ((answer, answered), path) = (oneshot::channel(), self.path.clone());
        let job = move |db: Option<&Connection>| {
            let written = db.map(write);
            // This crate's own errors are refusals, made before anything was written.
            let harmless = matches!(&written, Some(Err(error)) if error.is::<Error>());
            let written = written.map(|written| written.map_err(|error| explain(&path, error)));
            let undo = match &written {
                Some(Err(error)) if !harmless => Err(error.clone()),
                _ => Ok(()),
            };
            let answer: Answer = Box::new(move |committed| {
                let skipped = || Err(Error::storage("the write was skipped"));
                let _ =
                    answer.send(committed.clone().and_then(|()| written.unwrap_or_else(skipped)));
            });
            (answer, undo)
        };
        self.submit(Job::Write(Box::new(job), sync), answered).await
    }

    async fn submit<T>(&self, job: Job, answered: oneshot::Receiver<Result<T>>) -> Result<T> {
        let _ = self.jobs.send(job).await;
        answered.await.unwrap_or_else(|_| Err(Error::storage(format!("{} is closed", self.name()))))
    }
}

/// Also opens the write-ahead log, which stays while any connection is open. SQLite does not sync
/// that at a commit, so [`serve`] can: only where it must, outside the lock, and without its times.
fn connect(path: &Path) -> anyhow::Result<(Connection, File)> {
    // Never opened if it exists: closing it would drop this process's SQLite locks on it.
    match OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() != AlreadyExists => return Err(error.into()),
        _ => {}
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut db = Connection::open_with_flags(std::path::absolute(path)?, flags)?;
    tables::prepare(&mut db)?;
    let name = tables::log_path(&db)?;
    let log = OpenOptions::new().write(true).open(name).context("it has no write-ahead log")?;
    Ok((db, log))
}

fn explain(path: &Path, error: anyhow::Error) -> Error {
    let named =
        |error| Error::storage(format!("cannot use the journal {}: {error}", path.display()));
    error.downcast().unwrap_or_else(named)
}

fn serve(mut db: Connection, log: &File, path: &Path, mut queue: mpsc::Receiver<Job>) {
    let (mut jobs, mut closers, mut checkpointed) = (Vec::new(), Vec::new(), 0);
    while closers.is_empty() && queue.blocking_recv_many(&mut jobs, QUEUE) > 0 {
        let (mut reads, mut writes, mut must_sync) = (Vec::new(), Vec::new(), false);
        for job in jobs.drain(..) {
            match job {
                Job::Read(read) => reads.push(read),
                Job::Write(write, sync) => {
                    writes.push(write);
                    must_sync |= sync == Syncs::Now;
                }
                Job::Close(closer) => closers.push(closer),
            }
        }
        if !writes.is_empty() {
            let failed = |error: rusqlite::Error| explain(path, error.into());
            let mut open =
                db.transaction_with_behavior(TransactionBehavior::Immediate).map_err(failed);
            let mut answers = Vec::new();
            for write in writes {
                let (answer, undo) = write(open.as_deref().ok());
                open = undo.and(open);
                answers.push(answer);
            }
            let mut committed = open.and_then(|transaction| transaction.commit().map_err(failed));
            if must_sync && committed.is_ok() {
                committed = log.sync_data().map_err(|error| explain(path, error.into()));
            }
            answers.into_iter().for_each(|answer| answer(&committed));
        }
        reads.into_iter().for_each(|read| read(&db));
        if queue.is_empty() && db.total_changes() >= checkpointed + CHECKPOINT_AFTER {
            checkpointed = db.total_changes();
            // If it fails, the log still holds everything.
            let _ = tables::checkpoint(&db);
        }
    }
    drop(db);
}

impl Journal for Sqlite {
    fn name(&self) -> String {
        format!("the journal {}", self.path.display())
    }

    fn claim<'a>(&'a self, pod: &'a str) -> BoxFuture<'a, Result<u64>> {
        let pod = pod.to_owned();
        Box::pin(self.writing(Syncs::Now, move |db| tables::claim(db, &pod)))
    }

    fn append<'a>(&'a self, pod: &'a str, batch: Arc<Batch>) -> BoxFuture<'a, Result<()>> {
        let pod = pod.to_owned();
        Box::pin(self.writing(Syncs::Now, move |db| tables::append(db, &pod, &batch)))
    }

    fn stage<'a>(&'a self, pod: &'a str, batch: Arc<Batch>) -> BoxFuture<'a, Result<bool>> {
        let pod = pod.to_owned();
        Box::pin(
            self.writing(Syncs::Later, move |db| tables::append(db, &pod, &batch).map(|()| false)),
        )
    }

    fn head<'a>(&'a self, pod: &'a str) -> BoxFuture<'a, Result<Option<Head>>> {
        let pod = pod.to_owned();
        Box::pin(self.reading(move |db| tables::head(db, &pod)))
    }

    fn read<'a>(&'a self, pod: &'a str, after: u64) -> BoxFuture<'a, Result<Vec<Record>>> {
        let pod = pod.to_owned();
        Box::pin(self.reading(move |db| tables::read(db, &pod, after)))
    }

    fn post<'a>(&'a self, pod: &'a str, body: String) -> BoxFuture<'a, Result<()>> {
        let pod = pod.to_owned();
        Box::pin(self.writing(Syncs::Now, move |db| tables::post(db, &pod, &body)))
    }

    fn mail<'a>(&'a self, pod: &'a str) -> BoxFuture<'a, Result<Vec<Record>>> {
        let pod = pod.to_owned();
        Box::pin(self.reading(move |db| tables::mail(db, &pod)))
    }
}
