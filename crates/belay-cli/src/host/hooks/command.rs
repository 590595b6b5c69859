//! Runs one hook command, under a keeper: a stop or a timeout ends all that it started.

use std::future::pending;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use belay::call::{Command, Keepers, Outcome, Stdio, Task};
use belay::model::KEY_VARIABLES;
use belay::{Cx, Excerpt};
use belay_tools::Printed;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe::Sender;

use crate::config::Hook;
use crate::host::SECRETS;

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_ANSWER: usize = 4 << 20;
const MAX_REASON: usize = 16 << 10;

pub struct Launcher {
    pub keepers: Keepers,
    pub folder: PathBuf,
    pub root: PathBuf,
}

pub enum Said {
    /// Its stdout, after status 0.
    Printed(String),
    /// Its reason, after status 2.
    Objection(String),
}

impl Launcher {
    pub async fn run(&self, hook: &Hook, input: String) -> Result<Said> {
        let mut command = Command::new("sh", ["-c", &hook.command]);
        command
            .env
            .retain(|(name, _)| !KEY_VARIABLES.iter().chain(&SECRETS).any(|hidden| name == hidden));
        command.env.push(("BELAY_PROJECT".into(), self.root.clone().into()));
        command.dir = self.folder.clone().into();
        let (keepers, timeout) =
            (self.keepers.clone(), hook.timeout.map_or(TIMEOUT, |span| span.0));
        let task = Task::cooperative(async move |cx| {
            let late = |_| anyhow!("it took over {}", humantime::format_duration(timeout));
            tokio::time::timeout(timeout, talk(&cx, &keepers, command, input))
                .await
                .map_err(late)?
        });
        match task.join().await.outcome {
            Outcome::Ok(said) => Ok(said),
            Outcome::Error(error) => Err(error),
            other => bail!("it ended as `{}`", other.name()),
        }
    }
}

async fn talk(cx: &Cx, keepers: &Keepers, command: Command, input: String) -> Result<Said> {
    let (stdin, feed) = io::pipe()?;
    let (mut out, stdout) = Printed::new(MAX_ANSWER)?;
    let (mut err, stderr) = Printed::new(MAX_REASON)?;
    let mut feed = Sender::from_owned_fd(feed.into())?;
    let mut child =
        keepers.spawn(cx, command, Stdio { stdin: stdin.into(), stdout, stderr }).await?;
    // It need not read its input.
    let feeding = async move { drop(feed.write_all(input.as_bytes()).await) };
    let piping = async {
        tokio::join!(feeding, out.follow(), err.follow());
        pending().await
    };
    let exit = tokio::select! {
        exit = child.wait(cx) => exit?,
        never = piping => never,
    };
    let (out, err) = (out.finish(), err.finish().to_string());
    let reason =
        if err.trim().is_empty() { Excerpt::of(&out.to_string(), MAX_REASON) } else { err };
    match (exit.status.code(), reason.trim()) {
        (Some(0), _) if out.omitted() > 0 => bail!("it printed over {} MiB", MAX_ANSWER >> 20),
        (Some(0), _) => Ok(Said::Printed(out.to_string())),
        (Some(2), "") => Ok(Said::Objection("a hook objected, and gave no reason".into())),
        (Some(2), reason) => Ok(Said::Objection(reason.into())),
        (_, "") => bail!("it ended with {}", exit.status),
        (_, reason) => bail!("it ended with {}: {reason}", exit.status),
    }
}
