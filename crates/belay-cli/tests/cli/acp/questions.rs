//! Requests for permission, and modes.

use serde_json::json;

use crate::support::{Editor, Mock, Reply, Rig};

fn write(path: &str) -> Reply {
    Reply::call("write", json!({"path": path, "content": "new\n"}))
}

fn asking(rig: &Rig) -> (Editor, String) {
    let mut editor = Editor::new(rig);
    let session = editor.session();
    editor.call("session/set_mode", json!({"sessionId": session, "modeId": "ask"}));
    (editor, session)
}

#[test]
fn a_question_shows_the_change_and_only_a_yes_makes_it() {
    let rig = Rig::new([write("a"), write("b"), write("c")]);
    rig.write("a", "old\n");
    let (mut editor, session) = asking(&rig);
    let prompt = editor.prompt(&session, "go");
    let question = editor.question();
    let diff =
        json!({"type": "diff", "path": rig.work.join("a"), "oldText": "old\n", "newText": "new\n"});
    assert_eq!(question["params"]["toolCall"]["content"][1], diff);
    editor.choose(&question, "allow_once");
    let question = editor.question();
    editor.choose(&question, "reject_once");
    let question = editor.question();
    editor.write(
        json!({"jsonrpc": "2.0", "id": question["id"], "error": {"code": -32601, "message": "no"}}),
    );
    editor.stops(prompt, "end_turn");
    assert_eq!(rig.read("a"), "new\n");
    assert!(!rig.work.join("b").exists() && !rig.work.join("c").exists());
    let outcomes =
        rig.logged(&session, "tool_result").into_iter().map(|result| result["outcome"].clone());
    assert_eq!(Vec::from_iter(outcomes), ["ok", "denied", "denied"]);
}

#[test]
fn always_is_asked_once() {
    let rig = Rig::new([write("a"), write("a")]);
    let (mut editor, session) = asking(&rig);
    let prompt = editor.prompt(&session, "go");
    let question = editor.question();
    editor.choose(&question, "allow_always");
    editor.stops(prompt, "end_turn");
    assert_eq!(rig.logged(&session, "approval").len(), 1);
}

#[test]
fn a_cancel_leaves_the_call_undone_in_whichever_order_the_editor_tells_it() {
    for answers_first in [true, false] {
        let rig = Rig::new([write("a")]);
        let (mut editor, session) = asking(&rig);
        let prompt = editor.prompt(&session, "go");
        let answer =
            json!({"id": editor.question()["id"], "result": {"outcome": {"outcome": "cancelled"}}});
        let cancel = json!({"method": "session/cancel", "params": {"sessionId": session}});
        editor.write(if answers_first {
            format!("{answer}\n{cancel}")
        } else {
            format!("{cancel}\n{answer}")
        });
        editor.stops(prompt, "cancelled");
        assert_eq!(rig.logged(&session, "tool_result")[0]["outcome"], "not_started");
        editor.turn(&session, "again");
    }
}

#[test]
fn a_question_that_is_answered_elsewhere_is_taken_back() {
    let rig = Rig::new([write("a")]);
    let (mut editor, session) = asking(&rig);
    let prompt = editor.prompt(&session, "go");
    let question = editor.question();
    rig.ok(&["approve", &session, rig.logged(&session, "approval")[0]["id"].as_str().unwrap()]);
    assert_eq!(editor.until_it_says("$/cancel_request")["params"]["requestId"], question["id"]);
    editor.stops(prompt, "end_turn");
    assert_eq!(rig.read("a"), "new\n");
}

#[test]
fn a_question_outlives_the_editor() {
    let rig = Rig::new([write("a")]);
    let (mut editor, session) = asking(&rig);
    editor.prompt(&session, "go");
    editor.question();
    editor.quit();
    let mut editor = Editor::new(&rig);
    assert_eq!(
        editor.call("session/load", editor.place_of(&session))["modes"]["currentModeId"],
        "ask"
    );
    assert_eq!(editor.cards()[0]["status"], "pending");
    let prompt = editor.prompt(&session, "/resume");
    let question = editor.question();
    editor.choose(&question, "allow_once");
    editor.stops(prompt, "end_turn");
    assert_eq!(rig.read("a"), "new\n");
}

#[test]
fn read_only_changes_nothing_and_a_mode_set_elsewhere_is_shown() {
    let rig = Rig::new([write("a"), Reply::text("No."), write("a")]);
    let mut editor = Editor::new(&rig);
    let session = editor.session();
    editor.call("session/set_mode", json!({"sessionId": session, "modeId": "read-only"}));
    editor.turn(&session, "go");
    assert!(!rig.work.join("a").exists());
    rig.ok(&["set", &session, "--read-only=false", "--approve", "auto"]);
    editor.turn(&session, "go");
    assert_eq!(rig.read("a"), "new\n");
    assert_eq!(editor.all("current_mode_update").last().unwrap()["currentModeId"], "auto");
}

#[test]
fn the_editors_other_folders_count_only_while_it_gives_them() {
    let rig = Rig::new([write("../other/a"), Reply::text("Done."), write("../other/b")]);
    rig.write("../other/kept", "");
    let mut editor = Editor::of(&rig, &mut rig.command(&["acp", "--approve", "auto"]), json!({}));
    editor.place["additionalDirectories"] = json!([rig.root().join("other")]);
    let session = editor.session();
    editor.turn(&session, "go");
    editor.quit();
    rig.ok(&["run", "--pod", &session, "go"]);
    assert!(rig.work.join("../other/a").exists() && !rig.work.join("../other/b").exists());
}

#[test]
fn a_childs_question_is_put_while_the_prompt_stays_open() {
    let rig = Rig::with(Mock::from_fn(|request| {
        let is_child = request.texts("system").concat().contains("/kid");
        match (is_child, request.texts("tool").len()) {
            (false, 0) => {
                Reply::call("spawn_pod", json!({"name": "kid", "task": "Write", "scope": ["sub"]}))
            }
            (true, 0) => write("sub/a"),
            (false, _) if request.body.to_string().contains("Written.") => Reply::text("Heard."),
            (false, _) => Reply::text("Waiting."),
            (true, _) => Reply::text("Written."),
        }
    }));
    rig.write("sub/kept", "");
    let (mut editor, session) = asking(&rig);
    let prompt = editor.prompt(&session, "go");
    let question = editor.question();
    editor.choose(&question, "allow_once");
    editor.stops(prompt, "end_turn");
    assert_eq!(rig.read("sub/a"), "new\n");
    assert!(editor.text("agent_message_chunk").ends_with("Heard."));
    let cards = editor.cards();
    assert!(cards.iter().any(|card| card["title"] == format!("{session}/kid asks")));
    assert!(cards.iter().all(|card| card["status"] == "completed"), "{cards:?}");
}
