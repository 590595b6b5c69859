//! What the terminal UI costs, on a pseudo-terminal of 100 by 40: the time from starting the
//! process to its first frame, the echo of a key, and CPU time when idle.
//!
//! `cargo bench -p belay-cli --bench tui`. It needs Linux. Times include those of a terminal emulator.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a benchmark")]

#[path = "../../../benches/measure.rs"]
mod measure;
#[path = "../tests/cli/support/mod.rs"]
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;
#[path = "../tests/cli/tui/tty.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod tty;

use std::thread::sleep;
use std::time::{Duration, Instant};

use belay::model::scripted::{Script, Step};
use belay::{Pod, Sqlite};

use self::measure::{cpu_time, report};
use self::support::{Mock, Reply, Rig};
use self::tty::Tty;

const STARTS: usize = 30;
const MESSAGES: usize = 5000;
const KEYS: usize = 300;
const IDLE: Duration = Duration::from_secs(5);

const ANSWER: &str = "The **parser** drops `\\r` before it counts columns, so each offset after the \
    first line is off by one.\n\n- count first\n- then normalise\n\n\
    ```rust\nlet column = line.find('\\r').unwrap_or(line.len()); // before trimming\n```\n";

fn open(rig: &Rig, args: &[&str]) -> Tty {
    Tty::start(rig.command(args), 100, 40)
}

/// Times the first frame, which must show `shown`, and the first with the pod's status. The command
/// `after` follows each start.
fn start(what: &str, rig: &Rig, args: &[&str], shown: &str, after: &[&str]) {
    let (mut first, mut reached) = (Vec::new(), Vec::new());
    for _ in 0..STARTS {
        let began = Instant::now();
        let mut tty = open(rig, args);
        tty.until(shown, |screen| screen.contains(shown) && screen.contains('›'));
        first.push(began.elapsed());
        tty.sees("idle ·");
        reached.push(began.elapsed());
        tty.press("\x04");
        tty.exits(0);
        rig.ok(after);
    }
    report(&format!("{what}, first frame"), first);
    report(&format!("{what}, pod reached"), reached);
}

async fn write_history(rig: &Rig) -> belay::Result<()> {
    std::fs::create_dir_all(&rig.home)?;
    let journal = Sqlite::open(rig.home.join("journal.db"))?;
    let model = Script::from_fn(|_| Step::text(ANSWER)).unrecorded().model();
    let pod = Pod::builder("long", model).journal(journal.clone()).spawn().await?;
    for turn in 1..=MESSAGES / 2 {
        pod.run(format!("Why does case {turn} fail?")).await?.await?;
    }
    pod.shutdown().await?;
    journal.close().await;
    Ok(())
}

/// Each reply is 50,000 pieces, sent at once, and then a call that leads to the next.
fn flood() -> Mock {
    let pieces = ANSWER.split_inclusive(' ').cycle().take(50_000);
    let reply = pieces.fold(Reply::default(), Reply::and_text);
    Mock::from_fn(move |_| {
        let command = format!("echo {}", fastrand::u64(..));
        reply.clone().and_call("bash", serde_json::json!({ "command": command }))
    })
}

fn echoes(tty: &Tty) -> Vec<Duration> {
    let echo = |number: usize| {
        // At no fixed point of a frame.
        sleep(Duration::from_micros(fastrand::u64(5000..15_000)));
        let (key, shown) =
            if number.is_multiple_of(2) { ("x", "› >x\n") } else { ("\x7f", "› >\n") };
        let began = Instant::now();
        tty.press(key).sees(shown);
        began.elapsed()
    };
    tty.press(">").sees("› >");
    (0..KEYS).map(echo).collect()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> belay::Result<()> {
    let rig = Rig::new([]);
    write_history(&rig).await?;
    start("new pod", &rig, &[], "/help", &["ls"]);
    let (attach, last) = (["attach", "long"], format!("case {} fail", MESSAGES / 2));
    start(&format!("{MESSAGES} messages, pod stopped"), &rig, &attach, &last, &["stop", "long"]);
    rig.ok(&["start", "long"]);
    start(&format!("{MESSAGES} messages, pod up"), &rig, &attach, &last, &["ls"]);

    let tty = open(&rig, &attach);
    report("key, idle", echoes(tty.sees("idle ·")));
    sleep(Duration::from_millis(100));
    let before = cpu_time(tty.pid().as_raw_nonzero())?;
    sleep(IDLE);
    println!(
        "CPU time in {IDLE:?} of idling: {:?}",
        cpu_time(tty.pid().as_raw_nonzero())? - before
    );

    let rig = Rig::with(flood());
    let tty = open(&rig, &[]);
    tty.sees("idle ·").press("go\r").sees("parser");
    report("key, while the model floods", echoes(&tty));
    println!("  in that time it sent {} replies", rig.model.requests().len());
    tty.sees("running ·");
    Ok(())
}
