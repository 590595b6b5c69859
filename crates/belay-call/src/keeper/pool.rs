//! Starts keepers, and hands them commands.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, process};

use anyhow::{Context, ensure};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

use super::child::Child;
use super::command::{Command, Stdio};
use super::idle::{Idle, Process};
use super::protocol::{FLAG, Order, line};
use crate::Result;
use crate::cx::Cx;

/// Whether this program has called [`enter`](crate::enter).
pub(crate) static ENTERED: AtomicBool = AtomicBool::new(false);

/// Runs commands and workers, each under a keeper process. Clones share their idle keepers.
#[derive(Clone, Debug)]
pub struct Keepers {
    helper: Option<PathBuf>,
    idle: Idle,
}

impl Default for Keepers {
    /// Keepers that are this program, executed again. It must call [`enter`](crate::enter).
    fn default() -> Self {
        static IDLE: LazyLock<Idle> = LazyLock::new(Idle::default);
        Self { helper: None, idle: IDLE.clone() }
    }
}

impl Keepers {
    /// Keepers and workers that are `helper`, a program that calls [`enter`](crate::enter).
    pub fn with_helper(helper: impl Into<PathBuf>) -> Self {
        Self { helper: Some(helper.into()), idle: Idle::default() }
    }

    /// The program that is started as a keeper or a worker.
    pub fn program(&self) -> Result<PathBuf> {
        self.helper.clone().map_or_else(own_program, Ok)
    }

    /// Starts a keeper ahead of need, unless one is idle.
    pub fn warm_up(&self) -> Result<()> {
        if self.idle.is_empty() {
            let (lifeline, process) = self.start()?;
            self.idle.put(lifeline, process);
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
            let idle = self.idle.take();
            let is_new = idle.is_none();
            let (lifeline, process) = idle.map_or_else(|| self.start(), Ok)?;
            // Short of the newline, the keeper acts on nothing.
            match send_with(&lifeline, &order[..1], &stdio) {
                Ok(sent) => break (lifeline, process, sent),
                Err(error) if is_new => return Err(error).context("cannot reach a keeper"),
                Err(_) => {} // It was killed while it was idle.
            }
        };
        let mut child = Child::new(self.idle.clone(), lifeline, process)?;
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
            .arg(FLAG)
            .env_clear()
            .envs(loader)
            .stdin(OwnedFd::from(far_end))
            .stdout(process::Stdio::null())
            .stderr(process::Stdio::null())
            .spawn()
            .with_context(|| format!("cannot start {} as a keeper", program.display()))?;
        Ok((lifeline, Process(Some(child))))
    }
}

/// This program, if executing it again is known not to run its `main` a second time.
fn own_program() -> Result<PathBuf> {
    ensure!(
        ENTERED.load(Ordering::Acquire),
        "commands and workers need `enter` to be called at the top of `main`, \
         or a helper executable (`Keepers::with_helper`)"
    );
    // The link stays good when the file is replaced by an upgrade.
    Ok(if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { env::current_exe()? })
}

fn send_with(lifeline: &UnixStream, bytes: &[u8], stdio: &Stdio) -> io::Result<usize> {
    let descriptors = [stdio.stdin.as_fd(), stdio.stdout.as_fd(), stdio.stderr.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut extra = SendAncillaryBuffer::new(&mut space);
    extra.push(SendAncillaryMessage::ScmRights(&descriptors));
    Ok(sendmsg(lifeline, &[IoSlice::new(bytes)], &mut extra, SendFlags::empty())?)
}
