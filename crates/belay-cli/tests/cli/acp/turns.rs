//! Prompts, what an editor sees of them, and how they stop.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Editor, Mock, Reply, Rig, is_alive};

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

#[test]
fn shows_reasoning_calls_and_diffs_before_the_answer() {
    let rig = Rig::new([
        Reply::default()
            .and_delta(json!({"reasoning_content": "Hm."}))
            .and_call("edit", json!({"path": "a", "old": "1", "new": "2"}))
            .and_call("write", json!({"path": "b", "content": "replaced\n"}))
            .and_call("write", json!({"path": "c", "content": "new\n"}))
            .and_call("read", json!({"path": "gone", "offset": 3})),
        Reply::text("All ").and_text("done."),
    ]);
    rig.write("a", "1\n");
    rig.write("b", "old\n");
    let mut editor = Editor::new(&rig);
    let session = editor.session();
    editor.turn(&session, "go");
    assert_eq!(editor.text("agent_thought_chunk"), "Hm.");
    assert_eq!(editor.text("agent_message_chunk"), "All done.");
    assert_eq!(editor.text("user_message_chunk"), "");
    let (cards, path) = (editor.cards(), |name| rig.work.join(name));
    let diffs = [
        json!({"type": "diff", "path": path("a"), "oldText": "1", "newText": "2"}),
        json!({"type": "diff", "path": path("b"), "oldText": "old\n", "newText": "replaced\n"}),
        json!({"type": "diff", "path": path("c"), "newText": "new\n"}),
    ];
    for (card, diff) in cards.iter().zip(&diffs) {
        assert_eq!(
            (&card["kind"], &card["status"], &card["content"][0]),
            (&json!("edit"), &json!("completed"), diff)
        );
    }
    assert_eq!(cards[3]["status"], "failed");
    assert_eq!(cards[3]["locations"], json!([{"path": path("gone"), "line": 3}]));
}

#[test]
fn a_cancel_ends_a_command_whose_output_was_shown_live() {
    // The shell's own `printf` writes line by line, and the first update may hold only one.
    let rig = Rig::new([Reply::bash("env printf '```\\npid=%s.\\n' $$; sleep 600")]);
    let mut editor = Editor::new(&rig);
    let session = editor.session();
    let prompt = editor.prompt(&session, "go");
    let live = editor.until_it_says("tool_call_update");
    let shown = live["params"]["update"]["content"][0]["content"]["text"].as_str().unwrap();
    let pid = shown.strip_prefix("````\n```\npid=").unwrap().strip_suffix(".\n````").unwrap();
    editor.cancel(&session);
    editor.stops(prompt, "cancelled");
    assert!(!is_alive(pid.parse().unwrap()));
    assert_eq!(editor.cards()[0]["status"], "failed");
    editor.turn(&session, "again");
}

#[test]
fn prompt_cancel_prompt_at_once_is_one_cancel_then_a_whole_answer() {
    let rig = Rig::with(Mock::from_fn(|request| {
        match request.texts("user").last().unwrap().ends_with("second") {
            true => Reply::text("whole ").and_text("answer"),
            false => Reply::default().and_stall(),
        }
    }));
    let mut editor = Editor::new(&rig);
    let session = editor.session();
    for _ in 0..30 {
        let first = editor.prompt(&session, "first");
        editor.cancel(&session);
        let second = editor.prompt(&session, "second");
        editor.stops(first, "cancelled");
        editor.updates.clear();
        editor.stops(second, "end_turn");
        assert_eq!(editor.text("agent_message_chunk"), "whole answer");
    }
}

#[test]
fn cancelling_the_request_cancels_the_turn() {
    let rig = Rig::new([Reply::text("so far").and_stall()]);
    let mut editor = Editor::new(&rig);
    let session = editor.session();
    let prompt = editor.prompt(&session, "go");
    editor.until_it_says("so far");
    editor.write(
        json!({"jsonrpc": "2.0", "method": "$/cancel_request", "params": {"requestId": prompt}}),
    );
    editor.stops(prompt, "cancelled");
}

#[test]
fn an_editor_that_reads_nothing_can_still_cancel() {
    let calls = (0..400).fold(Reply::default(), |reply, n| {
        reply.and_call("none", json!({"n": n.to_string().repeat(500)}))
    });
    let rig = Rig::new([calls, Reply::default().and_stall()]);
    rig.ok(&["start", "p"]);
    rig.ok(&["stop", "p"]);
    let mut agent =
        rig.command(&["acp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut stdin, mut lines) =
        (agent.stdin.take().unwrap(), BufReader::new(agent.stdout.take().unwrap()).lines());
    let mut send = |message: Value| writeln!(stdin, "{message}").unwrap();
    send(
        json!({"id": 1, "method": "session/resume", "params": {"sessionId": "p", "cwd": rig.work}}),
    );
    lines.next();
    send(
        json!({"id": 2, "method": "session/prompt", "params": {"sessionId": "p", "prompt": [{"type": "text", "text": "go"}]}}),
    );
    rig.model.request(1);
    send(json!({"method": "session/cancel", "params": {"sessionId": "p"}}));
    rig.belay(&["wait", "p"]);
    assert_eq!(rig.logged("p", "turn_end")[0]["reason"], "cancelled");
    let before =
        lines.map(Result::unwrap).take_while(|line| !line.contains(r#""stopReason":"cancelled""#));
    assert_eq!(before.filter(|line| line.contains(r#""status":"failed""#)).count(), 400);
    drop(stdin);
    agent.wait().unwrap();
}

#[test]
fn a_prompt_stays_open_for_a_job_that_is_waited_for() {
    let job = json!({"command": "cat pipe", "background": true});
    let rig = Rig::new([
        Reply::bash("mkfifo pipe"),
        Reply::call("bash", job),
        Reply::text("Waiting."),
        Reply::text("Over."),
    ]);
    let mut editor = Editor::new(&rig);
    let session = editor.session();
    let prompt = editor.prompt(&session, "go");
    editor.until_it_says("Waiting.");
    rig.write("pipe", "go on");
    editor.stops(prompt, "end_turn");
    assert_eq!(editor.text("agent_message_chunk"), "Waiting.Over.");
}

#[test]
fn a_cancel_ends_the_wait_for_a_job() {
    let rig = Rig::new([Reply::call("bash", json!({"command": "sleep 600", "background": true}))]);
    let mut editor = Editor::new(&rig);
    let session = editor.session();
    let prompt = editor.prompt(&session, "go");
    editor.until_it_says("agent_message_chunk");
    editor.cancel(&session);
    editor.stops(prompt, "cancelled");
    editor.quit();
}

#[test]
fn turns_that_others_start_are_sent_as_updates() {
    let rig = Rig::new([Reply::text("Seen."), Reply::text("Heard.")]);
    let mut editor = Editor::new(&rig);
    let session = editor.session();
    rig.ok(&["notify", &session, "CI failed"]);
    editor.until_it_says("Seen.");
    assert!(editor.cards()[0]["content"].to_string().contains("CI failed"));
    rig.ok(&["send", &session, "from a terminal"]);
    editor.until_it_says("Heard.");
    assert_eq!(editor.text("user_message_chunk"), "from a terminal");
}

#[test]
fn images_and_mentions_reach_the_model() {
    let rig = Rig::new([]);
    let mut editor = Editor::new(&rig);
    let session = editor.session();
    let prompt = json!([
        {"type": "text", "text": "Compare"},
        {"type": "resource_link", "name": "a b.rs", "uri": "file:///src/a%20b.rs#L3:9"},
        {"type": "text", "text": " with "},
        {"type": "resource", "resource": {"uri": "file:///src/c.rs", "text": "unsaved\n"}},
        {"type": "image", "mimeType": "image/jpeg", "data": PIXEL},
    ]);
    editor.call("session/prompt", json!({"sessionId": session, "prompt": prompt}));
    let request = rig.model.request(0);
    assert_eq!(
        request.texts("user"),
        ["Compare /src/a b.rs#L3:9 with /src/c.rs\n\n/src/c.rs:\n```\nunsaved\n```"]
    );
    assert!(request.body.to_string().contains(&format!("data:image/png;base64,{PIXEL}")));
}

#[test]
fn a_failure_is_an_error_and_resume_goes_on() {
    let rig = Rig::new([Reply::refusal(401, "bad key")]);
    let mut editor = Editor::new(&rig);
    let session = editor.session();
    let prompt = editor.prompt(&session, "go");
    let error = &editor.response(prompt)["error"];
    assert!(
        error["code"] == -32603 && error["message"].as_str().unwrap().contains("bad key"),
        "{error}"
    );
    editor.turn(&session, "/resume");
    assert_eq!(editor.text("agent_message_chunk"), "done");
    assert_eq!(rig.model.request(1).texts("user"), ["go"]);
}

#[test]
fn a_limit_is_a_stop_reason_and_a_notice() {
    for (flag, reason) in [("--max-steps", "max_turn_requests"), ("--max-tokens", "max_tokens")] {
        let rig = Rig::new([Reply::bash("true")]);
        let capabilities = json!({"session": {"notices": {}}});
        let mut editor = Editor::of(&rig, &mut rig.command(&["acp", flag, "1"]), capabilities);
        let session = editor.session();
        let prompt = editor.prompt(&session, "go");
        editor.stops(prompt, reason);
        assert!(editor.all("notice")[0]["title"].as_str().unwrap().contains(&flag[2..]));
    }
}

#[test]
fn a_wrong_message_gets_an_error_and_harms_nothing() {
    let rig = Rig::new([]);
    let mut editor = Editor::new(&rig);
    let session = editor.session();
    editor.write("{not json");
    assert_eq!(editor.until_it_says("error")["error"]["code"], -32700);
    editor.cancel("nobody");
    let prompt = |block: Value| json!({"sessionId": session, "prompt": [block]});
    for (method, params, code) in [
        ("session/dance", json!({}), -32601),
        ("session/new", json!({"cwd": "relative", "mcpServers": []}), -32602),
        ("session/new", json!({"cwd": rig.work.join("gone"), "mcpServers": []}), -32602),
        ("session/load", editor.place_of("nobody"), -32002),
        ("session/prompt", json!({"sessionId": "nobody", "prompt": []}), -32002),
        ("session/prompt", json!({"sessionId": 7}), -32602),
        ("session/prompt", prompt(json!({"type": "text", "text": " "})), -32602),
        (
            "session/prompt",
            prompt(json!({"type": "image", "mimeType": "image/png", "data": "aGk="})),
            -32602,
        ),
        (
            "session/prompt",
            prompt(json!({"type": "audio", "mimeType": "audio/wav", "data": ""})),
            -32602,
        ),
        ("session/set_mode", json!({"sessionId": session, "modeId": "wild"}), -32602),
        ("session/list", json!({"cursor": "made up"}), -32602),
    ] {
        assert_eq!(editor.refused(method, params.clone())["code"], code, "{method} {params}");
    }
    editor.turn(&session, "go");
    assert_eq!(rig.model.request(0).texts("user"), ["go"]);
}
