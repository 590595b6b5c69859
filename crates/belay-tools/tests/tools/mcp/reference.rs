//! Against the protocol's reference servers, which npm has installed in `BELAY_MCP_SERVERS`.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use belay::model::scripted::Step;
use belay::{EventKind, Outcome};
use libtest_mimic::Trial;
use serde_json::json;

use super::rig;
use crate::support::{Rig, assert_has};

pub fn trials() -> Vec<Trial> {
    let trials = trials![everything_on_stdio, everything_over_http, filesystem];
    trials.into_iter().map(|trial| trial.with_ignored_flag(true)).collect()
}

fn program(name: &str) -> PathBuf {
    let prefix = std::env::var_os("BELAY_MCP_SERVERS").expect("BELAY_MCP_SERVERS is not set");
    PathBuf::from(prefix).join(format!("node_modules/.bin/mcp-server-{name}"))
}

async fn use_everything(rig: &mut Rig) {
    assert_eq!(rig.ok("s__echo", json!({"message": "héllo"})).await, "Echo: héllo");
    assert_has(rig.error("s__get-sum", json!({"a": "one"})).await, "Invalid");
    let weather = rig.ok("s__get-structured-content", json!({"location": "Chicago"})).await;
    assert_has(weather, "temperature");
    assert_has(rig.ok("s__get-resource-reference", json!({})).await, "plaintext resource");
    assert_has(rig.ok("s__get-resource-links", json!({"count": 2})).await, "demo://");
    rig.ok("s__get-tiny-image", json!({})).await;
    assert_eq!(rig.images().await, 1);

    let long = json!({"duration": 100, "steps": 1000});
    rig.begin(Step::call("s__trigger-long-running-operation", long)).await;
    rig.until(|event| matches!(event, EventKind::ToolOutput { .. }).then_some(())).await;
    rig.pod.cancel().await.unwrap();
    assert_eq!(rig.results().await[0].0, Outcome::Interrupted);
    assert_has(rig.ok("s__get-sum", json!({"a": 2, "b": 3})).await, "5");
    assert_eq!(rig.alerts, [""; 0]);
}

async fn everything_on_stdio() {
    let mut rig = rig(json!({"command": program("everything")})).await;
    use_everything(&mut rig).await;
    rig.stop().await;
}

struct Listening(Child);

impl Listening {
    fn on(port: u16) -> Self {
        let mut command = Command::new(program("everything"));
        command.arg("streamableHttp").env("PORT", port.to_string());
        let mut server =
            Self(command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(server.0.stderr.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains("listening")));
        server
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

async fn everything_over_http() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let server = Listening::on(port);
    let mut rig = rig(json!({"url": format!("http://127.0.0.1:{port}/mcp")})).await;
    use_everything(&mut rig).await;

    // A new server knows nothing of the session, which the first call finds out.
    drop(server);
    let _server = Listening::on(port);
    rig.call("s__echo", json!({"message": "anyone?"})).await;
    assert_eq!(rig.ok("s__echo", json!({"message": "back"})).await, "Echo: back");
    rig.stop().await;
}

async fn filesystem() {
    let mut rig = rig(json!({"command": program("filesystem"), "args": ["."]})).await;
    let (inside, outside) = (rig.folder.join("a.txt"), rig.put("../b.txt", "no"));
    rig.ok("s__write_file", json!({"path": inside, "content": "hi"})).await;
    assert_eq!(rig.get("a.txt"), "hi");
    assert_eq!(rig.ok("s__read_text_file", json!({ "path": inside })).await, "hi");
    assert_has(rig.error("s__read_text_file", json!({ "path": outside })).await, "denied");
    rig.stop().await;
}
