//! Stops that land at awkward moments, sent to a detached pod.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde_json::{Value, json};

use super::stage::{Kernel, Stage};
use crate::support::Reply;

/// A connection to the pod `p`, for what must be quicker than starting a command.
struct Socket(BufReader<UnixStream>);

impl Socket {
    fn open(stage: &Stage) -> Self {
        let address = stage.listed("p")["socket"].as_str().unwrap().to_owned();
        Self(BufReader::new(UnixStream::connect(address).unwrap()))
    }

    #[track_caller]
    fn call(&mut self, method: &str, params: Value) {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        self.0.get_mut().write_all(format!("{request}\n").as_bytes()).unwrap();
        let mut reply = String::new();
        self.0.read_line(&mut reply).unwrap();
        assert!(reply.contains("\"result\""), "{reply}");
    }
}

#[test]
fn a_cancel_at_any_instant_leaves_one_true_result_for_each_command() {
    let Some(stage) = Stage::on(Kernel::Whole) else { return };
    stage.follow(&[], []).until("turn_end");
    let (mut socket, mut random) = (Socket::open(&stage), fastrand::Rng::with_seed(6));
    for round in 0..200 {
        let touch = |call| json!({ "command": format!("touch {round}-{call}") });
        stage.will_say([
            (0..3).fold(Reply::default(), |reply, call| reply.and_call("bash", touch(call)))
        ]);
        socket.call("run", json!({"text": "go"}));
        std::thread::sleep(Duration::from_micros(random.u64(..80_000)));
        socket.call("cancel", json!({}));
    }
    let (calls, results) = (stage.logged("p", "tool_call"), stage.logged("p", "tool_result"));
    assert_eq!(calls.len(), results.len());
    for call in &calls {
        let result = results.iter().find(|result| result["id"] == call["id"]).unwrap();
        let file = &call["arguments"]["command"].as_str().unwrap()["touch ".len()..];
        match (result["outcome"].as_str().unwrap(), stage.work.join(file).exists()) {
            ("ok", true) | ("not_started", false) | ("interrupted" | "killed", _) => {}
            untrue => panic!("{untrue:?}: {result}"),
        }
    }
    let outcomes: HashSet<_> = results.iter().map(|result| result["outcome"].to_string()).collect();
    eprintln!("{} calls ended as {outcomes:?}", calls.len());
    stage.will_say([Reply::bash("touch last")]);
    stage.ok(&["send", "p", "--wait", "go"]);
}

#[test]
fn a_pause_cuts_into_a_flood_while_a_client_has_stopped_reading() {
    let stage = Stage::plain();
    stage.follow(&[], []).until("turn_end");
    let mut slow = Socket::open(&stage);
    slow.call("subscribe", json!({}));
    let flood = (0..20_000).fold(Reply::default(), |reply, _| reply.and_text("word after word "));
    stage.will_say([flood.and_stall()]);
    let mut fast = Socket::open(&stage);
    fast.call("subscribe", json!({}));
    stage.ok(&["send", "p", "go"]);
    let until = |socket: Socket, words: &str| {
        assert!(socket.0.lines().any(|line| line.unwrap().contains(words)), "no {words}");
    };
    until(fast, "word after word");
    stage.ok(&["pause", "p"]);
    assert!(stage.ok(&["log", "p"]).contains("word after word"));
    until(slow, r#""reason":"paused""#);
}

#[test]
fn a_cancel_during_the_second_writes_question_leaves_neither_done() {
    let stage = Stage::plain();
    let write = |path| json!({"path": path, "content": "x"});
    let mut log =
        stage.follow(&[], [Reply::call("write", write("a")).and_call("write", write("../b"))]);
    log.asks("/b");
    stage.ok(&["cancel", "p"]);
    assert_eq!([log.told().outcome, log.told().outcome], ["not_started"; 2]);
    assert!(!stage.work.join("a").exists() && !stage.outside("b").exists());
}
