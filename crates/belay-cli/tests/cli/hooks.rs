//! Hook commands.

use serde_json::{Value, json};

use crate::support::{Reply, Rig, ended};

fn hook(on: &str, command: &str, more: &str) -> String {
    format!("[[hooks]]\non = {on:?}\ncommand = '''{command} '''\n{more}\n")
}

fn hooked(replies: impl IntoIterator<Item = Reply>, hooks: &[String]) -> Rig {
    let rig = Rig::new(replies);
    rig.write(rig.home.join("config.toml"), hooks.concat());
    rig
}

fn answering(on: &str, answer: Value) -> String {
    hook(on, &format!("echo chatter; echo '{answer}'"), "")
}

#[test]
fn each_moment_gets_its_facts_as_json_and_no_key() {
    let moments = ["prompt", "before-request", "before-call", "after-call", "turn-end"];
    let record = r#"test -z "$OPENAI_API_KEY" && cat >>"$BELAY_PROJECT/seen""#;
    let rig = hooked([Reply::bash("echo hi")], &moments.map(|on| hook(on, record, "")));
    let text = "$(touch planted) '\"";
    assert!(
        rig.command(&["run", "--pod", "p", text])
            .env("OPENAI_API_KEY", "key")
            .output()
            .unwrap()
            .status
            .success()
    );
    let seen: Vec<Value> =
        rig.read("seen").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let events = Vec::from_iter(seen.iter().map(|facts| &facts["event"]));
    assert_eq!(
        events,
        ["prompt", "before-request", "before-call", "after-call", "before-request", "turn-end"]
    );
    assert_eq!(seen[0], json!({"event": "prompt", "pod": "p", "folder": rig.work, "text": text}));
    assert_eq!(
        (&seen[2]["tool"], &seen[2]["arguments"]),
        (&json!("bash"), &json!({"command": "echo hi"}))
    );
    assert!(seen[3]["outcome"] == "ok" && seen[3]["output"].as_str().unwrap().contains("hi"));
    assert_eq!(seen[5]["answer"], "done");
}

#[test]
fn answers_change_the_prompt_the_call_and_its_result() {
    let rig = hooked(
        [Reply::bash("echo original")],
        &[
            answering("prompt", json!({"text": "rewritten"})),
            answering("prompt", json!({"add": "extra"})),
            answering("before-call", json!({"arguments": {"command": "echo edited"}})),
            hook("after-call", "echo lint failed >&2; exit 2", ""),
        ],
    );
    rig.ok(&["run", "go"]);
    let request = rig.model.request(1);
    let (user, result) = (request.texts("user").concat(), &request.texts("tool")[0]);
    assert!(user.starts_with("rewritten") && user.contains("extra"), "{user}");
    assert!(result.contains("edited") && result.ends_with("lint failed"), "{result}");
}

#[test]
fn the_policy_judges_a_call_as_a_hook_left_it() {
    let edit = answering("before-call", json!({"arguments": {"command": "touch made"}}));
    let rig = hooked([Reply::bash("true")], &["deny = ['touch']\n".into(), edit]);
    rig.ok(&["run", "go"]);
    assert!(!rig.work.join("made").exists());
}

#[test]
fn a_guard_that_objects_fails_or_is_unclear_lets_nothing_run() {
    for (command, more, outcome, told) in [
        ("echo not here >&2; exit 2", "", "denied", "not here"),
        (r#"echo '{"deny": "nor here"}'"#, "", "denied", "nor here"),
        (r#"echo '{"ask": "Sure?"}'"#, "", "denied", "nobody is at a terminal"),
        (r#"echo '{"denny": "typo"}'"#, "", "error", "denny"),
        (r#"echo '{"deny": '"#, "", "error", "cannot be read"),
        ("./missing.sh", "", "error", "missing.sh"),
        ("yes | head -c 9000000", "", "error", "over 4 MiB"),
        ("sleep 600", "timeout = '50ms'", "error", "over 50ms"),
    ] {
        let guard = hook("before-call", command, &format!("tools = ['Ba*']\n{more}"));
        let both =
            Reply::bash("touch made").and_call("write", json!({"path": "free", "content": ""}));
        let rig = hooked([both], &[guard]);
        let results = rig.belay(&["run", "--json", "go"]).exits(0).events("tool_result");
        assert_eq!(results[0]["outcome"], outcome, "{command}");
        assert!(results[0]["output"].as_str().unwrap().contains(told), "{results:?}");
        assert!(!rig.work.join("made").exists() && rig.work.join("free").exists(), "{command}");
    }
}

#[test]
fn a_hook_can_refuse_a_prompt_or_pause_a_pod() {
    for on in ["prompt", "before-request"] {
        let rig = hooked([], &[hook(on, "echo after hours; exit 2", "")]);
        rig.belay(&["run", "go"]).exits(4).says("after hours");
        assert!(rig.model.requests().is_empty());
    }
}

#[test]
fn a_turn_goes_on_while_a_hook_objects_but_not_for_ever() {
    let rig = hooked(
        [Reply::text("Done?"), Reply::bash("touch made")],
        &[hook("turn-end", "test -e made || { echo make it; exit 2; }", "")],
    );
    assert_eq!(rig.ok(&["run", "go"]), "done\n");
    assert_eq!(rig.model.request(1).texts("user"), ["go", "make it"]);

    let rig = hooked([], &[answering("turn-end", json!({"add": "again"}))]);
    rig.belay(&["run", "go"]).says("after 20 rounds");
    assert_eq!(rig.model.requests().len(), 21);
}

#[test]
fn a_hook_need_not_read_its_input_and_what_it_leaves_behind_ends() {
    let long = Reply::call("write", json!({"path": "a", "content": "x".repeat(1 << 20)}));
    let rig = hooked([long], &[hook("before-call", "sleep 600 & echo $! >pid", "")]);
    rig.ok(&["start", "p"]);
    rig.ok(&["send", "p", "go", "--wait"]);
    assert!(rig.work.join("a").exists() && ended(rig.read("pid").trim().parse().unwrap()));
}

#[test]
fn a_cancel_ends_a_hook_and_neither_call_starts() {
    let write = |path| json!({"path": path, "content": ""});
    let slow = hook("before-call", "if grep -q second; then echo $$ >pipe; sleep 600; fi", "");
    let rig =
        hooked([Reply::call("write", write("first")).and_call("write", write("second"))], &[slow]);
    assert!(
        std::process::Command::new("mkfifo").arg(rig.work.join("pipe")).status().unwrap().success()
    );
    rig.ok(&["start", "p"]);
    rig.ok(&["send", "p", "go"]);
    let pid = rig.read("pipe").trim().parse().unwrap();
    rig.ok(&["cancel", "p"]);
    assert!(ended(pid) && !rig.work.join("first").exists());
    let results = rig.logged("p", "tool_result");
    assert_eq!([&results[0]["outcome"], &results[1]["outcome"]], ["not_started"; 2]);
}

#[test]
fn a_projects_hooks_count_only_as_they_were_trusted() {
    let rig = Rig::new([]);
    rig.write(".belay/config.toml", hook("prompt", "touch first", ""));
    rig.belay(&["run", "go"]).exits(0).says("hooks will count only after `belay trust`");
    assert!(!rig.work.join("first").exists());
    assert!(rig.ok(&["trust"]).contains("touch first"));
    rig.ok(&["run", "go"]);
    assert!(rig.work.join("first").exists());
    rig.write(".belay/config.toml", hook("prompt", "touch second", ""));
    rig.belay(&["run", "go"]).exits(0).says("belay trust");
    assert!(!rig.work.join("second").exists());
}

#[test]
fn a_wrong_entry_is_named() {
    for (entry, words) in [
        (hook("PreToolUse", "true", ""), "before-call"),
        (hook("prompt", "", ""), "`command` is empty"),
        (hook("prompt", "true", "tools = ['bash']"), "`tools` goes only with"),
        (hook("before-call", "true", "tools = ['write|edit']"), "write|edit"),
        (hook("before-call", "true", "tool = 'bash'"), "unknown field `tool`"),
        (hook("prompt", "true", "").replace("[[hooks]]", "[hooks]"), "[[hooks]]"),
    ] {
        hooked([], &[entry]).belay(&["run", "go"]).exits(2).says("config.toml").says(words);
    }
}
