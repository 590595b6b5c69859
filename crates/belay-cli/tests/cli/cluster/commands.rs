//! Each command, and what goes wrong.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::Fleet;
use crate::support::{Mock, Reply, Running, ended};

impl Fleet {
    #[track_caller]
    fn status(&self, name: &str) -> Value {
        let pods: Vec<Value> = serde_json::from_str(&self.ok(&["ls", "--json"])).unwrap();
        pods.iter().find(|pod| pod["name"] == name).unwrap()["status"].clone()
    }

    #[track_caller]
    fn logged(&self, name: &str, kind: &str, field: &str) -> Vec<Value> {
        let events = self.belay(&["log", name, "--json"]).exits(0).events(kind);
        events.iter().map(|event| event[field].clone()).collect()
    }

    /// Sends work that hangs, and gives a follower of the log and the id of the process.
    fn hang(&self) -> (Running, i32) {
        self.ok(&["send", "p", "hang"]);
        // The follower comes in mid-call, when the last entry is no event.
        while self.logged("p", "tool_call", "arguments").iter().all(|it| it["command"] != HANG) {}
        let mut log = self.spawn(&["log", "p", "--json", "--follow"]);
        let pid = printed_pid(&mut log);
        (log, pid)
    }
}

/// It prints again and again, as live output is lost on a follower that is not there yet.
const HANG: &str = "while :; do echo $$; sleep 1; done";

fn hang() -> Reply {
    Reply::bash(HANG)
}

fn printed_pid(log: &mut Running) -> i32 {
    log.until("tool_output")["text"].as_str().unwrap().lines().next().unwrap().parse().unwrap()
}

#[test]
fn the_commands_work_as_they_do_on_one_machine() {
    let look = Reply::bash("echo \"[$BELAY_CLUSTER]\" > seen");
    let fleet = Fleet::new(Mock::new([look, Reply::text("hello"), hang(), hang()]), 2);
    fleet.belay(&["send", "p", "hi"]).exits(1).says("no pod named `p`");
    fleet.ok(&["start", "p", "--max-steps", "50"]);
    assert_eq!(fleet.ok(&["send", "p", "hi", "--wait"]), "hello\n");
    assert_eq!((fleet.rig.read("seen"), fleet.status("p")), ("[]\n".into(), "idle".into()));

    let (mut log, pid) = fleet.hang();
    assert_eq!(fleet.status("p"), "running");
    fleet.belay(&["wait", "p", "--timeout", "1s"]).exits(3);
    fleet.ok(&["pause", "p"]);
    assert!(ended(pid) && fleet.status("p") == "paused");
    fleet.belay(&["wait", "p"]).exits(4);
    log.until("turn_end");
    fleet.ok(&["resume", "p"]);
    let pid = printed_pid(&mut log);
    fleet.ok(&["cancel", "p"]);
    assert!(ended(pid) && fleet.status("p") == "idle");

    fleet.ok(&["notify", "p", "news", "--key", "k"]);
    fleet.ok(&["wait", "p"]);
    fleet.ok(&["stop", "p"]);
    log.wait().exits(0);
    fleet.ok(&["notify", "p", "news", "--key", "k"]);
    fleet.ok(&["notify", "p", "later"]);
    fleet.ok(&["set", "p", "--max-steps", "60"]);
    assert!(fleet.ok(&["status", "p"]).contains("60") && fleet.status("p") == "stopped");
    fleet.ok(&["resume", "p"]);
    fleet.ok(&["wait", "p"]);
    assert_eq!(fleet.logged("p", "notification", "text"), ["news", "later"]);

    fleet.ok(&["fork", "p", "q"]);
    assert_eq!(fleet.ok(&["send", "q", "hi", "--wait"]), "done\n");
    fleet.belay(&["rm", "p"]).exits(1).says("is up");
    fleet.ok(&["rm", "p", "q", "--force"]);
    assert_eq!(fleet.ok(&["ls", "--json"]), "[]\n");
    assert!(!fleet.rig.home.join("journal.db").exists());
}

#[test]
fn a_frozen_worker_is_fenced_and_ends_its_calls_when_it_thaws() {
    let mut fleet = Fleet::new(Mock::new([hang()]), 1);
    fleet.ok(&["start", "p"]);
    let (_log, pid) = fleet.hang();
    fleet.workers[0].signal(Signal::STOP);
    fleet.workers.push(fleet.worker(1));
    fleet.ok(&["wait", "p"]);
    let before = fleet.ok(&["log", "p", "--json"]);
    fleet.workers[0].signal(Signal::CONT);
    assert!(ended(pid));
    assert_eq!(fleet.logged("p", "tool_result", "outcome"), ["unknown"]);
    assert_eq!(fleet.ok(&["log", "p", "--json"]), before);

    fleet.workers[1].signal(Signal::TERM);
    fleet.workers.remove(1).wait().exits(0);
    assert_eq!(fleet.ok(&["send", "p", "again", "--wait"]), "done\n");
}

#[test]
fn a_child_works_on_its_parents_worker_and_takes_commands() {
    let model = Mock::from_fn(|request| {
        match (&*request.texts("user").concat(), request.texts("tool").len()) {
            ("split", 0) => Reply::call("spawn_pod", json!({"name": "kid", "task": "look"})),
            _ => Reply::text("done"),
        }
    });
    let fleet = Fleet::new(model, 2);
    fleet.ok(&["start", "p"]);
    fleet.ok(&["send", "p", "split"]);
    fleet.ok(&["wait", "p"]);
    assert_eq!(fleet.status("p/kid"), "idle");
    fleet.ok(&["stop", "p/kid"]);
    assert_eq!((fleet.status("p"), fleet.status("p/kid")), ("idle".into(), "stopped".into()));
    assert_eq!(fleet.ok(&["send", "p/kid", "more", "--wait"]), "done\n");
    assert_eq!(fleet.logged("p/kid", "user", "text"), ["look", "more"]);
    fleet.ok(&["rm", "p", "--force"]);
    assert_eq!(fleet.ok(&["ls", "--json"]), "[]\n");
}

#[test]
fn what_is_wrong_is_named() {
    let mut fleet = Fleet::new(Mock::new([]), 1);
    fleet.ok(&["start", "p"]);
    fleet.worker(0).wait().exits(2).says("another worker");
    fleet.rig.belay(&["worker"]).exits(2).says("set BELAY_CLUSTER");
    fleet.belay(&["worker", "--max-pods", "0"]).exits(2).says("room for a pod");
    fleet.belay(&["run", "hi"]).exits(2).says("unset BELAY_CLUSTER");
    fleet.belay(&["start", "q", "--model", "nobody/x"]).exits(2).says("nobody");
    let secret = fleet.rig.model.url().replace("//", "//me:secret@");
    fleet.belay(&["set", "p", "--base-url", &secret]).exits(2).says("never stored");

    fleet.servers.temporal.crash();
    let temporal = format!("cannot use Temporal at {}", fleet.servers.temporal.address());
    fleet.belay(&["start", "q"]).exits(1).says(&temporal);
    fleet.worker(1).wait().exits(1).says(&temporal);
    assert_eq!(fleet.ok(&["ls"]).lines().count(), 2);
    fleet.servers.postgres.crash();
    let postgres = format!("cannot use PostgreSQL at {}", fleet.servers.postgres.address());
    fleet.belay(&["ls"]).exits(1).says(&postgres);
    fleet.worker(1).wait().exits(1).says(&postgres);
}
