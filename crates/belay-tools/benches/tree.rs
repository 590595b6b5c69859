//! What a child costs, and how long one cancel takes to stop 64 that are each inside a command.
//!
//! `cargo bench -p belay-tools --bench tree`. Children have the coding tools, a socket and the
//! sandbox, on a SQLite journal. It needs Linux.

#[path = "../../../benches/measure.rs"]
mod measure;

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use belay::model::scripted::{Script, Step};
use belay::{Caps, EventKind, Model, Pod, PodHandle, RuntimeDir, Sqlite};
use belay_tools::{Coding, Rights};
use serde_json::json;

use self::measure::{report, resident_kb};

const CHILDREN: usize = 64;
const ROUNDS: usize = 9;

/// A root whose first reply spawns all its children, `at_once` at a time.
async fn root(home: &Path, journal: &Sqlite, children: Model, at_once: usize) -> Result<PodHandle> {
    static ROOTS: AtomicUsize = AtomicUsize::new(0);
    let spawn = |step: Step, index| {
        step.and_call("spawn_pod", json!({"name": format!("c{index}"), "task": "Work."}))
    };
    let script = Script::new([(0..CHILDREN).fold(Step::default(), spawn), Step::stall()]);
    let (folder, home) = (home.join("work"), home.to_owned());
    std::fs::create_dir_all(&folder)?;
    let coding = Coding::new(move |_| Rights::new(&folder));
    let root = Pod::builder(format!("p{}", ROOTS.fetch_add(1, Relaxed)), script.model());
    let root = coding.install(root.journal(journal.clone()).parallel_calls(at_once));
    let root = root.children(Caps { children: CHILDREN, ..Caps::default() }, move |_, child| {
        let dir = RuntimeDir::lock(home.join(&child.name));
        let pod = coding.install(Pod::builder(child.name, children.clone()));
        async { Ok(pod.runtime_dir(dir?)) }
    });
    Ok(root.spawn().await?)
}

async fn spawn_all(root: &PodHandle) -> Result<()> {
    let (mut events, mut results) = (root.events(), 0);
    root.run("Go.").await?;
    while results < CHILDREN {
        let event = events.next().await.context("the root stopped")??;
        results += usize::from(matches!(event.kind, EventKind::ToolResult { .. }));
    }
    ensure!(root.status().children.len() == CHILDREN);
    Ok(())
}

async fn spawning(home: &Path, journal: &Sqlite) -> Result<()> {
    let model = Script::from_fn(|_| Step::stall()).unrecorded().model();
    let (before, mut roots) = (resident_kb()?, Vec::new());
    for at_once in [1, 32] {
        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            let root = root(home, journal, model.clone(), at_once).await?;
            let began = Instant::now();
            spawn_all(&root).await?;
            times.push(began.elapsed() / CHILDREN as u32);
            if roots.is_empty() {
                println!("a live child: {:.0} KB", (resident_kb()? - before) / CHILDREN as f64);
            }
            root.shutdown().await?;
            roots.push(root);
        }
        report(&format!("a spawn_pod call, {at_once} at a time"), times);
    }
    Ok(())
}

async fn cancelling(home: &Path, journal: &Sqlite) -> Result<()> {
    let command = || Step::call("bash", json!({"command": "echo up; exec sleep 600"}));
    let (model, mut times) = (Script::from_fn(move |_| command()).unrecorded().model(), Vec::new());
    for _ in 0..ROUNDS {
        let root = root(home, journal, model.clone(), 32).await?;
        spawn_all(&root).await?;
        // No event says that a command has begun before one could subscribe.
        tokio::time::sleep(Duration::from_secs(2)).await;
        let began = Instant::now();
        root.cancel().await?;
        times.push(began.elapsed());
        for child in root.status().children {
            let mut events = root.descendant(&child.name).await?.events_after(0);
            let mut was_running = false;
            while let Some(event) = events.next_published().await {
                if let EventKind::ToolResult { output, .. } = event?.kind {
                    was_running = output.contains("up\n") || output.ends_with("up");
                }
            }
            ensure!(was_running, "{} was not inside its command", child.name);
        }
        root.shutdown().await?;
    }
    report(&format!("a cancel of {CHILDREN} children in commands"), times);
    Ok(())
}

fn main() -> Result<()> {
    belay_tools::enter([]);
    let home = tempfile::tempdir()?;
    let journal = Sqlite::open(home.path().join("journal.db"))?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        spawning(home.path(), &journal).await?;
        cancelling(home.path(), &journal).await
    })
}
