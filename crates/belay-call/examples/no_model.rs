//! belay-call alone: a cancel stops a command with all that it started, and says what was done.

use anyhow::ensure;
use belay_call::{Command, Keepers, Outcome, Result, Stdio, Task};
use tokio::io::{AsyncBufReadExt, BufReader};

fn main() -> Result<()> {
    belay_call::enter([]);
    run()
}

#[tokio::main(flavor = "current_thread")]
async fn run() -> Result<()> {
    // A cancel that comes first keeps the body from running.
    let early = Task::plain(async { Ok("the effect") });
    early.handle().cancel();
    let outcome = early.join().await.outcome;
    println!("cancelled early: {}", outcome.name());
    ensure!(matches!(outcome, Outcome::NotStarted));

    // One that comes later reaches the command's children too.
    let (stdio, printed) = Stdio::captured()?;
    let mut task = Task::cooperative(async |cx| {
        let command = Command::new("sh", ["-c", "sleep 60 & echo started; wait"]);
        Keepers::default().spawn(&cx, command, stdio).await?.wait(&cx).await
    });
    task.spawn();
    let mut lines = BufReader::new(printed).lines();
    ensure!(lines.next_line().await?.as_deref() == Some("started"));
    task.handle().cancel();
    let report = task.join().await;
    println!("cancelled while running: {}", report.outcome.name());
    ensure!(matches!(report.outcome, Outcome::Interrupted(_) | Outcome::Killed(_)));
    ensure!(lines.next_line().await?.is_none(), "no process holds the pipe any more");
    Ok(())
}
