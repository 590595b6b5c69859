//! What the sandbox adds to a command: the time of a turn that runs `true` in a git repository, with
//! and without it, turn about. The real binary keeps and confines the commands.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use belay::call::Keepers;
use belay::model::Message;
use belay::model::scripted::{Script, Step};
use belay::{EventKind, Outcome, Pod, PodHandle};
use belay_tools::{Approve, Coding, Rights};
use serde_json::json;

const PODS: usize = 64;
const COMMANDS: usize = 10;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    ensure!(
        std::process::Command::new("git")
            .args(["init", "-q"])
            .arg(folder.path())
            .status()?
            .success()
    );
    let keepers = Keepers::with_helper(env!("CARGO_BIN_EXE_belay"));
    let (mut first, mut later, mut up) =
        (<[Vec<f64>; 2]>::default(), <[Vec<f64>; 2]>::default(), Vec::new());
    for _ in 0..PODS {
        let free = pod(folder.path(), &keepers, Approve::All).await?;
        let pods = [free, pod(folder.path(), &keepers, Approve::Auto).await?];
        for round in 0..COMMANDS {
            for (pod, times) in pods.iter().zip(if round == 0 { &mut first } else { &mut later }) {
                times.push(turn(pod).await?);
            }
        }
        up.extend(pods);
    }
    println!("{:<32}{:>12}{:>12}{:>12}", "ms", "no sandbox", "sandbox", "added");
    for (name, mut times) in [("a pod's first command", first), ("a later one", later)] {
        times.iter_mut().for_each(|times| times.sort_by(f64::total_cmp));
        for (rank, percent) in [("least", 0), ("median", 50), ("p90", 90)] {
            let [free, confined] = times.each_ref().map(|times| times[times.len() * percent / 100]);
            let name = format!("{name}, {rank}");
            println!("{name:<32}{free:>12.2}{confined:>12.2}{:>12.2}", confined - free);
        }
    }
    for pod in up {
        pod.shutdown().await?;
    }
    Ok(())
}

async fn pod(folder: &Path, keepers: &Keepers, approve: Approve) -> Result<PodHandle> {
    let script = Script::from_fn(|conversation| match conversation.messages().last() {
        Some(Message::Results(_)) => Step::text("done"),
        _ => Step::call("bash", json!({"command": "true"})),
    });
    let rights = Rights { approve, ..Rights::new(folder) };
    let coding = Coding::new(move |_| rights.clone()).keepers(keepers.clone());
    Ok(coding.install(Pod::builder("bench", script.model())).spawn().await?)
}

async fn turn(pod: &PodHandle) -> Result<f64> {
    let (mut events, began) = (pod.events(), Instant::now());
    pod.run("go").await?;
    let mut has_run = false;
    while let Some(event) = events.next().await {
        match event?.kind {
            EventKind::ToolResult { outcome, .. } => has_run = outcome == Outcome::Ok,
            EventKind::TurnEnd { .. } => break,
            _ => {}
        }
    }
    ensure!(has_run, "the command did not run");
    Ok(began.elapsed().as_secs_f64() * 1e3)
}
