//! Opening, listing and ending conversations.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Editor, Reply, Rig, is_alive};

#[test]
fn a_load_replays_the_conversation_before_it_answers_and_a_resume_does_not() {
    let rig = Rig::new([
        Reply::text("Looking. ").and_call("bash", json!({"command": "echo hi"})),
        Reply::text("Fine."),
    ]);
    rig.ok(&["run", "--pod", "p", "Check it"]);
    let mut editor = Editor::new(&rig);
    editor.call("session/resume", editor.place_of("p"));
    assert_eq!(editor.text("agent_message_chunk"), "");
    editor.call("session/load", editor.place_of("p"));
    assert_eq!(editor.text("user_message_chunk"), "Check it");
    assert_eq!(editor.text("agent_message_chunk"), "Looking. Fine.");
    let cards = editor.cards();
    assert_eq!(
        (cards.len(), &cards[0]["title"], &cards[0]["status"]),
        (1, &json!("echo hi"), &json!("completed"))
    );
    editor.updates.clear();
    editor.turn("p", "More");
    assert_eq!(editor.text("agent_message_chunk"), "done");
    assert_eq!(rig.model.request(2).texts("user"), ["Check it", "More"]);
}

#[test]
fn lists_this_folders_conversations_latest_first_in_pages() {
    let rig = Rig::new([]);
    rig.ok(&["run", "-C", rig.root().to_str().unwrap(), "Elsewhere"]);
    let mut editor = Editor::new(&rig);
    editor.session();
    for number in 0..52 {
        let session = editor.session();
        editor.turn(&session, &format!("Task {number}"));
    }
    let first = editor.call("session/list", json!({"cwd": rig.work}));
    let second =
        editor.call("session/list", json!({"cwd": rig.work, "cursor": first["nextCursor"]}));
    assert_eq!(second.get("nextCursor"), None);
    let all = [first, second].map(|page| page["sessions"].as_array().unwrap().clone()).concat();
    assert!(all.iter().map(|session| session["updatedAt"].as_str().unwrap()).rev().is_sorted());
    let number =
        |session: &Value| session["title"].as_str().unwrap()["Task ".len()..].parse().unwrap();
    let mut numbers: Vec<u32> = all.iter().map(number).collect();
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(0..52));
}

/// A session whose command is running, that command's pid, and the open prompt.
fn in_mid_command(rig: &Rig) -> (Editor, String, i32, u64) {
    let mut editor = Editor::new(rig);
    let session = editor.session();
    let prompt = editor.prompt(&session, "go");
    editor.until_it_says("tool_call_update");
    (editor, session, rig.read("pid").trim().parse().unwrap(), prompt)
}

const BLOCKS: &str = "echo $$ >pid; echo up; sleep 600";

#[test]
fn the_end_of_input_or_a_signal_stops_every_command_and_pauses_the_turn() {
    for signal in [None, Some(Signal::TERM)] {
        let rig = Rig::new([Reply::bash(BLOCKS)]);
        let (editor, session, pid, _) = in_mid_command(&rig);
        let ran = match signal {
            None => editor.quit(),
            Some(signal) => {
                editor.agent.signal(signal);
                editor.agent.wait().exits(143)
            }
        };
        assert!(!is_alive(pid) && ran.stdout.contains(r#""stopReason":"cancelled""#), "{ran:?}");
        assert_eq!(rig.listed(&session)["paused_by"], "paused");
    }
}

#[test]
fn close_gives_the_turn_up_and_delete_forgets_it() {
    let rig = Rig::new([Reply::bash(BLOCKS)]);
    let (mut editor, session, pid, prompt) = in_mid_command(&rig);
    let close = editor.send("session/close", json!({"sessionId": session}));
    editor.stops(prompt, "cancelled");
    assert_eq!(editor.response(close)["result"], json!({}));
    assert!(!is_alive(pid));
    let listed = rig.listed(&session);
    assert_eq!((&listed["status"], &listed["paused_by"]), (&json!("stopped"), &Value::Null));
    editor.call("session/load", editor.place_of(&session));
    editor.call("session/delete", json!({"sessionId": session}));
    assert_eq!(rig.json(&["ls", "--json"]), json!([]));
}

#[test]
fn a_session_that_a_terminal_stopped_can_be_loaded_again() {
    let rig = Rig::new([Reply::bash(BLOCKS)]);
    let (mut editor, session, _, prompt) = in_mid_command(&rig);
    rig.ok(&["stop", &session]);
    editor.stops(prompt, "cancelled");
    editor.call("session/load", editor.place_of(&session));
    editor.turn(&session, "again");
}

#[test]
fn a_pod_of_another_host_and_a_missing_model_are_explained() {
    let rig = Rig::new([]);
    rig.ok(&["start", "p"]);
    let mut command = rig.command(&["acp"]);
    let mut editor =
        Editor::of(&rig, command.env_remove("BELAY_MODEL").env_remove("BELAY_BASE_URL"), json!({}));
    assert!(
        editor.refused("session/load", editor.place_of("p")).to_string().contains("belay stop p")
    );
    assert!(
        editor
            .refused("session/new", editor.place.clone())
            .to_string()
            .contains("ANTHROPIC_API_KEY")
    );
}

#[test]
fn a_request_just_before_the_end_of_input_is_answered() {
    let rig = Rig::new([]);
    let mut editor = Editor::new(&rig);
    editor.send("session/new", editor.place.clone());
    assert!(editor.quit().stdout.contains("sessionId"));
}
