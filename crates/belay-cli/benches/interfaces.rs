//! One turn through each interface and each wire, at two sizes, to show what grows faster than its
//! job. The model is a loopback server that takes no time.
//!
//! `cargo bench -p belay-cli --bench interfaces [-- WORD…]` runs the rows whose names hold those
//! words. It needs Linux. Times include those of the client, such as a terminal emulator.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a benchmark")]

#[path = "../../belay-model/tests/model/server.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod server;
#[path = "../../belay-model/tests/model/streams.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod streams;
#[path = "../tests/cli/support/mod.rs"]
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;
#[path = "../tests/cli/tui/tty.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod tty;

use std::fs::File;
use std::process::Command;
use std::time::{Duration, Instant};

use belay::model::ModelOptions;
use belay::{Model, Pod, Sqlite};
use belay_tools::{Coding, Rights};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use self::server::{Reply, Server};
use self::streams::{
    call_item, closing, delta, done, fragment, item, opening, parts, piece, sse, start, stop,
};
use self::support::{Editor, Rig, Running};
use self::tty::Tty;

const ROUNDS: usize = 3;
const CHAT: &str = "openai-chat";
const LAST_WORD: &str = "FINIS";
const PROSE: &str =
    "The **parser** drops `\\r` before it counts, so each offset is off by one.\n\n";
const CODE: &str = "let column = line.find('\\r').unwrap_or(line.len()); // before trimming\n";

/// A prompt, and the replies to it.
struct Work(String, Vec<Reply>);

type Workload = (&'static str, fn(&str, usize) -> Work);

/// Each is given the wire, and a scale of 1 or 10.
const WORKLOADS: [Workload; 6] = [
    ("a reply of 100 KB", |wire, scale| says(wire, &text(PROSE, scale))),
    ("one code block of 100 KB", |wire, scale| {
        says(wire, &format!("```rust\n{}\n```", text(CODE, scale)))
    }),
    ("one line of 100 KB", |wire, scale| says(wire, &text("word ", scale))),
    ("a prompt of 100 KB", |wire, scale| Work(text(CODE, scale), vec![answer(wire, "")])),
    ("a write of 100 KB", |wire, scale| {
        let arguments = json!({"path": "new.rs", "content": text(CODE, scale)});
        Work("Go.".into(), vec![call(wire, "write", &arguments), answer(wire, "")])
    }),
    ("100 steps", |wire, scale| {
        let step = |n| call(wire, "glob", &json!({"pattern": format!("./{n}*")}));
        Work("Go.".into(), (0..100 * scale).map(step).chain([answer(wire, "")]).collect())
    }),
];

type Interface = (&'static str, &'static str, fn(&Stage) -> Duration);

const INTERFACES: [Interface; 9] = [
    ("library", CHAT, library),
    ("library", "openai", library),
    ("library", "anthropic", library),
    ("library", "gemini", library),
    ("run", CHAT, |stage| stage.time(&["run", "-"])),
    ("run --json", CHAT, |stage| stage.time(&["run", "--json", "-"])),
    ("socket", CHAT, socket),
    ("ACP", CHAT, acp),
    ("TUI", CHAT, tui),
];

fn text(unit: &str, scale: usize) -> String {
    unit.repeat(100_000 * scale / unit.len())
}

/// As long as a token.
fn pieces(text: &str) -> impl Iterator<Item = &str> {
    text.as_bytes().chunks(4).map(|piece| str::from_utf8(piece).unwrap())
}

fn reply(wire: &str, events: impl IntoIterator<Item = Value>) -> Reply {
    Reply::stream(sse(opening(wire)) + &sse(events) + &sse(closing(wire, done(wire))))
}

fn answer(wire: &str, text: &str) -> Reply {
    reply(wire, pieces(&format!("{text}\n\n{LAST_WORD}")).map(|text| piece(wire, text)))
}

fn says(wire: &str, text: &str) -> Work {
    Work("Go.".into(), vec![answer(wire, text)])
}

fn call(wire: &str, name: &str, arguments: &Value) -> Reply {
    let whole = arguments.to_string();
    let around = |first, piece: fn(&str) -> Value, last: Option<Value>| {
        reply(wire, [first].into_iter().chain(pieces(&whole).map(piece)).chain(last))
    };
    match wire {
        "anthropic" => around(
            start(1, json!({"type": "tool_use", "id": "c", "name": name})),
            |text| delta(1, "partial_json", text),
            Some(stop(1)),
        ),
        "openai" => around(
            item("added", call_item(1, name, "")),
            |text| json!({"type": "response.function_call_arguments.delta", "delta": text}),
            Some(item("done", call_item(1, name, &whole))),
        ),
        "gemini" => {
            reply(wire, [parts(json!([{"functionCall": {"name": name, "args": arguments}}]))])
        }
        _ => around(
            fragment(Some(0), Some("c"), Some(name), ""),
            |text| fragment(Some(0), None, None, text),
            None,
        ),
    }
}

/// Where one turn is timed.
struct Stage<'a> {
    rig: Rig,
    model: String,
    url: String,
    prompt: &'a str,
}

impl Stage<'_> {
    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.rig.command(args);
        command.env("BELAY_MODEL", &self.model).env("BELAY_BASE_URL", &self.url);
        command
    }

    fn time(&self, args: &[&str]) -> Duration {
        self.rig.write("prompt", self.prompt);
        let (prompt, began) = (File::open(self.rig.work.join("prompt")).unwrap(), Instant::now());
        let ran = Running::start(self.command(args).stdin(prompt)).wait().exits(0);
        assert!(ran.stdout.contains(LAST_WORD) || !ran.events("turn_end").is_empty());
        began.elapsed()
    }
}

fn library(stage: &Stage) -> Duration {
    let (model, base_url) = (Some(stage.model.clone()), Some(stage.url.clone()));
    let options = ModelOptions { model, base_url, ..ModelOptions::default() };
    let pod = Pod::builder("p", Model::open_with(&options, |_| None).unwrap());
    let pod = pod.journal(Sqlite::open(stage.rig.root().join("pods.db")).unwrap());
    let rights = Rights::new(&stage.rig.work);
    Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let pod = Coding::new(move |_| rights.clone()).install(pod).spawn().await.unwrap();
        let began = Instant::now();
        assert!(pod.run(stage.prompt).await.unwrap().await.unwrap().answer.ends_with(LAST_WORD));
        let time = began.elapsed();
        pod.shutdown().await.unwrap();
        time
    })
}

fn socket(stage: &Stage) -> Duration {
    Running::start(&mut stage.command(&["start", "p"])).wait().exits(0);
    stage.time(&["send", "p", "--wait", "-"])
}

fn acp(stage: &Stage) -> Duration {
    let mut editor = Editor::of(&stage.rig, &mut stage.command(&["acp"]), json!({}));
    let (session, began) = (editor.session(), Instant::now());
    editor.turn(&session, stage.prompt);
    began.elapsed()
}

fn tui(stage: &Stage) -> Duration {
    let tty = Tty::start(stage.command(&[]), 100, 40);
    tty.sees("idle ·");
    let began = Instant::now();
    tty.press(&format!("\x1b[200~{}\x1b[201~\r", stage.prompt));
    tty.until("the end", |screen| screen.contains(LAST_WORD) && screen.contains("idle ·"));
    began.elapsed()
}

fn median(runtime: &Runtime, (_, wire, turn): Interface, Work(prompt, replies): Work) -> Duration {
    let mut times = [(); ROUNDS].map(|()| {
        let server = runtime.block_on(Server::start(replies.clone()));
        let (model, url) = (format!("{wire}/mock"), format!("{}/v1", server.origin));
        let time = turn(&Stage { rig: Rig::new([]), model, url, prompt: &prompt });
        assert_eq!(server.state.borrow().requests.len(), replies.len());
        time
    });
    times.sort();
    times[ROUNDS / 2]
}

fn main() {
    belay_tools::enter([]);
    let words = Vec::from_iter(std::env::args().skip(1).filter(|word| !word.starts_with('-')));
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    for (what, work) in WORKLOADS {
        for interface @ (through, wire, _) in INTERFACES {
            let name = format!("{what}, {through}, {wire}");
            if words.iter().all(|word| name.contains(word)) {
                let [small, large] =
                    [1, 10].map(|scale| median(&runtime, interface, work(wire, scale)));
                println!("{name}: {small:.1?}; ten times that: {large:.1?}");
            }
        }
    }
}
