//! What pods cost on a SQLite journal: memory when idle, reopening, and a cancel under load.
//!
//! `cargo bench -p belay [-- idle|reopen|cancel]`. The first needs Linux.

#[path = "../../../benches/measure.rs"]
mod measure;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use belay::journal::{Batch, Journal, Memory};
use belay::model::scripted::{Script, Step};
use belay::model::{self, BoxFuture, Conversation, Draft, Provider, Stop};
use belay::{Builder, EventKind, Events, Model, Pod, PodHandle, Reason, Result, Sqlite, tool};
use futures_util::future::try_join_all;

use self::measure::{cpu_time, report, resident_kb};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Read {
    path: String,
}

fn pod(name: String, model: &Model, journal: impl Journal) -> Builder {
    let read = tool("read", "Read a file", |Read { path }| async move { Ok(path.repeat(12)) });
    Pod::builder(name, model.clone()).journal(journal).tool(read)
}

async fn idle(journal: &Sqlite) -> Result<()> {
    const PODS: usize = 10_000;
    let model = Script::from_fn(|_| Step::text("Hello.")).unrecorded().model();
    let (before, mut pods) = (resident_kb()?, Vec::new());
    while pods.len() < PODS {
        let batch = (pods.len()..pods.len() + 100).map(async |index| -> Result<_> {
            let pod = pod(format!("idle-{index}"), &model, journal.clone()).spawn().await?;
            pod.run("Hi").await?.await?;
            Ok(pod)
        });
        pods.extend(try_join_all(batch).await?);
    }
    let each = (resident_kb()? - before) / PODS as f64;
    println!("{PODS} idle pods, after a turn: {each:.1} KB each");
    tokio::time::sleep(Duration::from_millis(100)).await;
    let before = cpu_time("self")?;
    tokio::time::sleep(Duration::from_secs(5)).await;
    println!("  CPU time in 5 s, with that of measuring it: {:.1?}", cpu_time("self")? - before);
    try_join_all(pods.iter().map(PodHandle::shutdown)).await?;
    Ok(())
}

async fn reopen(journal: &Sqlite) -> Result<()> {
    // A step is five entries: text, call, usage, intent and result.
    const STEPS: u64 = 20_000;
    let (step, memory) = (AtomicU64::new(0), Memory::default());
    let script = Script::from_fn(move |_| match step.fetch_add(1, Ordering::Relaxed) {
        STEPS => Step::text("Done."),
        step => Step::text("That was not it, so I will read the next file.")
            .and_call("read", serde_json::json!({"path": format!("src/file_{step}.rs")})),
    });
    let model = script.unrecorded().model();
    let long = pod("long".into(), &model, memory.clone()).spawn().await?;
    ensure!(long.run("Find it").await?.await?.answer == "Done.");

    let (epoch, mut entries) = (journal.claim("long").await?, 0);
    while entries < long.status().seq {
        let records = memory.read("long", entries).await?;
        entries += records.len() as u64;
        let batch = Batch { epoch, records, summary: String::new(), mail_taken: 0 };
        journal.append("long", Arc::new(batch)).await?;
    }
    let mut times = Vec::new();
    for _ in 0..11 {
        let began = Instant::now();
        let reopened = pod("long".into(), &model, journal.clone()).spawn().await?;
        times.push(began.elapsed());
        ensure!(reopened.status().seq == entries);
        reopened.shutdown().await?;
    }
    report(&format!("reopening {entries} entries"), times);
    Ok(())
}

/// Streams 50 pieces a second, for ever.
struct Talker;

impl Provider for Talker {
    fn reply<'a>(
        &'a self,
        _: &'a Conversation,
        draft: &'a mut Draft<'_>,
    ) -> BoxFuture<'a, Result<Stop, model::Error>> {
        Box::pin(async move {
            loop {
                draft.text("word ")?;
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        })
    }
}

async fn until(events: &mut Events, wanted: fn(&EventKind) -> bool) -> Result<()> {
    while !wanted(&events.next().await.context("the pod stopped")??.kind) {}
    Ok(())
}

async fn start_streaming(pod: &PodHandle) -> Result<()> {
    let mut events = pod.events();
    pod.run("Talk").await?;
    until(&mut events, |event| matches!(event, EventKind::Text { .. })).await
}

async fn time_cancel(pod: &PodHandle) -> Result<Duration> {
    let (mut events, began) = (pod.events(), Instant::now());
    pod.cancel().await?;
    let is_end = |event: &_| matches!(event, EventKind::TurnEnd { reason: Reason::Cancelled, .. });
    until(&mut events, is_end).await?;
    Ok(began.elapsed())
}

async fn cancel(journal: &Sqlite) -> Result<()> {
    let model = Model::new("bench/talker", Talker);
    let pods = (0..1000).map(|index| pod(format!("busy-{index}"), &model, journal.clone()).spawn());
    let pods = try_join_all(pods).await?;
    try_join_all(pods.iter().map(start_streaming)).await?;
    let mut times = Vec::new();
    for pod in &pods {
        times.push(time_cancel(pod).await?);
        start_streaming(pod).await?;
    }
    report("cancel to turn_end, one of 1000 streaming pods", times);
    report(
        "cancel to turn_end, all 1000 at once",
        try_join_all(pods.iter().map(time_cancel)).await?,
    );
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let only = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let wanted = |name| only.as_ref().is_none_or(|only| only == name);
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let journal = Sqlite::open(home.path().join("pods.db"))?;
    if wanted("idle") {
        idle(&journal).await?;
    }
    if wanted("reopen") {
        reopen(&journal).await?;
    }
    if wanted("cancel") {
        cancel(&journal).await?;
    }
    Ok(())
}
