use std::fs::File;
use std::io::Read;
use std::time::Duration;

use libtest_mimic::Trial;
use serde_json::{Value, json};

use super::{program, rig, rig_with, tool_names};
use crate::support::{Rig, assert_has};

pub fn trials() -> Vec<Trial> {
    trials![
        a_silent_server_holds_up_neither_the_pod_nor_its_shutdown,
        a_late_server_joins,
        a_server_that_cannot_start_says_why,
        a_server_that_dies_is_reported_and_restarted,
        a_changed_list_of_tools_is_followed,
        shutdown_closes_stdin_then_sends_term_then_kill,
    ]
}

/// A server that is a shell script, in which `serve` runs the real one.
fn script(script: &str) -> Value {
    let script = format!("serve() {{ \"$0\" {} plain; }}; {script}", super::server::FLAG);
    json!({"command": "sh", "args": ["-c", script, std::env::current_exe().unwrap()]})
}

async fn impatient(server: Value) -> Rig {
    rig_with(json!({ "s": server }), |mcp| mcp.patience(Duration::ZERO)).await
}

/// Asks until the model is offered `name`: no event tells of a new list.
async fn until_offered(rig: &mut Rig, name: &str) {
    while !tool_names(rig).await.iter().any(|offered| offered == name) {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

async fn a_silent_server_holds_up_neither_the_pod_nor_its_shutdown() {
    let mut rig = impatient(script("exec sleep 1000")).await;
    assert_eq!(tool_names(&mut rig).await, [""; 0]);
    assert_eq!(rig.alerts, ["MCP server `s` is not ready: going on without it"]);
    rig.stop().await;
}

async fn a_late_server_joins() {
    let mut rig = impatient(script("until [ -e go ]; do sleep 0.05; done; serve")).await;
    assert_eq!(tool_names(&mut rig).await, [""; 0]);
    rig.put("go", "");
    until_offered(&mut rig, "s__look").await;
    assert_eq!(rig.ok("s__look", json!({})).await, "look");
}

async fn a_server_that_cannot_start_says_why() {
    for (server, cause) in [
        (json!({"command": "no-such-program --flag"}), "no-such-program"),
        (json!({"command": "sh", "cwd": "gone"}), "gone"),
        (script("echo no licence >&2; exit 7"), "7\nno licence"),
        (json!({"command": "sh", "env": {"KEY": "${BELAY_TEST_UNSET}"}}), "BELAY_TEST_UNSET"),
        (json!({"url": "localhost:1"}), "must start with http"),
    ] {
        let mut rig = rig_with(json!({"bad": server, "good": program("plain")}), |mcp| mcp).await;
        assert_eq!(rig.ok("good__look", json!({})).await, "look");
        assert_eq!(rig.alerts.len(), 1, "{:?}", rig.alerts);
        assert_has(&rig.alerts[0], "MCP server `bad` could not start");
        assert_has(&rig.alerts[0], cause);
    }
}

async fn a_server_that_dies_is_reported_and_restarted() {
    let mut rig = rig(program("plain")).await;
    assert_has(rig.error("s__die", json!({})).await, "may have had effects");
    assert_eq!(rig.ok("s__look", json!({})).await, "look");
    assert_has(&rig.alerts[0], "will be restarted: it ended with exit status: 3");
    assert_has(&rig.alerts[0], "out of cheese");
    assert_eq!(rig.get("log").matches("\"die\"").count(), 1);
}

async fn a_changed_list_of_tools_is_followed() {
    let mut rig = rig(program("plain")).await;
    rig.ok("s__grow", json!({})).await;
    until_offered(&mut rig, "s__grown").await;
}

async fn shutdown_closes_stdin_then_sends_term_then_kill() {
    let mut polite = rig(program("plain")).await;
    polite.ok("s__look", json!({})).await;
    polite.stop().await;
    assert!(polite.folder.join("saved").exists());

    // All of its processes hold the pipe open, so its end is theirs.
    let stubborn = "mkfifo alive; exec 3<>alive; trap 'echo term >&3' TERM; serve; \
                    echo closed >&3; while :; do sleep 0.1; done";
    let mut stubborn = rig(script(stubborn)).await;
    stubborn.ok("s__look", json!({})).await;
    let (mut alive, mut heard) =
        (File::open(stubborn.folder.join("alive")).unwrap(), String::new());
    stubborn.stop().await;
    rustix::fs::fcntl_setfl(&alive, rustix::fs::OFlags::NONBLOCK).unwrap();
    alive.read_to_string(&mut heard).expect("a process is left");
    assert_eq!(heard, "closed\nterm\n");
}
