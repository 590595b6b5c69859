//! `belay run`: the main job, and how it stops.

use std::io::Write;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Mock, Reply, Rig, Running, ended, is_alive};

/// Prints the pids of itself, of a child that ignores TERM, and of one in a session of its own.
const STUBBORN: &str = "mkfifo up; (trap '' TERM; echo >up; exec sleep 600) & a=$!; read <up; \
                        setsid sleep 600 & echo $$ $a $!; sleep 600";

fn pids(run: &mut Running) -> Vec<i32> {
    let printed = run.until("tool_output");
    printed["text"].as_str().unwrap().split_whitespace().map(|pid| pid.parse().unwrap()).collect()
}

#[test]
fn reads_edits_and_tests_then_prints_the_answer_alone() {
    let rig = Rig::new([
        Reply::text("Looking.").and_call("read", json!({"path": "sum.sh"})),
        Reply::call("edit", json!({"path": "sum.sh", "old": "2 - 3", "new": "2 + 3"}))
            .and_call("bash", json!({"command": "test $(sh sum.sh) = 5 && echo passed"})),
        Reply::text("Mended ").and_text("the sum."),
    ]);
    rig.write("sum.sh", "echo $((2 - 3))\n");
    let ran = rig.belay(&["run", "Mend it"]).exits(0).says("Looking.").says("edit sum.sh");
    assert_eq!(ran.stdout, "Mended the sum.\n");
    assert_eq!(rig.read("sum.sh"), "echo $((2 + 3))\n");
    let last = rig.model.request(2);
    assert_eq!(last.texts("user"), ["Mend it"]);
    let results = last.texts("tool");
    assert!(results[0].contains("2 - 3") && results[2].contains("passed"), "{results:?}");
}

#[test]
fn calls_of_one_reply_run_side_by_side() {
    let meet = Reply::bash("cat pipe").and_call("bash", json!({"command": "echo met >pipe"}));
    let rig = Rig::new([Reply::bash("mkfifo pipe"), meet]);
    rig.ok(&["run", "go"]);
    assert!(rig.model.request(2).texts("tool")[1].contains("met"));
}

#[test]
fn json_has_every_event_with_its_pod_and_a_rising_seq() {
    let rig = Rig::new([Reply::bash("echo hi"), Reply::text("a").and_text("b")]);
    let ran = rig.belay(&["run", "--pod", "p", "--json", "go"]).exits(0);
    let events: Vec<serde_json::Value> =
        ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(events.iter().all(|event| event["pod"] == "p"));
    assert!(events.iter().filter_map(|event| event["seq"].as_u64()).is_sorted_by(|a, b| a < b));
    assert_eq!(
        ran.events("text").iter().map(|e| e["text"].as_str().unwrap()).collect::<String>(),
        "ab"
    );
    assert_eq!(ran.events("tool_call")[0]["arguments"], json!({"command": "echo hi"}));
    assert_eq!(ran.events("tool_result")[0]["outcome"], "ok");
    let usage = ran.events("usage");
    assert_eq!(
        (usage.len(), &usage[0]["input_tokens"], &usage[0]["cost"]),
        (2, &json!(100), &json!(null))
    );
    assert_eq!(ran.events("turn_start")[0]["trigger"], "run");
    assert_eq!(ran.events("turn_end")[0]["reason"], "finished");
}

#[test]
fn a_named_pod_goes_on_in_its_own_folder() {
    let rig = Rig::new([Reply::text("one"), Reply::bash("pwd")]);
    rig.ok(&["run", "--pod", "p", "first"]);
    Running::start(rig.command(&["run", "--pod", "p", "second"]).current_dir(rig.root()))
        .wait()
        .exits(0);
    let (first, last) = (rig.model.request(0), rig.model.request(2));
    assert!(last.messages().starts_with(first.messages()));
    assert_eq!(last.texts("user"), ["first", "second"]);
    assert!(last.texts("tool")[0].contains(rig.work.to_str().unwrap()));
}

#[test]
fn stdin_is_read_only_for_a_dash() {
    let rig = Rig::new([Reply::bash("cat")]);
    let mut idle = Running::start(rig.command(&["run", "go"]).stdin(Stdio::piped()));
    let _open = idle.take_stdin();
    idle.wait().exits(0);
    let mut piped = Running::start(rig.command(&["run", "-"]).stdin(Stdio::piped()));
    piped.take_stdin().write_all("\u{feff}from a pipe".as_bytes()).unwrap();
    piped.wait().exits(0);
    assert_eq!(rig.model.request(2).texts("user"), ["from a pipe"]);
}

#[test]
fn ctrl_c_in_mid_stream_keeps_the_text() {
    let rig = Rig::new([Reply::text("half a").and_stall()]);
    let mut run = rig.spawn(&["run", "--pod", "p", "--json", "go"]);
    run.until("text");
    run.signal(Signal::INT);
    assert_eq!(run.wait().exits(130).events("turn_end")[0]["reason"], "cancelled");
    assert_eq!(rig.ok(&["run", "--pod", "p", "again"]), "done\n");
    assert!(rig.model.request(1).texts("assistant")[0].starts_with("half a"));
}

#[test]
fn a_signal_in_mid_command_leaves_no_process_and_a_valid_history() {
    let signals = [
        (Signal::INT, Some(130)),
        (Signal::TERM, Some(143)),
        (Signal::HUP, Some(129)),
        (Signal::KILL, None),
    ];
    for (signal, code) in signals {
        let rig = Rig::new([Reply::bash(STUBBORN)]);
        let mut run = rig.spawn(&["run", "--pod", "p", "--json", "--grace", "100ms", "go"]);
        let pids = pids(&mut run);
        assert!(pids.len() == 3 && pids.iter().all(|&pid| is_alive(pid)));
        run.signal(signal);
        assert_eq!(run.wait().code, code);
        // A host that was killed cannot wait for them.
        assert!(pids.iter().all(|&pid| if code.is_some() { !is_alive(pid) } else { ended(pid) }));
        assert_eq!(rig.ok(&["run", "--pod", "p", "again"]), "done\n");
        let results = rig.logged("p", "tool_result");
        let told = if code.is_some() { ["interrupted", "killed"] } else { ["unknown"; 2] };
        assert!(results.len() == 1 && told.iter().any(|told| results[0]["outcome"] == *told));
    }
}

#[test]
fn a_second_ctrl_c_ends_the_grace() {
    let rig = Rig::new([Reply::bash(
        "trap 'echo asked' TERM; echo $$; while :; do sleep 600 & wait; done",
    )]);
    let mut run = rig.spawn(&["run", "--json", "--grace", "1h", "go"]);
    let pids = pids(&mut run);
    run.signal(Signal::INT);
    run.until("tool_output");
    run.signal(Signal::INT);
    assert_eq!(run.wait().exits(130).events("tool_result")[0]["outcome"], "killed");
    assert!(!is_alive(pids[0]));
}

#[test]
fn a_reader_that_stalls_cannot_hold_up_a_stop() {
    let rig = Rig::new([Reply::text(&"word ".repeat(400_000))
        .and_call("bash", json!({"command": "echo $$ >pid; sleep 600"}))]);
    assert!(
        std::process::Command::new("mkfifo").arg(rig.work.join("pid")).status().unwrap().success()
    );
    let mut run = rig.command(&["run", "--json", "go"]).stdout(Stdio::piped()).spawn().unwrap();
    let (_unread, pid) = (run.stdout.take(), rig.read("pid").trim().parse().unwrap());
    rustix::process::kill_process(rustix::process::Pid::from_child(&run), Signal::TERM).unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(143));
    assert!(!is_alive(pid));
}

#[test]
fn a_stop_by_someone_else_is_status_4() {
    for verb in ["pause", "cancel", "stop"] {
        let job = Reply::call("bash", json!({"command": "sleep 600", "background": true}));
        for (replies, moment) in
            [(vec![Reply::text("x").and_stall()], "text"), (vec![job], "turn_end")]
        {
            let rig = Rig::new(replies);
            let mut run = rig.spawn(&["run", "--pod", "p", "--json", "go"]);
            run.until(moment);
            rig.ok(&[verb, "p"]);
            run.wait().exits(4);
        }
    }
}

#[test]
fn it_waits_for_a_background_job_with_no_request() {
    let job = json!({"command": "cat gate; exit 7", "background": true});
    let rig =
        Rig::new([Reply::bash("mkfifo gate"), Reply::call("bash", job), Reply::text("waiting")]);
    let mut run = rig.spawn(&["run", "--pod", "p", "--json", "go"]);
    run.until("turn_end");
    assert!(rig.listed("p")["waiting_on"].as_str().unwrap().starts_with("job"));
    assert_eq!(rig.model.requests().len(), 3);
    rig.write("gate", "last words");
    assert_eq!(run.wait().exits(0).events("turn_start")[1]["trigger"], "notification");
    let woken = rig.model.request(3).texts("user").pop().unwrap();
    assert!(woken.contains('7') && woken.contains("last words"), "{woken}");
}

#[test]
fn a_spent_limit_is_status_3_until_it_is_raised() {
    let rig = Rig::new([Reply::bash("echo 1"), Reply::bash("echo 2")]);
    rig.belay(&["run", "--pod", "p", "--max-steps", "2", "go"]).exits(3).says("max-steps");
    rig.belay(&["run", "--pod", "p", "more"]).exits(3).says("max-steps");
    assert_eq!(rig.model.requests().len(), 2);
    assert_eq!(rig.ok(&["run", "--pod", "p", "--max-steps", "none", "more"]), "done\n");

    let rig = Rig::new([Reply::default().and_stall()]);
    rig.belay(&["run", "--deadline", "50ms", "go"]).exits(3).says("deadline");
    let rig = Rig::with(Mock::from_fn(|_| Reply::bash("true")));
    rig.belay(&["run", "go"]).exits(3);
    assert!(rig.model.requests().len() <= 10);
}

#[test]
fn a_refusal_is_status_1_and_resume_picks_the_turn_up() {
    let rig = Rig::new([Reply::refusal(401, "bad key"), Reply::refusal(503, "busy")]);
    let ran = rig.belay(&["run", "--pod", "p", "go"]).exits(1).says("bad key");
    assert_eq!((ran.stdout.as_str(), ran.stderr.lines().count()), ("", 1));
    rig.ok(&["resume", "p"]);
    rig.ok(&["wait", "p"]);
    assert_eq!(rig.model.request(2).texts("user"), ["go"]);
}

#[test]
fn with_no_terminal_a_question_is_denied_at_once() {
    let rig = Rig::new([Reply::bash("touch made")]);
    rig.belay(&["run", "--approve", "ask", "go"]).exits(0).says("--approve");
    assert!(!rig.work.join("made").exists());
}

#[test]
fn no_control_sequence_of_a_model_or_tool_is_printed() {
    let evil = "\u{1b}]0;title\u{7}\u{9b}2J\rover\u{202e}";
    let replies = [
        Reply::text(evil).and_call("bash", json!({"command": format!("echo '{evil}'; false")})),
        Reply::text(evil),
    ];
    let rig = Rig::new(replies);
    let run = rig.belay(&["run", "--pod", "p", evil]).exits(0);
    let json = rig.ok(&["log", "p", "--json"]);
    for printed in [&run.stdout, &run.stderr, &rig.ok(&["log", "p"]), &json] {
        assert!(printed.contains("title"));
        assert!(!printed.contains(['\u{1b}', '\u{7}', '\u{9b}', '\r', '\u{202e}']), "{printed:?}");
    }
    assert_eq!(rig.logged("p", "user")[0]["text"], evil);
}

#[test]
fn the_demo_needs_no_model_and_leaves_nothing() {
    let rig = Rig::new([]);
    let mut demo = rig.command(&["demo"]);
    let ran =
        Running::start(demo.env_remove("BELAY_MODEL").env_remove("BELAY_BASE_URL")).wait().exits(0);
    for words in ["scripted", "ended: paused", "ended: cancelled", "interrupted", "passed"] {
        assert!(ran.stdout.contains(words), "no {words:?} in:\n{}", ran.stdout);
    }
    assert!(!rig.home.exists() && rig.work.read_dir().unwrap().next().is_none());
}

#[test]
fn a_socket_that_outlives_its_host_for_a_moment_is_not_taken_for_one() {
    let rig = Rig::new([]);
    rig.ok(&["run", "--pod", "p", "go"]);
    let socket = rig.home.join("pods/p/socket");
    let listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    rig.write("../home/pods/p/host.json", json!({"pid": 0, "socket": socket}).to_string());
    let run = rig.spawn(&["run", "--pod", "p", "again"]);
    drop((listener.accept().unwrap(), listener));
    run.wait().exits(0);
}
