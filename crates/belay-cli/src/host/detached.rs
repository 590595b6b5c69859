//! Hosts a pod in a process of its own, which outlives the command that started it.
//!
//! The starter writes an [`Order`] to the host's stdin, and reads one line: how it went.

use std::io::Write;
use std::process::Stdio;

use belay::PodHandle;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use super::Host;
use crate::config::Options;
use crate::failure::{Failure, Result};
use crate::home::{Claim, Store};
use crate::signals::Signals;

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub name: String,
    pub flags: Options,
    pub life: Life,
}

/// How long a host stays.
#[derive(PartialEq, Serialize, Deserialize)]
pub enum Life {
    UntilStopped,
    /// Until its pod has no work, client, job or child.
    WhileNeeded,
}

/// Returns once the pod listens, and says whether that is in a new host, which took the flags.
pub async fn start(order: &Order) -> Result<bool> {
    let mut host = Command::new(std::env::current_exe()?)
        .arg("host")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let mut answer = String::new();
    if let (Some(mut input), Some(output)) = (host.stdin.take(), host.stdout.take()) {
        input.write_all(&serde_json::to_vec(order).map_err(Failure::failed)?).await?;
        drop(input);
        BufReader::new(output).read_line(&mut answer).await?;
    }
    match serde_json::from_str(&answer) {
        Ok(started) => started,
        Err(_) => Err(Failure::failed(format!("the pod's host died: {}", host.wait().await?))),
    }
}

/// The host's side.
pub async fn serve(store: Result<Store>) -> Result {
    // With no terminal, neither Ctrl-C nor a hang-up of the starter's reaches it.
    let _ = rustix::process::setsid();
    let mut signals = Signals::catch()?;
    let order = serde_json::from_reader(std::io::stdin().lock()).map_err(Failure::usage)?;
    let opened = async { open(store.clone()?, order).await }.await;
    let answer = serde_json::to_string(&opened.as_ref().map(Option::is_some));
    let _ = writeln!(std::io::stdout(), "{}", answer.map_err(Failure::failed)?);
    let Some(pod) = opened? else { return Ok(()) };
    if signals.unless_caught(pod.stopped()).await.is_err() {
        pod.shutdown().await?;
    }
    Ok(pod.stopped().await?)
}

async fn open(store: Store, Order { name, flags, life }: Order) -> Result<Option<PodHandle>> {
    let Claim::Ours(dir) = store.claim(&name).await? else { return Ok(None) };
    let pod = Host::new(store).prepare_in(dir, &name, &flags).await?;
    let pod = if life == Life::WhileNeeded { pod.exit_when_unattended() } else { pod };
    Ok(Some(pod.spawn().await?))
}
