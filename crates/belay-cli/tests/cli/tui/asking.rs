//! Questions, in the UI and on the terminal of `belay run`.

use serde_json::json;

use super::*;
use crate::support::Mock;

fn told(rig: &Rig, request: usize) -> String {
    rig.model.request(request).texts("tool").pop().unwrap()
}

#[test]
fn a_question_shows_the_diff_or_the_command_and_rings() {
    let edit = Reply::call("edit", json!({"path": "a", "old": "old", "new": "new"}));
    let rig = Rig::new([edit, Reply::bash("touch b\ntouch c"), Reply::bash("touch d")]);
    rig.write("a", "old\n");
    let tty = open(&rig, &["--approve", "ask"]);
    tty.press("go\r").sees("[y] Yes").sees("  - old\n  + new");
    assert_eq!((tty.bells(), &*rig.read("a")), (1, "old\n"));
    tty.press("y").sees("  touch b\n  touch c").sees("[y] Yes");
    assert_eq!(rig.read("a"), "new\n");
    tty.press("r").sees("Why not?").press("too risky\r");
    assert_eq!(told(&rig, 2), "Denied, as the user did not approve: too risky");
    settles(tty.sees("  touch d").sees("[y] Yes").press("n"), "⊘ bash touch d · denied");
    assert!(!rig.work.join("b").exists() && !rig.work.join("d").exists());
}

#[test]
fn what_the_user_is_writing_answers_no_question() {
    let write = |path| Reply::call("write", json!({"path": path, "content": "x"}));
    let rig = Rig::new([write("a"), write("b")]);
    let tty = open(&rig, &["--approve", "ask"]);
    tty.press("go\rwe ").sees("A question waits").press("may").sees("› we may");
    assert!(!rig.work.join("a").exists());
    settles(tty.press("\t").sees("[a] Always").press("a"), "✓ write b");
    tty.sees("› we may");
}

#[test]
fn a_message_begun_at_a_question_does_not_answer_it() {
    let rig = Rig::new([Reply::bash("touch a")]);
    let tty = open(&rig, &["--approve", "ask"]);
    tty.press("go\r").sees("[y] Yes").press("wait").sees("› wait").sees("A question waits");
    settles(tty.press("\t").sees("[y] Yes").press("n"), "· denied");
    assert!(!rig.work.join("a").exists());
}

#[test]
fn a_question_waits_for_a_late_terminal_and_leaves_when_another_answers() {
    let rig = Rig::new([Reply::bash("touch a")]);
    rig.ok(&["start", "p", "--approve", "ask"]);
    rig.ok(&["send", "p", "go"]);
    let asked = rig.spawn(&["log", "p", "--json", "--follow"]).until("approval");
    let tty = open(&rig, &["attach", "p"]);
    tty.sees("[y] Yes");
    rig.ok(&["approve", "p", asked["id"].as_str().unwrap()]);
    settles(&tty, "✓ bash touch a");
    assert!(!tty.text().contains("[y]"));
}

#[test]
fn belay_run_asks_on_its_terminal() {
    let rig = Rig::new([Reply::bash("touch a"), Reply::bash("touch b"), Reply::bash("touch c")]);
    let mut tty = Tty::start(rig.command(&["run", "--approve", "ask", "go"]), 120, 40);
    // Typed ahead, the second line must not answer the second question.
    for (number, answer) in [(1, "y\ry\r"), (2, "not that one\r"), (3, "\r")] {
        tty.until("the question", |screen| screen.matches("reason to refuse:").count() == number);
        tty.press(answer);
    }
    tty.exits(0).sees("done");
    assert_eq!(["a", "b", "c"].map(|file| rig.work.join(file).exists()), [true, false, false]);
    assert_eq!(
        [told(&rig, 2), told(&rig, 3)],
        ["Denied, as the user did not approve: not that one", "Denied by the user."]
    );
}

#[test]
fn an_answer_that_came_too_late_answers_no_later_question() {
    let rig = Rig::new([Reply::bash("cat gate"), Reply::bash("touch b")]);
    assert!(
        std::process::Command::new("mkfifo").arg(rig.work.join("gate")).status().unwrap().success()
    );
    let mut tty =
        Tty::start(rig.command(&["run", "--pod", "p", "--approve", "ask", "go"]), 120, 40);
    tty.sees("reason to refuse:");
    let status = rig.json(&["status", "p", "--json"]);
    rig.ok(&["approve", "p", status["approvals"][0]["id"].as_str().unwrap()]);
    // Opening it waits for the command, so the question is gone by then.
    let gate = std::fs::File::create(rig.work.join("gate")).unwrap();
    tty.press("YES\r").sees("YES");
    drop(gate);
    tty.until("the question", |screen| screen.matches("reason to refuse:").count() == 2);
    tty.press("n\r");
    tty.exits(0);
    assert!(!rig.work.join("b").exists());
}

#[test]
fn a_childs_question_is_answered_from_its_parent() {
    let rig = Rig::with(Mock::from_fn(|request| {
        match (&*request.texts("user")[0], request.texts("assistant").len()) {
            ("go", 0) => {
                Reply::call("spawn_pod", json!({"name": "c", "task": "t", "scope": ["c"]}))
            }
            ("go", _) | (_, 1..) => Reply::text("done"),
            _ => Reply::call("write", json!({"path": "c/a", "content": "by the child"})),
        }
    }));
    rig.write("c/kept", "");
    rig.ok(&["start", "p", "--approve", "ask"]);
    let tty = open(&rig, &["attach", "p"]);
    tty.press("go\r")
        .sees("? p/c: Write")
        .sees("+ by the child")
        .sees("└ p/c ·")
        .sees("1 child pod");
    Tty::start(rig.command(&["top"]), 100, 20)
        .sees("└ c   asking")
        .sees("1 asking")
        .sees("+ by the child");
    settles(tty.sees("[y] Yes").press("y"), "The pod p/c finished");
    assert_eq!(rig.read("c/a"), "by the child");
}
