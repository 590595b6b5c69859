use belay_tools::mcp::{Server, parse_config};
use libtest_mimic::Trial;
use serde_json::json;

use super::{program, rig_with};
use crate::support::assert_has;

pub fn trials() -> Vec<Trial> {
    trials![other_clients_files_are_read, faults_are_named, a_program_gets_its_environment]
}

async fn other_clients_files_are_read() {
    let text = "\u{feff}{ // for an editor\r\n\"inputs\": [], \"servers\": {
        \"a\": {\"type\": \"stdio\", \"command\": \"x\", \"args\": [\"--port\", 80,], \"url\": \"\"},
        \"b\": {\"serverUrl\": \"http://localhost/\", \"env\": null, \"autoApprove\": []},
        \"off\": {\"disabled\": true},
    }}";
    let args = vec!["--port".into(), "80".into()];
    let a = Server { command: Some("x".into()), args, ..Server::default() };
    let b = Server { url: Some("http://localhost/".into()), ..Server::default() };
    assert_eq!(parse_config(text).unwrap(), [("a".into(), a), ("b".into(), b)].into());
}

async fn faults_are_named() {
    for (text, cause) in [
        ("", "must have the form"),
        ("{\n\"mcpServers\": {“a”: 1}}", "line 2"),
        (&"[".repeat(100_000), "not valid JSON"),
        (r#"{"mcpServers": {"a": {"command": "x", "timeout_s": 0}}}"#, "at least 1"),
        (r#"{"mcpServers": {"a": {"cmd": "x"}}}"#, "server `a`: it needs a `command` or a `url`"),
        (r#"{"mcpServers": {"a": {"command": "x", "args": "-y"}}}"#, "`args` must be a list"),
        (r#"{"mcpServers": {"a": {"command": "x", "env": {"K": []}}}}"#, "`env.K`"),
    ] {
        assert_has(format!("{:#}", parse_config(text).unwrap_err()), cause);
    }
}

async fn a_program_gets_its_environment() {
    let mut server = program("plain");
    server["env"] = json!({"GIVEN": "${workspaceFolder} ${env:PATH}", "HOME": "elsewhere"});
    let mut rig = rig_with(json!({ "s": server }), |mcp| mcp.hide_env(["PATH"])).await;
    let given = format!("{} {}", rig.folder.display(), std::env::var("PATH").unwrap());
    for (name, value) in [("GIVEN", &*given), ("HOME", "elsewhere"), ("PATH", "unset")] {
        assert_eq!(rig.ok("s__env", json!({ "name": name })).await, value);
    }
}
