//! Going beyond the sandbox or the scope: what the model is told, and who is asked.

use std::io::{Read, Write};
use std::net::TcpListener;

use serde_json::json;

use super::stage::{Kernel, Stage, asking};
use crate::support::Reply;

const STOPPED: &str = "The sandbox may have stopped it";

#[test]
fn a_command_that_the_sandbox_stopped_says_so_and_others_do_not() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let dial = format!("echo >/dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port());
    for stage in [Kernel::Whole, Kernel::NoNamespaces].into_iter().filter_map(Stage::on) {
        stage.write("../notes", "");
        let commands = [
            "touch ../x",
            "cat ~/notes | tail",
            "grep -qs x ~/notes",
            &dial,
            "kill -0 $PPID",
            "cat missing; false",
        ];
        let [write, read, silent, network, signal, own_fault] = stage.bash(&[], commands);
        write.is("error", STOPPED).is("error", "/x is outside").is("error", "`sandbox`: \"off\"");
        read.is("ok", "/notes is outside");
        silent.is("error", "/notes is outside");
        network.is("error", "`sandbox`: \"network\"");
        signal.is("error", "Stop a job with `jobs`");
        assert!(!own_fault.output.contains("sandbox"), "{own_fault:?}");
    }
}

#[test]
fn more_rights_need_a_reason_and_an_answer_and_last_for_one_command() {
    let Some(stage) = Stage::on(Kernel::Whole) else { return };
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let dial = format!("echo >/dev/tcp/127.0.0.1/{port} && echo dialled; touch ../x");
    let mut log = stage.follow(
        &[],
        [
            Reply::call("bash", json!({"command": "touch ../x", "sandbox": "off", "reason": " "})),
            asking("off", "touch ../x"),
            asking("network", &dial),
            asking("off", "ls -A; touch ../y"),
            Reply::bash(&dial),
        ],
    );
    log.told().is("denied", "`reason`");
    let id = log.asks("with no sandbox? The model says: It has to.\ntouch ../x");
    stage.ok(&["deny", "p", &id, "--reason", "not there"]);
    log.told().is("denied", "not there");
    stage.ok(&["approve", "p", &log.asks("with the network")]);
    log.told().is("error", "dialled");
    stage.ok(&["approve", "p", &log.asks("touch ../y")]);
    log.told().is("ok", "[No output]");
    assert!(!log.told().output.contains("dialled\n"));
    assert!(stage.outside("y").exists() && !stage.outside("x").exists());
}

#[test]
fn always_covers_that_command_alone_and_outlasts_a_restart() {
    let Some(stage) = Stage::on(Kernel::Whole) else { return };
    let append = || asking("off", "echo x >>../x");
    let mut log = stage.follow(&[], [append(), append()]);
    stage.ok(&["approve", "p", &log.asks("../x"), "--always"]);
    stage.ok(&["wait", "p"]);
    stage.ok(&["stop", "p"]);
    let [again, other] = stage.results(&["--pod=p"], [append(), asking("off", "echo x >>../x; :")]);
    again.is("ok", "");
    other.is("denied", "nobody is at a terminal");
    assert_eq!(stage.read("../x"), "x\n".repeat(3));
}

#[test]
fn a_cancel_withdraws_a_question() {
    let stage = Stage::plain();
    let mut log = stage.follow(&["--approve=ask"], [Reply::bash("touch made")]);
    let id = log.asks("touch made");
    stage.ok(&["cancel", "p"]);
    log.told().is("not_started", "");
    stage.belay(&["approve", "p", &id]).exits(1);
    assert!(!stage.work.join("made").exists());
}

#[test]
fn an_approved_command_still_runs_in_the_sandbox() {
    let Some(stage) = Stage::on(Kernel::Whole) else { return };
    let mut log = stage.follow(&["--approve=ask"], [Reply::bash("touch in ../out")]);
    stage.ok(&["approve", "p", &log.asks("Run this?")]);
    log.told().is("error", STOPPED);
    assert!(stage.work.join("in").exists() && !stage.outside("out").exists());
}

#[test]
fn run_asks_on_its_terminal() {
    let stage = Stage::plain();
    stage.will_say(["touch a", "touch b", "touch c", "touch c"].map(Reply::bash));
    let (mut terminal, far_end) = pty_process::blocking::open().unwrap();
    let command =
        pty_process::blocking::Command::from(stage.command(&["run", "--approve=ask", "go"]));
    let mut run = command.spawn(far_end).unwrap();
    let mut screen = Vec::new();
    for (number, answer) in ["y\n", "use another name\n", "a\n"].into_iter().enumerate() {
        while String::from_utf8_lossy(&screen).matches("Allow it?").count() <= number {
            let mut byte = [0];
            terminal.read_exact(&mut byte).unwrap();
            screen.extend(byte);
        }
        terminal.write_all(answer.as_bytes()).unwrap();
    }
    assert!(run.wait().unwrap().success());
    assert_eq!(stage.sh("ls"), "a\nc\n");
    assert!(stage.model.request(4).texts("tool")[1].contains("use another name"));
}

#[test]
fn file_tools_have_the_same_scope() {
    let stage = Stage::plain();
    stage.sh("mkdir ../.ssh ../other .git; echo secret >../.ssh/key; ln -s ../other out; ln -s ../.ssh/key key");
    let write = |path| Reply::call("write", json!({"path": path, "content": "x"}));
    let read = |path| Reply::call("read", json!({ "path": path }));
    let calls = || {
        [
            write("../x"),
            write("out/x"),
            write("a/../../y"),
            write(".git/hooks/x"),
            write(".belay/x"),
            read("key"),
            read("~/home/config.toml"),
        ]
    };
    stage.write("../home/config.toml", "# secret");
    for told in stage.results(&[], calls()) {
        told.is("denied", "");
    }
    assert_eq!(stage.sh("find .. -name x -o -name y"), "");
    for told in stage.results(&["--approve=all"], calls()) {
        told.is("ok", "");
    }
}

#[test]
fn a_pod_must_ask_to_change_its_mcp_config() {
    let Some(stage) = Stage::on(Kernel::Whole) else { return };
    let servers = r#"{"mcpServers": {}}"#;
    stage.write("servers.json", servers);
    let calls = || {
        [
            Reply::call("edit", json!({"path": "servers.json", "old": "{}", "new": "{ }"})),
            Reply::bash("echo >>servers.json"),
            Reply::bash("cp servers.json other && mv other servers.json"),
        ]
    };
    let outcomes = |flags: &[&str]| stage.results(flags, calls()).map(|told| told.outcome);
    assert_eq!(outcomes(&["--mcp-config=servers.json"]), ["denied", "error", "error"]);
    assert_eq!(stage.read("servers.json"), servers);
    assert_eq!(outcomes(&[]), ["ok"; 3]);
}

#[test]
fn a_link_that_changes_after_the_answer_leads_nowhere() {
    let stage = Stage::plain();
    stage.sh("mkdir ../meant ../other; ln -s ../meant out");
    let mut log =
        stage.follow(&[], [Reply::call("write", json!({"path": "out/x", "content": "x"}))]);
    let id = log.asks("meant/x");
    stage.sh("ln -sfn ../other out");
    stage.ok(&["approve", "p", &id]);
    log.told().is("error", "outside");
    assert_eq!(stage.sh("find .. -name x"), "");
}

#[test]
fn a_project_cannot_give_itself_rights_even_when_trusted() {
    let Some(stage) = Stage::on(Kernel::Whole) else { return };
    stage.write(".belay/config.toml", "approve = 'all'\nadd-dir = ['..']\nallow = ['touch']");
    stage.ok(&["trust"]);
    let [plain, asked] =
        stage.results(&[], [Reply::bash("touch ../x"), asking("off", "touch ../x")]);
    plain.is("error", STOPPED);
    asked.is("denied", "");
}
