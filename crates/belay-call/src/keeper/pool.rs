//! Starts keepers, and holds a few idle ones so that a command need not wait for one.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::{env, process, thread};

use anyhow::Context;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

use super::child::Child;
use super::protocol::{Command, Order, line};
use crate::Result;
use crate::cx::Cx;
use crate::entry::{KEEPER_FLAG, own_program};

const MAX_IDLE: usize = 4;

/// A command's standard streams.
#[derive(Debug)]
pub struct Stdio {
    /// What it reads.
    pub stdin: OwnedFd,
    /// Where it prints.
    pub stdout: OwnedFd,
    /// Where it prints errors.
    pub stderr: OwnedFd,
}

impl Stdio {
    /// No input, and both outputs in order in the pipe that is returned.
    pub fn captured() -> io::Result<(Self, tokio::net::unix::pipe::Receiver)> {
        let (reader, writer) = io::pipe()?;
        let stdin = std::fs::File::open("/dev/null")?.into();
        let stdio = Self { stdin, stdout: writer.try_clone()?.into(), stderr: writer.into() };
        Ok((stdio, tokio::net::unix::pipe::Receiver::from_owned_fd(reader.into())?))
    }
}

/// Runs commands and workers, each under a keeper process. Clones share their idle keepers.
#[derive(Clone, Debug)]
pub struct Keepers(Arc<Pool>);

#[derive(Debug)]
struct Pool {
    helper: Option<PathBuf>,
    idle: Mutex<Vec<(UnixStream, Process)>>,
}

impl Default for Keepers {
    /// Keepers that are this program, executed again. It must call [`enter`](crate::enter).
    fn default() -> Self {
        static OWN: LazyLock<Keepers> = LazyLock::new(|| Keepers::new(None));
        OWN.clone()
    }
}

impl Keepers {
    fn new(helper: Option<PathBuf>) -> Self {
        Self(Arc::new(Pool { helper, idle: Mutex::default() }))
    }

    /// Keepers and workers that are `helper`, a program that calls [`enter`](crate::enter).
    pub fn with_helper(helper: impl Into<PathBuf>) -> Self {
        Self::new(Some(helper.into()))
    }

    /// The program that is started as a keeper or a worker.
    pub fn program(&self) -> Result<PathBuf> {
        self.0.helper.clone().map_or_else(own_program, Ok)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(UnixStream, Process)>> {
        self.0.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a keeper ahead of need, unless one is idle.
    pub fn warm_up(&self) -> Result<()> {
        if self.idle().is_empty() {
            let (lifeline, process) = self.start()?;
            self.give_back(lifeline, process);
        }
        Ok(())
    }

    /// Commits, and starts `command`: after an interrupt, nothing is started.
    pub async fn spawn(&self, cx: &Cx, command: Command, stdio: Stdio) -> Result<Child> {
        cx.check()?;
        self.spawn_if(cx, command, stdio, || Ok(cx.commit()?)).await
    }

    pub(crate) async fn spawn_if(
        &self,
        cx: &Cx,
        command: Command,
        stdio: Stdio,
        gate: impl FnOnce() -> Result<()>,
    ) -> Result<Child> {
        let order = line(&Order::Spawn { command, grace: cx.grace })?;
        let (lifeline, process, sent) = loop {
            let idle = self.idle().pop();
            let is_new = idle.is_none();
            let (lifeline, process) = idle.map_or_else(|| self.start(), Ok)?;
            // Short of the newline, the keeper acts on nothing.
            match send_with(&lifeline, &order[..1], &stdio) {
                Ok(sent) => break (lifeline, process, sent),
                Err(error) if is_new => return Err(error).context("cannot reach a keeper"),
                Err(_) => {} // It was killed while it was idle.
            }
        };
        let mut child = Child::new(self.clone(), lifeline, process)?;
        gate()?;
        child.send(&order[sent..]).await.context("the keeper ended before its command began")?;
        Ok(child)
    }

    fn start(&self) -> Result<(UnixStream, Process)> {
        let program = self.program()?;
        let (lifeline, far_end) = UnixStream::pair()?;
        lifeline.set_nonblocking(true)?;
        // Only what the program needs in order to load: the host's secrets stay with the host.
        let loader = env::vars_os().filter(|(name, _)| {
            name.to_str().is_some_and(|name| name.starts_with("LD_") || name.starts_with("DYLD_"))
        });
        let child = process::Command::new(&program)
            .arg0("belay-keeper")
            .arg(KEEPER_FLAG)
            .env_clear()
            .envs(loader)
            .stdin(OwnedFd::from(far_end))
            .stdout(process::Stdio::null())
            .stderr(process::Stdio::null())
            .spawn()
            .with_context(|| format!("cannot start {} as a keeper", program.display()))?;
        Ok((lifeline, Process(Some(child))))
    }

    pub(super) fn give_back(&self, lifeline: UnixStream, process: Process) {
        let mut idle = self.idle();
        if idle.len() < MAX_IDLE {
            idle.push((lifeline, process));
        }
    }
}

fn send_with(lifeline: &UnixStream, bytes: &[u8], stdio: &Stdio) -> io::Result<usize> {
    let descriptors = [stdio.stdin.as_fd(), stdio.stdout.as_fd(), stdio.stderr.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut extra = SendAncillaryBuffer::new(&mut space);
    extra.push(SendAncillaryMessage::ScmRights(&descriptors));
    Ok(sendmsg(lifeline, &[IoSlice::new(bytes)], &mut extra, SendFlags::empty())?)
}

/// A keeper's process, which exits by itself when its lifeline closes.
#[derive(Debug)]
pub(super) struct Process(Option<process::Child>);

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(mut keeper) = self.0.take() {
            // A thread, because a library must not take over SIGCHLD. Without one, a zombie stays.
            let _ = thread::Builder::new().stack_size(64 << 10).spawn(move || keeper.wait());
        }
    }
}
