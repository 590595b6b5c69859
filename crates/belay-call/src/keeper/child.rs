//! A running command, as its host sees it.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use anyhow::{Context, bail};
use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio_util::codec::{FramedRead, LinesCodec};

use super::idle::{Idle, Process};
use super::protocol::{News, Order, Signalled, line};
use crate::Result;
use crate::cx::Cx;
use crate::report::{Force, Interrupted};
use crate::run::REAPING;

const KEEPER_GONE: &str = "its keeper was killed, so the command may still be running";

/// How a command ended by itself.
#[derive(Clone, Copy, Debug)]
pub struct Exit {
    /// Its exit status.
    pub status: ExitStatus,
    /// Whether it left processes running. They stay under the keeper.
    pub leftovers: bool,
}

/// A command and all that it starts. Dropping it ends them: TERM, and KILL after the grace.
#[derive(Debug)]
pub struct Child {
    /// Where its keeper goes afterwards.
    idle: Idle,
    /// `None` only while it is dropped.
    keeper: Option<(FramedRead<UnixStream, LinesCodec>, Process)>,
    /// The command's status, and whether it had been signalled when it ended.
    exited: Option<(ExitStatus, bool)>,
    /// Why it could not be started.
    failure: Option<String>,
    signalled: Option<Signalled>,
    empty: bool,
}

impl Child {
    pub(super) fn new(
        idle: Idle,
        lifeline: std::os::unix::net::UnixStream,
        process: Process,
    ) -> io::Result<Self> {
        let codec = LinesCodec::new_with_max_length(1 << 20);
        let lines = FramedRead::with_capacity(UnixStream::from_std(lifeline)?, codec, 256);
        let keeper = Some((lines, process));
        Ok(Self { idle, keeper, exited: None, failure: None, signalled: None, empty: false })
    }

    /// Waits for the command itself, whatever it leaves behind.
    ///
    /// At an interrupt, ends it with all its descendants, and fails with [`Interrupted`] once
    /// they are gone. A command that had finished by then keeps its result.
    pub async fn wait(&mut self, cx: &Cx) -> Result<Exit> {
        let stopped = self.supervise(cx, |child| child.exited.is_some()).await?;
        match (self.exited, stopped) {
            (Some((status, false)), _) | (Some((status, true)), None) => {
                Ok(Exit { status, leftovers: !self.empty })
            }
            (_, stopped) => Err(stopped.unwrap_or_default().into()),
        }
    }

    /// Waits until no descendant is left. `cx` may be another call's: that is how what a command
    /// left behind becomes a job. At an interrupt, as [`wait`](Self::wait).
    pub async fn wait_all(&mut self, cx: &Cx) -> Result<()> {
        let stopped = self.supervise(cx, |child| child.empty).await?;
        stopped.map_or(Ok(()), |stopped| Err(stopped.into()))
    }

    /// Listens until `done`, or stops everything at an interrupt and says how that went.
    async fn supervise(&mut self, cx: &Cx, done: fn(&Self) -> bool) -> Result<Option<Interrupted>> {
        let _wait = cx.window.wait_on_processes();
        if let Ok(heard) = cx.interruptible(self.listen(done)).await {
            return heard.map(|()| None);
        }
        self.order(&Order::Stop);
        tokio::select! {
            biased;
            heard = self.listen(|child| child.empty) => heard?,
            () = cx.grace_over() => return self.kill().await.map(Some),
        }
        Ok(Some(self.how_it_stopped()))
    }

    /// Kills every descendant, and waits until they are gone.
    pub(crate) async fn kill(&mut self) -> Result<Interrupted> {
        self.order(&Order::Kill);
        match tokio::time::timeout(REAPING, self.listen(|child| child.empty)).await {
            Ok(heard) => heard.map(|()| self.how_it_stopped()),
            Err(_) => Ok(Interrupted::by(Force::Abandoned)),
        }
    }

    pub(crate) fn kill_unawaited(&mut self) {
        self.order(&Order::Kill);
    }

    /// Waits for the command itself, deaf to interrupts. Cancel safe.
    pub(crate) async fn status(&mut self) -> Result<ExitStatus> {
        self.listen(|child| child.exited.is_some()).await?;
        self.exited.map(|(status, _)| status).context(KEEPER_GONE)
    }

    fn how_it_stopped(&self) -> Interrupted {
        let killed = self.signalled == Some(Signalled::Kill);
        Interrupted::by(if killed { Force::Killed } else { Force::None })
    }

    /// Cancel safe.
    async fn listen(&mut self, done: fn(&Self) -> bool) -> Result<()> {
        while self.failure.is_none() && !done(self) {
            let (lines, _) = self.keeper.as_mut().context(KEEPER_GONE)?;
            let Some(Ok(line)) = lines.next().await else { bail!(KEEPER_GONE) };
            match serde_json::from_str(&line)? {
                News::Failed(why) => (self.failure, self.empty) = (Some(why), true),
                News::Exited { status, signalled, alone } => {
                    self.exited = Some((ExitStatus::from_raw(status), signalled.is_some()));
                    (self.signalled, self.empty) = (signalled, alone);
                }
                News::Empty { signalled } => (self.signalled, self.empty) = (signalled, true),
            }
        }
        self.failure.clone().map_or(Ok(()), |why| bail!(why))
    }

    pub(super) async fn send(&mut self, bytes: &[u8]) -> Result<()> {
        let (lines, _) = self.keeper.as_mut().context(KEEPER_GONE)?;
        // Directly first: the runtime learns only at its next turn that a new socket is writable.
        let sent = rustix::io::write(lines.get_ref(), bytes).unwrap_or(0);
        Ok(lines.get_mut().write_all(&bytes[sent..]).await?)
    }

    /// These few bytes always fit. If the keeper is gone, listening says so.
    fn order(&self, order: &Order) {
        if let (Some((lines, _)), Ok(order)) = (&self.keeper, line(order)) {
            let _ = rustix::io::write(lines.get_ref(), &order);
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if let Some((lines, process)) = self.keeper.take()
            && self.empty
            && let Ok(lifeline) = lines.into_inner().into_std()
        {
            self.idle.put(lifeline, process);
        }
    }
}
