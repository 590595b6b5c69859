//! Puts a pod's questions to the person at the terminal.

use std::io::IsTerminal;

use belay::{Approval, Method};
use futures_util::FutureExt;
use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};
use tokio::fs::File;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::task::coop::unconstrained;

const NOBODY: &str = "nobody is at a terminal. The user can allow it with \
                      `--approve`, `--add-dir`, `--allow-net`, or a rule in config.toml";

/// The terminal itself: stdin may be the prompt, or another program's.
pub struct Terminal(Lines<BufReader<File>>);

impl Terminal {
    pub fn open() -> Option<Self> {
        let tty =
            std::fs::File::open("/dev/tty").ok().filter(|_| std::io::stderr().is_terminal())?;
        Some(Self(BufReader::new(File::from_std(tty)).lines()))
    }

    /// Whether it can be read now. A job in the background would be stopped for trying. What was
    /// typed before the question is no answer to it, and is dropped.
    pub fn is_attended(&mut self) -> bool {
        let tty = self.0.get_mut().get_ref();
        let is_in_front = tcgetpgrp(tty).is_ok_and(|front| front == rustix::process::getpgrp());
        if !is_in_front || tcflush(tty, QueueSelector::IFlush).is_err() {
            return false;
        }
        // The read for a question that another client answered goes on, and may have got a line.
        while let Some(Ok(Some(_))) = unconstrained(self.0.next_line()).now_or_never() {}
        true
    }

    /// Cancel safe.
    pub async fn answer(&mut self, asked: &Approval) -> Method {
        let (id, line) = (asked.id.clone(), self.0.next_line().await.ok().flatten());
        let line = line.unwrap_or_default();
        match line.trim().to_lowercase().as_str() {
            "y" | "yes" => Method::Approve { id, always: false },
            "a" | "always" => Method::Approve { id, always: asked.rule.is_some() },
            "" | "n" | "no" => Method::Deny { id, reason: None },
            _ => Method::Deny { id, reason: Some(line) },
        }
    }
}

pub fn prompt(asked: &Approval) -> String {
    let always = asked.rule.as_ref().map(|rule| format!("[a]lways ({rule}), "));
    format!("Allow it? [y]es, {}[N]o, or a reason to refuse: ", always.unwrap_or_default())
}

pub fn unattended(asked: &Approval) -> Method {
    Method::Deny { id: asked.id.clone(), reason: Some(NOBODY.into()) }
}
