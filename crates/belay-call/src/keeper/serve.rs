//! The keeper process: one thread, one `poll`.

use std::io::{self, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Context;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::process::{Pid, Signal, WaitOptions, setsid, wait};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::command::Command;
use super::descendants;
use super::protocol::{News, Order, Signalled, line};
use crate::Result;

/// How soon KILL is repeated, for processes forked meanwhile. It doubles, since a process of
/// another user or one stuck in the kernel may never go.
const FIRST_SWEEP: Duration = Duration::from_millis(5);
const LAST_SWEEP: Duration = Duration::from_secs(5);
/// How often orphans are looked for, since nothing announces their end.
const ORPHAN_POLL: Duration = Duration::from_millis(50);

/// A command with all that it started.
struct Family {
    command: Pid,
    grace: Duration,
    signalled: Option<Signalled>,
    kill_at: Option<Instant>,
    sweep: Duration,
}

struct Keeper {
    /// `None` once the host is gone.
    lifeline: Option<UnixStream>,
    unread: Vec<u8>,
    descriptors: Vec<OwnedFd>,
    family: Option<Family>,
}

pub(crate) fn serve() -> Result<()> {
    // No terminal for commands to read, and none to send them Ctrl-C behind the host's back.
    setsid().context("a keeper is started by its host")?;
    #[cfg(target_os = "linux")]
    {
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        rustix::thread::set_name(c"belay-keeper")?;
    }
    let (mut alarm, ringer) = UnixStream::pair()?;
    let told_to_quit = Arc::new(AtomicBool::new(false));
    for signal in [SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
        if signal != SIGCHLD {
            signal_hook::flag::register(signal, told_to_quit.clone())?;
        }
        signal_hook::low_level::pipe::register(signal, ringer.try_clone()?)?;
    }
    alarm.set_nonblocking(true)?;

    let lifeline = Some(io::stdin().as_fd().try_clone_to_owned()?.into());
    let mut keeper = Keeper { lifeline, unread: Vec::new(), descriptors: Vec::new(), family: None };
    let mut quitting = false;
    while !quitting || keeper.family.is_some() {
        let has_orders = keeper.sleep(&alarm)?;
        let _ = alarm.read(&mut [0; 256]);
        // First, so that a command which ended by itself is never reported as stopped.
        keeper.reap();
        if has_orders && keeper.take_orders().is_err() {
            keeper.lifeline = None;
        }
        quitting = keeper.lifeline.is_none() || told_to_quit.load(Ordering::Relaxed);
        if let Some(family) = &mut keeper.family {
            if quitting {
                family.stop();
            }
            if family.kill_at.is_some_and(|at| at <= Instant::now()) {
                family.kill();
            }
        }
    }
    Ok(())
}

impl Keeper {
    /// Sleeps until something is due, and says whether the lifeline can be read.
    fn sleep(&self, alarm: &UnixStream) -> Result<bool> {
        let family = self.family.as_ref();
        let kill_in = family.and_then(|family| Some(family.kill_at? - Instant::now()));
        let has_orphans = family.is_some_and(|family| descendants::any_orphans(family.command));
        let limit = [kill_in, has_orphans.then_some(ORPHAN_POLL)].into_iter().flatten().min();
        let limit = limit.map(Timespec::try_from).transpose()?;
        let sockets = [alarm].into_iter().chain(&self.lifeline);
        let mut sockets: Vec<_> =
            sockets.map(|socket| PollFd::new(socket, PollFlags::IN)).collect();
        match poll(&mut sockets, limit.as_ref()) {
            Ok(_) | Err(Errno::INTR) => Ok(sockets.get(1).is_some_and(|s| !s.revents().is_empty())),
            Err(error) => Err(error.into()),
        }
    }

    /// Fails when the lifeline has broken.
    fn take_orders(&mut self) -> Result<()> {
        let lifeline = self.lifeline.as_ref().context("no lifeline")?;
        let mut bytes = [0; 16 << 10];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut extra = RecvAncillaryBuffer::new(&mut space);
        let slices = &mut [IoSliceMut::new(&mut bytes)];
        let count = recvmsg(lifeline, slices, &mut extra, RecvFlags::empty())?.bytes;
        anyhow::ensure!(count > 0, "the host is gone");
        for message in extra.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                self.descriptors = descriptors.collect();
                self.descriptors.iter().try_for_each(|fd| fcntl_setfd(fd, FdFlags::CLOEXEC))?;
            }
        }
        for piece in bytes[..count].split_inclusive(|&byte| byte == b'\n') {
            self.unread.extend(piece);
            if !piece.ends_with(b"\n") {
                break;
            }
            match (serde_json::from_slice(&std::mem::take(&mut self.unread))?, &mut self.family) {
                (Order::Spawn { command, grace }, _) => self.spawn(command, grace),
                (Order::Stop, Some(family)) => family.stop(),
                (Order::Kill, Some(family)) => family.kill(),
                (Order::Stop | Order::Kill, None) => {}
            }
        }
        Ok(())
    }

    fn spawn(&mut self, command: Command, grace: Duration) {
        match start(&command, std::mem::take(&mut self.descriptors)) {
            Ok(command) => {
                let sweep = FIRST_SWEEP;
                self.family =
                    Some(Family { command, grace, signalled: None, kill_at: None, sweep });
            }
            Err(error) => {
                let (program, dir) = (command.program.display(), command.dir.display());
                self.tell(&News::Failed(format!("cannot start {program} in {dir}: {error}")));
            }
        }
    }

    fn reap(&mut self) {
        let Some(Family { command, signalled, .. }) = self.family else { return };
        let mut status = None;
        let alone = loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, ended))) if pid == command => status = Some(ended.as_raw()),
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => break false,
                Err(_) => break !descendants::any_orphans(command),
            }
        };
        match status {
            Some(status) => self.tell(&News::Exited { status, signalled, alone }),
            None if alone => self.tell(&News::Empty { signalled }),
            None => {}
        }
        if alone {
            self.family = None;
        }
    }

    fn tell(&mut self, news: &News) {
        if let (Some(lifeline), Ok(line)) = (&mut self.lifeline, line(news)) {
            // If the host is gone, the next read says so.
            let _ = lifeline.write_all(&line);
        }
    }
}

fn start(command: &Command, descriptors: Vec<OwnedFd>) -> Result<Pid> {
    let stdio = <[OwnedFd; 3]>::try_from(descriptors);
    let [stdin, stdout, stderr] = stdio.ok().context("out of file descriptors")?;
    let child = process::Command::new(&command.program)
        .args(&command.args)
        .env_clear()
        .envs(command.env.iter().cloned())
        .current_dir(&command.dir)
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr)
        .process_group(0)
        .spawn()?;
    Ok(Pid::from_child(&child))
}

impl Family {
    fn stop(&mut self) {
        if self.signalled.is_none() {
            self.signalled = Some(Signalled::Term);
            self.kill_at = Instant::now().checked_add(self.grace);
            // A suspended process would not act on TERM.
            descendants::signal(self.command, &[Signal::TERM, Signal::CONT]);
        }
    }

    fn kill(&mut self) {
        self.signalled = Some(Signalled::Kill);
        descendants::signal(self.command, &[Signal::KILL]);
        self.kill_at = Some(Instant::now() + self.sweep);
        self.sweep = (self.sweep * 2).min(LAST_SWEEP);
    }
}
