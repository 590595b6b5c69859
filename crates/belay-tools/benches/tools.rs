//! What the tools cost, each as a whole turn of a pod whose model takes no time: the least of
//! several rounds.
//!
//! `cargo bench -p belay-tools [-- notes|search|edit]`. `search` needs `rg` on `PATH`, and reads
//! the folder `BELAY_BENCH_TREE`, or else the sources in Cargo's registry.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use belay::model::scripted::{Script, Step};
use belay::model::{Message, Part};
use belay::{Builder, Pod, PodHandle};
use belay_tools::{Coding, Memory, Rights};
use serde_json::{Value, json};

const ROUNDS: usize = 9;

/// Its model makes the call that the prompt spells, and answers with the result.
struct Caller(PodHandle);

impl Caller {
    async fn new(equip: impl FnOnce(Builder) -> Builder) -> Result<Self> {
        let script = Script::from_fn(|asked| match asked.messages().last() {
            Some(Message::User(parts)) => {
                let (tool, arguments) = text(parts).split_once(' ').unwrap_or_default();
                Step::call(tool, arguments.parse().unwrap_or_default())
            }
            Some(Message::Results(results)) => Step::text(text(&results[0].content)),
            _ => Step::default(),
        });
        Ok(Self(equip(Pod::builder("bench", script.unrecorded().model())).spawn().await?))
    }

    async fn coding(folder: &Path) -> Result<Self> {
        let rights = Rights::new(folder);
        Self::new(|pod| Coding::new(move |_| rights.clone()).install(pod)).await
    }

    async fn time(&self, tool: &str, arguments: &Value, expected: &str) -> Result<Duration> {
        let began = Instant::now();
        let answer = self.0.run(format!("{tool} {arguments}")).await?.await?.answer;
        ensure!(answer.contains(expected), "{tool} {arguments} gave: {answer}");
        Ok(began.elapsed())
    }
}

fn text(parts: &[Part]) -> &str {
    if let [Part::Text(text), ..] = parts { text } else { "" }
}

/// Other work on the machine only ever adds to a time.
fn least(times: Vec<Duration>) -> Duration {
    times.into_iter().min().unwrap_or_default()
}

async fn notes(folder: &Path) -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    // As in prose, a word's frequency falls with its rank.
    let mut words = |count| {
        Vec::from_iter((0..count).map(|_| format!("word{}", 20_000f32.powf(rng.f32()) as u32)))
            .join(" ")
    };
    for note in 0..10_000 {
        fs::write(folder.join(format!("{note}.md")), [words(8), words(70), words(70)].join("\n"))?;
    }
    let began = Instant::now();
    let pod = Caller::new(|pod| Memory::new(folder).install(pod)).await?;
    println!("10,000 notes of 1 KB: a new pod {:.1?}", began.elapsed());
    let mut times = Vec::new();
    for round in 0..=ROUNDS {
        fs::write(folder.join(format!("{round}.md")), words(150))?;
        let search = json!({"action": "search", "text": words(5)});
        times.push(pod.time("memory", &search, "[The best 10 of").await?);
    }
    let first = times.remove(0);
    println!(
        "  the first search {first:.1?}; later ones, each after a change, {:.1?}",
        least(times)
    );
    Ok(())
}

async fn search() -> Result<()> {
    let cargo = env::var_os("CARGO_HOME").map(PathBuf::from);
    let cargo = cargo.or_else(|| Some(env::home_dir()?.join(".cargo"))).unwrap_or_default();
    let tree = env::var_os("BELAY_BENCH_TREE").map_or(cargo.join("registry/src"), PathBuf::from);
    let pod = Caller::coding(&tree).await?;
    for (tool, pattern, expected) in [
        ("grep", "no such words as th[e]se", "No lines match"),
        ("grep", r"\w+_lifeline_\d{9}", "No lines match"),
        ("grep", "fn main", "fn main"),
        ("glob", "*.rs", ".rs"),
        ("glob", "**/tests/*.no-such", "No paths match"),
    ] {
        let mut ripgrep = Command::new("rg");
        ripgrep.args(["--no-config", "--hidden", "-n"]).current_dir(&tree).stdin(Stdio::null());
        ripgrep.args(if tool == "glob" { &["--files", "-g"][..] } else { &["-e"] }).arg(pattern);
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            ours.push(pod.time(tool, &json!({ "pattern": pattern }), expected).await?);
            let began = Instant::now();
            let ran = ripgrep.output().context("cannot run rg")?;
            theirs.push(began.elapsed());
            ensure!(ran.stderr.is_empty(), "rg: {}", String::from_utf8_lossy(&ran.stderr));
        }
        let (ours, theirs) = (least(ours), least(theirs));
        let ratio = ours.div_duration_f64(theirs);
        println!("{tool} {pattern}: {ours:.1?}, ripgrep {theirs:.1?}, {ratio:.2}x");
    }
    Ok(())
}

async fn edit(folder: &Path) -> Result<()> {
    let pod = Caller::coding(folder).await?;
    for (name, end) in [("LF", "\n"), ("CRLF", "\r\n")] {
        let lines = (0..1_000_000)
            .map(|n| format!("{n:07} some text, as a large file has it, é and so on{end}"));
        let content: String = lines.take(50_000_000 / (51 + end.len())).collect();
        fs::write(folder.join(name), &content)?;
        let (mut hits, mut misses, mut floor) = (Vec::new(), Vec::new(), Vec::new());
        for round in 0..5 {
            let hit = json!({"path": name, "old": format!("090000{round} some"), "new": "changed"});
            hits.push(pod.time("edit", &hit, "Edited").await?);
            let miss = json!({"path": name, "old": "0800000 any text", "new": ""});
            misses.push(pod.time("edit", &miss, "The nearest match").await?);
            let began = Instant::now();
            fs::write(folder.join("copy"), fs::read(folder.join(name))?)?;
            fs::File::open(folder.join("copy"))?.sync_all()?;
            floor.push(began.elapsed());
        }
        let [hit, miss, floor] = [hits, misses, floor].map(least);
        println!(
            "50 MB, {name}: an edit {hit:.0?}, a miss {miss:.0?}; to read, write and sync it {floor:.0?}"
        );
    }
    Ok(())
}

fn main() -> Result<()> {
    belay_tools::enter([]);
    let chosen: Vec<_> = env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let wants = |name: &str| chosen.is_empty() || chosen.iter().any(|word| word == name);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        if wants("notes") {
            notes(tempfile::tempdir()?.path()).await?;
        }
        if wants("search") {
            search().await?;
        }
        if wants("edit") {
            edit(tempfile::tempdir()?.path()).await?;
        }
        Ok(())
    })
}
