//! Cancel, pause and leave.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::*;
use crate::support::{ended, is_alive};

fn pid_in(rig: &Rig, file: &str) -> i32 {
    rig.read(file).trim().parse().unwrap()
}

#[test]
fn esc_shows_what_finished_what_was_interrupted_and_what_never_began() {
    let reply = Reply::call("write", json!({"path": "a", "content": "A"}))
        .and_call("bash", json!({"command": "echo $$ > pid; echo ma''de; sleep 600"}))
        .and_call("write", json!({"path": "b", "content": "B"}));
    let rig = Rig::new([reply]);
    let tty = open(&rig, &[]);
    settles(tty.press("go\r").sees("│ made").press(ESC), "■ Cancelled");
    tty.sees("✓ write a")
        .sees("· interrupted, may have had effects")
        .sees("○ write b · not started");
    assert!(!is_alive(pid_in(&rig, "pid")) && !rig.work.join("b").exists());
}

#[test]
fn ctrl_c_ends_only_the_turn() {
    let rig = Rig::new([Reply::bash("echo be''gun; sleep 60"), Reply::text("still here")]);
    let mut tty = open(&rig, &[]);
    settles(tty.press("go\r").sees("│ begun").press(&ctrl('c')), "■ Cancelled");
    settles(tty.press("and now?\r"), "still here");
    assert_eq!(rig.model.request(1).texts("user"), ["go", "and now?"]);
    tty.press(&ctrl('c')).sees("ctrl-c again leaves").press(&ctrl('c'));
    tty.exits(0);
}

#[test]
fn a_second_esc_kills() {
    let rig = Rig::new([Reply::bash("trap '' TERM; echo de''af; sleep 600")]);
    let tty = open(&rig, &["--grace", "10m"]);
    tty.press("go\r").sees("│ deaf").press(ESC).sees("esc again kills");
    settles(tty.press(ESC), "· killed");
}

#[test]
fn a_prompt_cancelled_before_any_reply_returns_to_the_editor() {
    let rig = Rig::new([Reply::default().and_stall(), Reply::text("so far").and_stall()]);
    let tty = open(&rig, &[]);
    tty.press("a tpyo\r");
    rig.model.request(0);
    tty.press(ESC).sees("out of the model's history").sees("› a tpyo");
    tty.press(&ctrl('w')).press("typo\r").sees("so far");
    assert_eq!(rig.model.request(1).texts("user"), ["a typo"]);
    settles(tty.press(ESC), "so far\n\n■ Cancelled");
    tty.press("next\r");
    assert_eq!(rig.model.request(2).texts("user"), ["a typo", "next"]);
}

#[test]
fn pause_and_resume() {
    let reply = blocked().and_call("write", json!({"path": "b", "content": "B"}));
    let rig = Rig::new([reply]);
    let tty = open(&rig, &[]);
    tty.press("go\r").sees("│ waiting").press(&ctrl('s')).sees("ctrl-s resumes").sees("○ write b");
    assert_eq!(rig.listed(&pod(&rig))["status"], "paused");
    settles(tty.press(&ctrl('s')), "done");
    assert_eq!(rig.read("b"), "B");
}

#[test]
fn one_call_is_cancelled_and_the_other_goes_on() {
    let rig = Rig::new([blocked().and_call("bash", json!({"command": "echo sl''ow; sleep 600"}))]);
    let tty = open(&rig, &[]);
    tty.press("go\r").sees("│ waiting").sees("│ slow").press(&ctrl('x')).sees("Cancel which call?");
    tty.press(DOWN).press("\r").sees("sleep 600 · interrupted");
    release(&rig);
    settles(tty.sees("│ released"), "done");
}

#[test]
fn leaving_a_pod_at_work_offers_to_stop_it() {
    let rig = Rig::new([Reply::bash("echo $$ > pid; echo be''gun; sleep 600")]);
    let mut tty = open(&rig, &[]);
    tty.press("go\r")
        .sees("│ begun")
        .sees("running ·")
        .press(&ctrl('d'))
        .sees("[d] Detach")
        .press("s");
    tty.exits(0);
    assert!(!is_alive(pid_in(&rig, "pid")));
    assert_eq!(rig.listed(&pod(&rig))["paused_by"], "paused");
    settles(open(&rig, &["-c"]).sees("ctrl-s resumes").press(&ctrl('s')), "done");
}

#[test]
fn a_new_pod_that_was_given_nothing_is_not_kept() {
    let rig = Rig::new([]);
    let mut tty = open(&rig, &[]);
    tty.press(&ctrl('d'));
    tty.exits(0);
    assert_eq!(rig.json(&["ls", "--json"]), json!([]));
    assert_eq!(rig.home.join("pods").read_dir().unwrap().count(), 0);

    let mut first = open(&rig, &[]);
    let name = pod(&rig);
    let mut second = open(&rig, &["attach", &name]);
    for tty in [&mut first, &mut second] {
        tty.press(&ctrl('d'));
        tty.exits(0);
        assert_eq!(pod(&rig), name);
    }
}

#[test]
fn a_job_keeps_the_pod_up_and_can_be_stopped() {
    let rig = Rig::new([Reply::bash("sleep 600 > /dev/null &")]);
    let mut tty = open(&rig, &[]);
    settles(tty.press("go\r").sees("done"), "1 job");
    let (name, host) = (pod(&rig), rig.listed(&pod(&rig))["pid"].clone());
    tty.press(&ctrl('d')).sees("[d] Detach").press("d");
    tty.exits(0).sees("goes on");
    let mut tty = open(&rig, &["attach", &name]);
    assert_eq!(rig.listed(&name)["pid"], host);
    tty.press("/jobs\r").sees("Stop job 1").press(DOWN).press("\r").sees("◆ Job 1");
    tty.until("no job", |screen| !screen.contains("· 1 job")).press(&ctrl('d'));
    tty.exits(0);
    assert!(ended(host.as_i64().unwrap() as i32));
}

#[test]
fn a_signal_restores_the_terminal_and_leaves_the_pod_at_work() {
    for signal in [Signal::TERM, Signal::HUP, Signal::INT] {
        let rig = Rig::new([blocked()]);
        let mut tty = open(&rig, &[]);
        tty.press("go\r").sees("│ waiting").signal(signal);
        tty.exits(128 + signal.as_raw());
        let host = rig.listed(&pod(&rig))["pid"].as_i64().unwrap() as i32;
        release(&rig);
        assert!(ended(host));
        assert_eq!(rig.logged(&pod(&rig), "turn_end")[0]["reason"], "finished");
    }
}

#[test]
fn a_host_that_dies_is_started_again_by_the_next_prompt() {
    let rig = Rig::new([blocked()]);
    let tty = open(&rig, &[]);
    tty.press("go\r").sees("│ waiting");
    let host = rig.listed(&pod(&rig))["pid"].as_i64().unwrap() as i32;
    kill_process(Pid::from_raw(host).unwrap(), Signal::KILL).unwrap();
    settles(tty.sees("stopped ·").press("again\r").sees("outcome unknown"), "done");
    assert_eq!(tty.text().matches("┃ go").count(), 1);
}

#[test]
fn a_host_that_is_stuck_keeps_nobody() {
    let rig = Rig::new([]);
    rig.ok(&["start", "p"]);
    let mut attached = open(&rig, &["attach", "p"]);
    let host = Pid::from_raw(rig.listed("p")["pid"].as_i64().unwrap() as i32).unwrap();
    kill_process(host, Signal::STOP).unwrap();
    let left = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let mut late = Tty::start(rig.command(&["attach", "p"]), 80, 24);
        late.sees("starting").press(&ctrl('c'));
        late.exits(130);
        attached.press("hi\r/detach\r").sees("ctrl-d leaves now").press(&ctrl('d'));
        attached.exits(0);
    }));
    kill_process(host, Signal::CONT).unwrap();
    left.unwrap();
}

#[test]
fn a_retry_counts_down_and_can_be_cancelled() {
    let rig = Rig::new([Reply::refusal(429, "slow down").and_header("retry-after: 900")]);
    let tty = open(&rig, &[]);
    settles(tty.press("go\r").sees("Trying again in 14m").press(ESC), "› go");
}
