//! The binary on large inputs, each beside one a tenth of the size, to show what grows faster than
//! its job: pods on record, a journal's length, and clients of one pod.
//!
//! `cargo bench -p belay-cli --bench wide`.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use belay::model::scripted::{Script, Step};
use belay::socket::Client;
use belay::{Address, EventKind, Pod, RuntimeDir, Sqlite, tool};
use futures_util::future::try_join_all;
use serde_json::{Map, Value, json};

/// The median time of `belay ARGUMENTS`.
fn timed(home: &Path, arguments: &[&str], rounds: usize) -> Result<Duration> {
    let mut belay = Command::new(env!("CARGO_BIN_EXE_belay"));
    belay.args(arguments).env("BELAY_HOME", home).stdout(Stdio::null());
    let mut times = Vec::new();
    for _ in 0..rounds {
        let began = Instant::now();
        ensure!(belay.status()?.success());
        times.push(began.elapsed());
    }
    times.sort();
    Ok(times[rounds / 2])
}

async fn listing(pods: usize) -> Result<()> {
    let home = tempfile::tempdir()?;
    let journal = Sqlite::open(home.path().join("journal.db"))?;
    let model = Script::from_fn(|_| Step::text("Hello.")).unrecorded().model();
    let one = async |index| {
        let pod = Pod::builder(format!("p{index}"), model.clone()).journal(journal.clone());
        let pod = pod.spawn().await?;
        pod.run("Hi").await?.await?;
        pod.shutdown().await
    };
    for first in (0..pods).step_by(100) {
        try_join_all((first..first + 100).map(one)).await?;
    }
    journal.close().await;
    println!("belay ls, {pods} pods: {:.1?}", timed(home.path(), &["ls"], 11)?);
    Ok(())
}

async fn long_journal(megabytes: u64) -> Result<()> {
    const RESULT: usize = 250_000;
    let home = tempfile::tempdir()?;
    let journal = Sqlite::open(home.path().join("journal.db"))?;
    let step = AtomicU64::new(0);
    let script = Script::from_fn(move |request| match step.fetch_add(1, Relaxed) % 5 {
        _ if request.tools().is_empty() => Step::text("A summary."),
        0 => Step::text("Done."),
        page => Step::call("fetch", json!({ "page": page })),
    });
    let model = script.unrecorded().model();
    let fetch = || tool("fetch", "", |_: Map<String, Value>| async { Ok("x".repeat(RESULT)) });
    let open = || Pod::builder("p", model.clone()).journal(journal.clone()).tool(fetch()).spawn();
    let (pod, mut compacting) = (open().await?, Duration::ZERO);
    while std::fs::metadata(home.path().join("journal.db"))?.len() < megabytes * 1_000_000 {
        pod.run("Go on.").await?.await?;
        let began = Instant::now();
        pod.compact().await?;
        pod.quiet().await;
        compacting = began.elapsed();
    }
    pod.shutdown().await?;
    let began = Instant::now();
    let (pod, reopening) = (open().await?, began.elapsed());
    pod.shutdown().await?;
    let (log, ls) =
        (timed(home.path(), &["log", "p", "--json"], 1)?, timed(home.path(), &["ls"], 5)?);
    println!(
        "a journal of {megabytes} MB: reopen {reopening:.0?}, belay log {log:.0?}, belay ls \
         {ls:.1?}, its last compaction {compacting:.1?}"
    );
    Ok(())
}

async fn clients(count: usize) -> Result<()> {
    const PIECES: usize = 50_000;
    let home = tempfile::tempdir()?;
    let reply = (0..PIECES).fold(Step::default(), |step, _| step.and_text("word "));
    let pod = Pod::builder("p", Script::new([reply]).model());
    let pod = pod.runtime_dir(RuntimeDir::lock(home.path())?).spawn().await?;
    let socket = Address::read(home.path()).context("it does not listen")?.socket;
    let subscribe = async |_| Client::connect(&socket).await?.subscribe(None).await;
    let (streams, began) = (try_join_all((0..count).map(subscribe)).await?, Instant::now());
    pod.run("Go.").await?;
    let reading = streams.into_iter().map(async |mut events| {
        let mut bytes = 0;
        while bytes < PIECES * 5 {
            if let EventKind::Text { text } = events.next().await.context("it ended")??.kind {
                bytes += text.len();
            }
        }
        anyhow::Ok(())
    });
    try_join_all(reading).await?;
    println!("{PIECES} pieces to {count} clients of a socket: {:.1?}", began.elapsed());
    Ok(pod.shutdown().await?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    for scale in [1, 10] {
        listing(1000 * scale).await?;
        clients(5 * scale).await?;
        long_journal(100 * scale as u64).await?;
    }
    Ok(())
}
