//! The `bash` and `jobs` tools, in the sandbox.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::stage::{Kernel, Stage};
use crate::support::{Reply, Running, ended, is_alive};

/// Prints the pids of itself, of a child that ignores TERM, and of one in a session of its own.
const STUBBORN: &str = "mkfifo $TMPDIR/up; (trap '' TERM; echo >$TMPDIR/up; exec sleep 600) & a=$!; \
                        read <$TMPDIR/up; setsid sleep 600 & echo $$ $a $!; sleep 600";

fn pids(run: &mut Running) -> Vec<i32> {
    let printed = run.until("tool_output");
    printed["text"].as_str().unwrap().split_whitespace().map(|pid| pid.parse().unwrap()).collect()
}

fn start(stage: &Stage, replies: impl IntoIterator<Item = Reply>) -> Running {
    stage.will_say(replies);
    stage.start(&["run", "--pod=p", "--json", "--grace=100ms", "go"])
}

fn jobs(action: &str, id: impl Into<Value>) -> Reply {
    Reply::call("jobs", json!({"action": action, "id": id.into()}))
}

fn in_background(command: &str) -> Reply {
    Reply::call("bash", json!({"command": command, "background": true}))
}

#[test]
fn results_say_how_a_command_ended() {
    let Some(stage) = Stage::on(Kernel::Whole) else { return };
    let long = format!(": {}", "a".repeat(200_000));
    let commands = [
        "echo a; echo b >&2; echo c; exit 3",
        "kill -9 $$",
        "true",
        "printf 'a\\377'",
        "a\0b",
        &long,
    ];
    let [failed, killed, quiet, bytes, nul, long] = stage.bash(&[], commands);
    assert_eq!(failed.output, "a\nb\nc\n[The command exited with status 3]");
    killed.is("error", "signal 9");
    quiet.is("ok", "[No output]");
    bytes.is("ok", "a\u{fffd}");
    nul.is("error", "nothing was run");
    long.is("error", "nothing was run");
}

#[test]
fn a_command_has_no_stdin_no_terminal_and_the_usual_signals() {
    let Some(stage) = Stage::on(Kernel::Whole) else { return };
    let [input, terminal, pipe] =
        stage.bash(&[], ["cat; ls /proc/self/fd", "cat /dev/tty", "yes | head -1"]);
    assert_eq!(input.output, "0\n1\n2\n3\n");
    terminal.is("error", "No such device");
    assert_eq!(pipe.output, "y\n");
}

#[test]
fn a_timeout_ends_it_and_keeps_its_output() {
    let Some(stage) = Stage::on(Kernel::Whole) else { return };
    let call =
        |command, seconds| Reply::call("bash", json!({"command": command, "timeout_s": seconds}));
    let [none, late] =
        stage.results(&[], [call("true", 0), call("echo $$ >pid; echo so far; sleep 600", 3)]);
    none.is("ok", "");
    late.is("interrupted", "timed out after 3s").is("interrupted", "so far");
    assert!(!is_alive(stage.read("pid").trim().parse().unwrap()));
}

#[test]
fn a_flood_takes_flat_memory_and_a_capped_file() {
    let Some(stage) = Stage::on(Kernel::Whole) else { return };
    let flood = "printf head; head -c 2000000000 /dev/zero; printf tail";
    let told = stage.follow(&[], [Reply::bash(flood)]).told();
    told.is("ok", "head").is("ok", "tail").is("ok", "2000000008 bytes");
    assert!(told.output.len() < 64 << 10);
    let file = told.output.rsplit(' ').next().unwrap().trim_end_matches(']');
    assert_eq!(std::fs::metadata(file).unwrap().len() >> 20, 16);
    let status = stage.read(format!("/proc/{}/status", stage.listed("p")["pid"]));
    let peak = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
    assert!(peak.parse::<u64>().unwrap() < 200 << 10, "{peak} KiB");
}

#[test]
fn a_cancel_says_what_had_happened_and_the_conversation_goes_on() {
    let Some(stage) = Stage::on(Kernel::Whole) else { return };
    let mut run = start(&stage, [Reply::bash("touch a; echo made; sleep 600")]);
    assert_eq!(run.until("tool_output")["text"], "made\n");
    stage.ok(&["cancel", "p"]);
    run.told()
        .is("interrupted", "It had started, and may have had effects")
        .is("interrupted", "made");
    run.wait().exits(4);
    stage.bash(&["--pod=p"], ["ls"])[0].is("ok", "a");
}

#[test]
fn no_process_outlives_a_cancel_or_its_host() {
    for stage in Stage::for_each_sandbox() {
        for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::KILL] {
            let mut run = start(&stage, [Reply::bash(STUBBORN)]);
            let pids = pids(&mut run);
            assert!(pids.len() == 3 && pids.iter().all(|&pid| is_alive(pid)));
            run.signal(signal);
            let has_waited = run.wait().code.is_some();
            assert!(pids.iter().all(|&pid| if has_waited { !is_alive(pid) } else { ended(pid) }));
        }
        stage.bash(&["--pod=p", "--allow-net"], ["true"]);
        assert_eq!(stage.sh("ls -A"), "");
    }
}

#[test]
fn what_a_command_leaves_running_is_a_job_that_nobody_waits_for() {
    let Some(stage) = Stage::on(Kernel::Whole) else { return };
    let [left, listed, stopped, unknown, again] = stage.results(
        &[],
        [
            Reply::bash("sleep 600 & echo $! >one; echo up"),
            jobs("list", ()),
            jobs("stop", 1),
            jobs("read", 9),
            Reply::bash("test ! -e /proc/$(cat one) && { sleep 600 & echo $! >two; }"),
        ],
    );
    left.is("ok", "up\n[What it left running is now job 1]");
    listed.is("ok", "Job 1 (sleep 600").is("ok", "is running");
    stopped.is("ok", "was stopped");
    unknown.is("error", "no job 9");
    again.is("ok", "job 2");
    assert!(!is_alive(stage.read("two").trim().parse().unwrap()));
}

#[test]
fn a_background_job_outlives_a_cancel_and_is_read_while_it_runs() {
    let Some(stage) = Stage::on(Kernel::Whole) else { return };
    stage.sh("mkfifo up gate");
    let job = in_background("echo first; echo >up; cat gate; touch ../x");
    let mut log = stage
        .follow(&[], [job, Reply::bash("cat up"), jobs("read", 1), Reply::text("…").and_stall()]);
    let [_, _, read] = [(); 3].map(|()| log.told());
    read.is("ok", "first\n").is("ok", "is running");
    stage.model.request(3);
    stage.ok(&["cancel", "p"]);
    stage.write("gate", "last\n");
    while log.until("job")["ended"].is_null() {}
    stage.ok(&["send", "p", "--wait", "go on"]);
    let told = stage.model.request(4).texts("user").concat();
    assert!(told.contains("last\n") && told.contains("The sandbox may have stopped it"), "{told}");
}

#[test]
fn a_background_job_wakes_the_pod_once_with_no_request_meanwhile() {
    let Some(stage) = Stage::on(Kernel::Whole) else { return };
    stage.sh("mkfifo gate");
    let mut run = start(&stage, [in_background("cat gate; exit 7")]);
    run.until("turn_end");
    assert_eq!(stage.model.requests().len(), 2);
    stage.write("gate", "last words");
    run.wait().exits(0);
    let woken = stage.model.request(2).texts("user").pop().unwrap();
    assert!(woken.contains("status 7") && woken.contains("last words"), "{woken}");
    assert_eq!(stage.model.requests().len(), 3);
}
