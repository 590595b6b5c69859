//! A command that has started: reads its output until it ends, and hands on what it leaves.

use std::convert::Infallible;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, Result};
use belay::call::{Child, Task};
use belay::{Cx, Excerpt, Interrupted, JobEnd, Jobs};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::capture::SHOWN;
use super::running::Entry;
use crate::lock;
use crate::wording::noted;

/// What a pipe holds.
const CHUNK: usize = 64 << 10;
/// Watchers get the first output at once, and then no more often than this.
const LIVE_EVERY: Duration = Duration::from_millis(50);
/// How often protected paths are looked at while a command runs.
const CHECK_EVERY: Duration = Duration::from_millis(250);
/// What ends this soon after its command, as the reader in `cmd > >(tee log)` does, is no job.
const STRAGGLERS: Duration = Duration::from_millis(20);

pub(super) struct Process {
    child: Child,
    reader: Reader,
}

struct Reader {
    pipe: Receiver,
    buffer: Vec<u8>,
    entry: Arc<Entry>,
    unsent: Excerpt,
}

/// A command that ended by itself.
pub(super) struct Ended {
    pub status: ExitStatus,
    pub output: String,
}

impl Ended {
    /// Completes "The command …".
    pub fn how(&self) -> String {
        match (self.status.code(), self.status.signal()) {
            (Some(code), _) => format!("exited with status {code}"),
            (None, signal) => format!("was ended by signal {}", signal.unwrap_or_default()),
        }
    }
}

impl Process {
    pub fn new(child: Child, pipe: Receiver, entry: Arc<Entry>) -> Self {
        let (buffer, unsent) = (Vec::with_capacity(CHUNK), Excerpt::new(SHOWN));
        Self { child, reader: Reader { pipe, buffer, entry, unsent } }
    }

    /// Waits for the command itself. What it leaves running becomes a job that nobody waits for.
    pub async fn finish(mut self, cx: &Cx, jobs: &Jobs) -> Result<Ended> {
        let exit = self.reader.during(cx, self.child.wait(cx)).await;
        let exit = exit.map_err(|error| self.cut_short(error))?;
        let mut leftovers = exit.leftovers;
        if leftovers {
            let gone = self.reader.during(cx, timeout(STRAGGLERS, self.child.wait_all(cx))).await;
            leftovers = gone.is_err();
        }
        let entry = &self.reader.entry;
        let mut output = if leftovers { lock(&entry.capture).text() } else { self.close() };
        if let Some(confinement) = &entry.confinement
            && let Some(note) = confinement.explain(&entry.command, &output, !exit.status.success())
        {
            output = noted(output, &note);
        }
        if !leftovers {
            return Ok(Ended { status: exit.status, output });
        }
        let note = match self.into_job(jobs, false, |process| {
            Task::cooperative(|cx| async move { process.linger(&cx).await })
        }) {
            Ok(id) => format!("What it left running is now job {id}"),
            Err(error) => format!("What it left running is being stopped: {error}"),
        };
        Ok(Ended { status: exit.status, output: noted(output, &note) })
    }

    async fn linger(mut self, cx: &Cx) -> Result<JobEnd> {
        let gone = self.reader.during(cx, self.child.wait_all(cx)).await;
        gone.map_err(|error| self.cut_short(error))?;
        Ok(JobEnd { how: "ended".into(), output: self.close() })
    }

    /// Has `task` look after it, as a job.
    pub fn into_job(
        self,
        jobs: &Jobs,
        waited: bool,
        task: impl FnOnce(Self) -> Task<JobEnd>,
    ) -> Result<u64> {
        let entry = self.reader.entry.clone();
        let file = lock(&entry.capture).save().map(ToOwned::to_owned);
        let id = jobs.start(&entry.command, waited, file.as_deref(), task(self))?;
        *lock(&entry.job) = Some(id);
        Ok(id)
    }

    /// The last word on a command whose processes are all gone.
    fn close(&self) -> String {
        let mut capture = lock(&self.reader.entry.capture);
        capture.close();
        capture.text()
    }

    fn cut_short(&mut self, error: Error) -> Error {
        let output = self.close();
        match error.downcast::<Interrupted>() {
            Ok(interrupted) => interrupted.with_output(output).into(),
            Err(error) => Error::msg(noted(output, &format!("{error:#}"))),
        }
    }
}

async fn keep_watch(entry: &Entry, cx: &Cx) -> Infallible {
    loop {
        sleep(CHECK_EVERY).await;
        if entry.check() {
            cx.handle().interrupt();
        }
    }
}

impl Reader {
    /// Reads until `wait` is over, and then what is in the pipe at that moment. The pipe's end is
    /// no sign of anything, since a process that was left behind may hold it for ever.
    async fn during<T>(&mut self, cx: &Cx, wait: impl Future<Output = T>) -> T {
        let entry = self.entry.clone();
        let result = tokio::select! {
            biased;
            result = wait => result,
            never = keep_watch(&entry, cx), if entry.confinement.is_some() => match never {},
            never = self.pump(cx) => match never {},
        };
        let mut left = rustix::io::ioctl_fionread(&self.pipe).unwrap_or(0) as usize;
        while left > 0
            && let Ok(count @ 1..) =
                rustix::io::read(&self.pipe, rustix::buffer::spare_capacity(&mut self.buffer))
        {
            left = left.saturating_sub(count);
            self.take_in();
        }
        self.send(cx);
        entry.check();
        result
    }

    /// Cancel safe.
    async fn pump(&mut self, cx: &Cx) -> Infallible {
        let (mut open, mut due) = (true, Instant::now());
        loop {
            tokio::select! {
                biased;
                read = self.pipe.read_buf(&mut self.buffer), if open => {
                    open = matches!(read, Ok(1..));
                    self.take_in();
                }
                () = sleep_until(due), if self.unsent.total() > 0 => {}
                else => std::future::pending().await,
            }
            if due <= Instant::now() {
                self.send(cx);
                due = Instant::now() + LIVE_EVERY;
            }
        }
    }

    fn take_in(&mut self) {
        lock(&self.entry.capture).push(&self.buffer);
        self.unsent.push(&self.buffer);
        self.buffer.clear();
    }

    /// Holds back a character that has not arrived in full.
    fn send(&mut self, cx: &Cx) {
        let unsent = std::mem::replace(&mut self.unsent, Excerpt::new(SHOWN));
        let (bytes, mut text) = (unsent.bytes(), unsent.to_string());
        let last = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        if str::from_utf8(last).is_err_and(|error| error.error_len().is_none()) {
            text.pop();
            self.unsent.push(last);
        }
        if !text.is_empty() {
            cx.output(&text);
        }
    }
}
