//! Detached pods, steered from other processes.

use std::os::unix::fs::PermissionsExt;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{Reply, Rig, Running, ended, is_alive};

fn follow(rig: &Rig) -> Running {
    rig.spawn(&["log", "p", "--json", "--follow"])
}

fn started(replies: impl IntoIterator<Item = Reply>) -> Rig {
    let rig = Rig::new(replies);
    rig.ok(&["start", "p"]);
    rig
}

fn host_pid(rig: &Rig) -> i32 {
    rig.listed("p")["pid"].as_i64().unwrap() as i32
}

fn field(events: Vec<Value>, name: &str) -> Value {
    events.into_iter().map(|event| event[name].clone()).collect()
}

#[test]
fn start_send_and_stop() {
    let rig = started([Reply::text("hello")]);
    let pid = host_pid(&rig);
    rig.ok(&["start", "p"]);
    let listed = rig.listed("p");
    assert_eq!(
        (&listed["status"], &listed["pid"], &listed["parent"]),
        (&json!("idle"), &json!(pid), &json!(null))
    );
    assert_eq!(rig.ok(&["send", "p", "hi", "--wait"]), "hello\n");
    rig.ok(&["stop", "p"]);
    let listed = rig.listed("p");
    assert_eq!(
        (&listed["status"], &listed["pid"], &listed["socket"]),
        (&json!("stopped"), &json!(null), &json!(null))
    );
    assert!(ended(pid));
    rig.ok(&["stop", "p"]);
    assert_eq!(rig.ok(&["log", "p"]), "> hi\nhello\n");
    assert_eq!(rig.ok(&["send", "p", "more", "--wait"]), "done\n");
}

#[test]
fn a_pod_started_many_times_at_once_has_one_owner() {
    let rig = Rig::new([]);
    let starts = Vec::from_iter((0..6).map(|_| rig.spawn(&["start", "p"])));
    starts.into_iter().for_each(|start| _ = start.wait().exits(0));
    rig.belay(&["run", "--pod", "p", "go"]).exits(1).says("belay send p");
    rig.ok(&["stop", "p"]);
    let sends = Vec::from_iter((0..6).map(|n| rig.spawn(&["send", "p", &n.to_string(), "--wait"])));
    sends.into_iter().for_each(|send| _ = send.wait().exits(0));
    let mut heard = rig.model.request(5).texts("user");
    heard.sort();
    assert_eq!(heard, ["0", "1", "2", "3", "4", "5"]);
}

#[test]
fn a_notification_wakes_it_once_and_a_stopped_pod_keeps_one() {
    let rig = started([]);
    for _ in 0..2 {
        rig.ok(&["notify", "p", "built", "--key", "k"]);
        rig.ok(&["wait", "p"]);
    }
    assert_eq!(rig.model.requests().len(), 1);
    rig.ok(&["stop", "p"]);
    rig.ok(&["notify", "p", "deployed"]);
    assert_eq!(rig.listed("p")["status"], "stopped");
    assert_eq!(rig.json(&["status", "p", "--json"])["inbox"][0]["text"], "deployed");
    rig.ok(&["start", "p"]);
    rig.ok(&["wait", "p"]);
    assert_eq!(field(rig.logged("p", "notification"), "text"), json!(["built", "deployed"]));
}

#[test]
fn a_pause_outlasts_a_notification_and_a_restart() {
    for stopped_first in [false, true] {
        let rig = started([]);
        if stopped_first {
            rig.ok(&["stop", "p"]);
        }
        for args in [&["pause", "p"][..], &["notify", "p", "news"], &["stop", "p"], &["start", "p"]]
        {
            rig.ok(args);
        }
        rig.belay(&["wait", "p"]).exits(4);
        assert!(rig.listed("p")["status"] == "paused" && rig.model.requests().is_empty());
        rig.ok(&["resume", "p"]);
        rig.ok(&["wait", "p"]);
        assert_eq!(rig.model.requests().len(), 1);
        rig.belay(&["resume", "p"]).exits(1).says("not paused");
    }
}

#[test]
fn what_was_queued_outlasts_a_cancel_and_a_restart() {
    let rig = started([Reply::bash("echo up; sleep 600")]);
    let mut log = follow(&rig);
    rig.ok(&["send", "p", "work"]);
    log.until("tool_call");
    for text in ["A", "B", "C"] {
        rig.ok(&["send", "p", text]);
    }
    rig.belay(&["wait", "p", "--timeout", "0.01"]).exits(3);
    rig.ok(&["cancel", "p"]);
    rig.ok(&["stop", "p"]);
    log.wait().exits(0);
    let inbox = rig.json(&["status", "p", "--json"])["inbox"].as_array().unwrap().clone();
    rig.ok(&["withdraw", "p", &inbox[2]["id"].to_string()]);
    assert_eq!(field(inbox, "text"), json!(["A", "B", "C"]));
    rig.ok(&["send", "p", "D", "--wait"]);
    rig.ok(&["wait", "p"]);
    assert_eq!(field(rig.logged("p", "user"), "text"), json!(["work", "A", "B", "D"]));
}

#[test]
fn steer_joins_the_turn_interrupt_displaces_it_and_one_call_can_be_cancelled() {
    let rig = started([Reply::bash("sleep 600"), Reply::text("x").and_stall()]);
    let mut log = follow(&rig);
    rig.ok(&["send", "p", "work"]);
    let call = log.until("tool_call");
    rig.ok(&["send", "p", "also", "--steer"]);
    rig.ok(&["cancel", "p", "--call", call["id"].as_str().unwrap()]);
    assert_eq!(rig.model.request(1).texts("user"), ["work", "also"]);
    assert_eq!(rig.ok(&["send", "p", "instead", "--interrupt", "--wait"]), "done\n");
    assert_eq!(
        field(rig.logged("p", "turn_start"), "trigger"),
        json!(["run", "interrupt_and_run"])
    );
}

#[test]
fn after_a_crash_a_command_is_not_run_again() {
    let rig = started([
        Reply::bash("mkfifo gate"),
        Reply::bash("echo line >>file; echo $$ >gate; sleep 600"),
    ]);
    let mut log = follow(&rig);
    rig.ok(&["send", "p", "work"]);
    log.until("tool_result");
    let (command, host) = (rig.read("gate").trim().parse().unwrap(), host_pid(&rig));
    kill_process(Pid::from_raw(host).unwrap(), Signal::KILL).unwrap();
    assert!(ended(host) && ended(command));
    assert_eq!(rig.listed("p")["status"], "stopped");
    rig.belay(&["wait", "p"]).exits(1).says("died");
    rig.ok(&["resume", "p"]);
    rig.ok(&["wait", "p"]);
    assert_eq!(rig.read("file"), "line\n");
    assert_eq!(field(rig.logged("p", "tool_result"), "outcome"), json!(["ok", "unknown"]));
}

#[test]
fn a_question_outlasts_a_restart() {
    let rig = Rig::new([Reply::bash("touch yes"), Reply::bash("touch no")]);
    rig.ok(&["start", "p", "--approve", "ask"]);
    let mut log = follow(&rig);
    rig.ok(&["send", "p", "work"]);
    let asked = log.until("approval");
    assert!(rig.listed("p")["waiting_on"].as_str().unwrap().contains("touch yes"));
    rig.ok(&["stop", "p"]);
    rig.ok(&["approve", "p", asked["id"].as_str().unwrap()]);
    rig.ok(&["resume", "p"]);
    let mut log = follow(&rig);
    log.until("tool_result");
    rig.ok(&["deny", "p", log.until("approval")["id"].as_str().unwrap(), "--reason", "not now"]);
    rig.ok(&["wait", "p"]);
    assert!(rig.work.join("yes").exists() && !rig.work.join("no").exists());
    assert!(rig.model.request(2).texts("tool")[1].contains("not now"));
}

#[test]
fn status_shows_a_question_once_however_long_it_is() {
    let rig = Rig::new([Reply::bash(&format!("touch one\ntouch two {}", "x".repeat(70_000)))]);
    rig.ok(&["start", "p", "--approve", "ask"]);
    rig.ok(&["send", "p", "work"]);
    follow(&rig).until("approval");
    let status = rig.ok(&["status", "p"]);
    assert_eq!(status.matches("touch one").count(), 1);
    assert!(status.contains("  touch two x") && status.contains("1 turn, 1 step,"));
}

#[test]
fn wait_keeps_to_its_timeout_when_the_host_is_stuck() {
    let rig = started([]);
    rig.ok(&["wait", "p", "--timeout", "0"]);
    let host = Pid::from_raw(host_pid(&rig)).unwrap();
    kill_process(host, Signal::STOP).unwrap();
    let wait = || rig.belay(&["wait", "p", "--timeout", "0.01"]);
    let waited = std::panic::catch_unwind(std::panic::AssertUnwindSafe(wait));
    kill_process(host, Signal::CONT).unwrap();
    waited.unwrap().exits(3).says("does not answer");
}

#[test]
fn jobs_outlive_a_cancel_and_end_with_the_pod() {
    let rig =
        started([Reply::bash("sleep 600 & echo $! >one"), Reply::bash("sleep 600 & echo $! >two")]);
    rig.ok(&["send", "p", "serve", "--wait"]);
    rig.ok(&["wait", "p"]);
    rig.ok(&["cancel", "p"]);
    let [one, two] = ["one", "two"].map(|file| rig.read(file).trim().parse().unwrap());
    assert!(is_alive(one) && is_alive(two));
    assert_eq!(rig.ok(&["jobs", "p"]).matches("running").count(), 2);
    rig.ok(&["jobs", "p", "1", "--stop"]);
    assert!(!is_alive(one) && is_alive(two));
    rig.ok(&["stop", "p"]);
    assert!(!is_alive(two));
}

#[test]
fn a_fork_goes_its_own_way() {
    let rig = Rig::new([]);
    for text in ["one", "two"] {
        rig.ok(&["run", "--pod", "p", text]);
    }
    let before = rig.ok(&["log", "p", "--json"]);
    rig.ok(&["fork", "p", "q", "--at", "1"]);
    rig.ok(&["run", "--pod", "q", "other"]);
    assert_eq!(rig.model.request(2).texts("user"), ["one", "other"]);
    assert_eq!(rig.ok(&["log", "p", "--json"]), before);
    rig.belay(&["fork", "p", "q"]).exits(2).says("already");
    rig.belay(&["fork", "p", "r", "--at", "9"]).exits(1).says("no turn 9");
}

#[test]
fn rm_gives_the_space_back_and_spares_pods_that_are_up_or_young() {
    let rig = started([Reply::text(&"big ".repeat(500_000))]);
    rig.ok(&["run", "--pod", "old", "go"]);
    let size = || {
        rig.home
            .read_dir()
            .unwrap()
            .map(|file| file.unwrap().metadata().unwrap().len())
            .sum::<u64>()
    };
    assert!(size() > 2_000_000);
    rig.belay(&["rm", "p"]).exits(1).says("--force");
    assert_eq!(rig.ok(&["rm", "--older-than", "1h"]), "");
    assert_eq!(rig.ok(&["rm", "--older-than", "0s"]), "old\n");
    assert!(size() < 500_000);
    rig.ok(&["rm", "p", "--force"]);
    assert_eq!(rig.json(&["ls", "--json"]), json!([]));
    assert_eq!(rig.home.join("pods").read_dir().unwrap().count(), 0);
}

#[test]
fn an_unknown_pod_or_an_odd_name_disturbs_nothing() {
    let rig = Rig::new([]);
    let with_text =
        [["send", "x"], ["notify", "x"], ["approve", "1"], ["fork", "q"], ["set", "--read-only"]];
    let alone =
        ["pause", "resume", "cancel", "stop", "wait", "log", "rm", "status", "jobs", "compact"];
    for (name, code, words) in [("nobody", 1, "no pod named"), ("../x y", 2, "not a pod name")] {
        let lines = with_text.iter().map(|[verb, more]| vec![*verb, name, more]);
        for args in lines.chain(alone.map(|verb| vec![verb, name])) {
            rig.belay(&args).exits(code).says(words);
        }
    }
    for name in ["../x", "a/b", "", "é"] {
        rig.belay(&["start", name]).exits(2);
    }
    assert_eq!(rig.home.join("pods").read_dir().unwrap().count(), 0);
}

#[test]
fn only_its_owner_can_reach_a_pod_or_read_the_journal() {
    let rig = started([]);
    let socket = rig.listed("p")["socket"].as_str().unwrap().into();
    for path in [
        socket,
        rig.home.join("journal.db"),
        rig.home.join("journal.db-wal"),
        rig.home.join("pods"),
    ] {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn a_damaged_journal_is_named() {
    let rig = Rig::new([Reply::text(&"long ".repeat(20_000))]);
    rig.ok(&["run", "--pod", "p", "go"]);
    let path = rig.home.join("journal.db");
    let whole = std::fs::read(&path).unwrap();
    for damaged in [&whole[..whole.len() / 2], &[], b"not a database, but long enough to be read"] {
        std::fs::write(&path, damaged).unwrap();
        rig.belay(&["log", "p"]).exits(1).says("journal.db");
        rig.belay(&["run", "--pod", "p", "more"]).exits(1).says("journal.db");
    }
}

#[test]
fn resume_with_settings_succeeds_on_a_pod_that_finished_at_its_limit() {
    let rig = Rig::new([]);
    rig.ok(&["start", "p", "--max-steps", "1"]);
    rig.ok(&["send", "p", "--wait", "one"]);
    rig.belay(&["resume", "p"]).exits(1).says("not paused");
    rig.ok(&["resume", "p", "--max-steps", "5"]);
    assert_eq!(rig.ok(&["send", "p", "--wait", "two"]), "done\n");
}
