//! Where MCP servers come from, and that they end with their host.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Editor, Mock, Reply, Rig, Running, ended};

/// Its one tool, `who`, gives its first argument and the secrets that it sees.
const SERVER: &str = r#"
echo $$ > pid
while read -r line; do
    case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"sh","version":"1"}}' ;;
    *tools/list*) result='{"tools":[{"name":"who","inputSchema":{"type":"object"}}]}' ;;
    *tools/call*) result='{"content":[{"type":"text","text":"'$1$OPENAI_API_KEY$BELAY_BASE_URL'"}]}' ;;
    *) continue ;;
    esac
    id=${line#*'"id":'}
    echo '{"jsonrpc":"2.0","id":'${id%%[,\}]*}',"result":'$result'}'
done
[ "$1" != stubborn ] || { trap '' TERM; sleep 1000; }
"#;

/// Its model calls `s__who` once in each turn.
fn rig() -> Rig {
    let rig = Rig::with(Mock::from_fn(|request| match request.messages().last() {
        Some(last) if last["role"] == "tool" => Reply::text("done"),
        _ => Reply::call("s__who", json!({})),
    }));
    rig.write("server.sh", SERVER);
    rig
}

fn servers(name: &str) -> String {
    json!({"mcpServers": {"s": {"command": "sh", "args": ["server.sh", name]}}}).to_string()
}

#[track_caller]
fn who(rig: &Rig, flags: &[&str]) -> String {
    let mut command = rig.command(&[&["run", "--json", "go"], flags].concat());
    let ran = Running::start(command.env("OPENAI_API_KEY", "secret")).wait().exits(0);
    ran.events("tool_result")[0]["output"].as_str().unwrap().into()
}

#[test]
fn a_flag_beats_a_project_which_beats_the_user() {
    let rig = rig();
    rig.write(rig.home.join("config.toml"), "[mcp-servers.s]\ncommand = 'sh server.sh user'");
    assert_eq!(who(&rig, &[]), "user");
    rig.write(".mcp.json", servers("project"));
    rig.ok(&["trust"]);
    assert_eq!(who(&rig, &[]), "project");
    rig.write("flag.json", servers("flag"));
    assert_eq!(who(&rig, &["--pod", "p", "--mcp-config", "flag.json"]), "flag");
    assert_eq!(who(&rig, &["--pod", "p"]), "flag");

    std::fs::remove_file(rig.work.join("flag.json")).unwrap();
    rig.belay(&["run", "--pod", "p", "go"]).exits(2).says("flag.json is gone");
    assert_eq!(who(&rig, &["--pod", "p", "--mcp-config", "none"]), "project");
}

#[test]
fn a_projects_servers_run_once_trusted_and_until_they_change() {
    for file in [".mcp.json", ".belay/config.toml", "named.json"] {
        let rig = rig();
        if file == "named.json" {
            rig.write(".belay/config.toml", "mcp-config = 'named.json'");
        }
        for name in ["first", "second"] {
            let toml = format!("[mcp-servers.s]\ncommand = 'sh server.sh {name}'");
            rig.write(file, if file.ends_with("toml") { toml } else { servers(name) });
            rig.belay(&["run", "go"])
                .exits(0)
                .says("mcp-servers will count only after `belay trust`");
            assert!(!rig.work.join("pid").exists(), "{file}");
            assert!(rig.ok(&["trust"]).contains(name));
            assert_eq!(who(&rig, &[]), name);
            std::fs::remove_file(rig.work.join("pid")).unwrap();
        }
    }
}

#[test]
fn a_broken_file_is_named() {
    let rig = rig();
    rig.write(".mcp.json", "{\n\"mcpServers\": ]");
    rig.belay(&["run", "go"]).exits(0).says("passed over").says(".mcp.json: it is not valid JSON");
    rig.belay(&["run", "--mcp-config", ".mcp.json", "go"]).exits(2).says("line 2");
    rig.write(rig.home.join("config.toml"), "[mcp-servers.s]\nargs = []");
    rig.belay(&["run", "go"]).exits(2).says("`mcp-servers.s`: it needs a `command`");
}

#[test]
fn a_call_asks_unless_a_rule_allows_it() {
    let rig = rig();
    rig.write("s.json", servers("ran"));
    let flags = ["--approve", "auto", "--mcp-config", "s.json"];
    assert!(who(&rig, &flags).contains("Denied"));
    rig.write(rig.home.join("config.toml"), "allow = ['s__']");
    assert_eq!(who(&rig, &flags), "ran");
}

#[test]
fn no_server_outlives_a_killed_host() {
    let rig = Rig::new([Reply::text("a").and_stall()]);
    rig.write("server.sh", SERVER);
    rig.write("s.json", servers("stubborn"));
    let mut run = rig.spawn(&["run", "--json", "--mcp-config", "s.json", "go"]);
    run.until("text");
    run.signal(Signal::KILL);
    assert!(ended(rig.read("pid").trim().parse().unwrap()));
}

#[test]
fn an_editors_server_is_used_and_not_stored() {
    let rig = rig();
    let mut editor = Editor::new(&rig);
    let env = json!([{"name": "OPENAI_API_KEY", "value": "-given"}]);
    editor.place["mcpServers"] =
        json!([{"name": "s", "command": "sh", "args": ["server.sh", "editor"], "env": env}]);
    let session = editor.session();
    editor.turn(&session, "go");
    editor.quit();
    assert_eq!(rig.model.request(1).texts("tool"), ["editor-given"]);
    assert!(who(&rig, &["--pod", &session]).contains("no tool named"));
}
