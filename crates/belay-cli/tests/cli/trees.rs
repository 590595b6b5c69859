//! Pods that delegate work to children.

use std::collections::HashMap;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Mock, Reply, Request, Rig, ended};

fn name_in(request: &Request) -> String {
    let system = request.texts("system").concat();
    let named = system.split_once("You are p/").map(|(_, rest)| rest.split(',').next().unwrap());
    named.map_or("p".into(), |name| format!("p/{name}"))
}

/// Each pod gives its replies in order, and after them "done".
fn tree<const N: usize>(scripts: [(&str, Vec<Reply>); N]) -> Rig {
    let scripts = HashMap::from(scripts.map(|(pod, replies)| (pod.to_owned(), replies)));
    Rig::with(Mock::from_fn(move |request| {
        let step = request.texts("assistant").len();
        let reply = scripts.get(&name_in(request)).and_then(|replies| replies.get(step));
        reply.cloned().unwrap_or(Reply::text("done"))
    }))
}

fn spawn(name: &str, more: Value) -> Reply {
    Reply::default().and_spawn(name, more)
}

impl Reply {
    fn and_spawn(self, name: &str, mut more: Value) -> Self {
        (more["name"], more["task"]) = (name.into(), format!("task of {name}").into());
        self.and_call("spawn_pod", more)
    }
}

fn write(path: &str) -> Reply {
    Reply::call("write", json!({"path": path, "content": "x"}))
}

fn results(rig: &Rig, pod: &str) -> Vec<(String, String)> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let result = |event: &Value| (text(&event["outcome"]), text(&event["output"]));
    rig.logged(pod, "tool_result").iter().map(result).collect()
}

fn outcomes(rig: &Rig, pod: &str) -> Vec<String> {
    results(rig, pod).into_iter().map(|(outcome, _)| outcome).collect()
}

fn requests_of(rig: &Rig, pod: &str) -> Vec<Request> {
    rig.model.requests().into_iter().filter(|request| name_in(request) == pod).collect()
}

const HANG: &str = "echo $$; exec sleep 600";

/// Starts `p`, and returns with the first event of type `kind` that `pod` has.
fn start_until(rig: &Rig, flags: &[&str], pod: &str, kind: &str) -> Value {
    rig.ok(&[&["start", "p"], flags].concat());
    rig.ok(&["send", "p", "go"]);
    (0..).map(|number| rig.model.request(number)).find(|request| name_in(request) == pod);
    let mut log = rig.spawn(&["log", pod, "--json", "--follow"]);
    log.until(kind)
}

#[test]
fn a_parent_hears_each_answer_once_and_run_waits_for_the_whole_tree() {
    let rig = tree([
        ("p", vec![spawn("c", json!({}))]),
        ("p/c", vec![spawn("g", json!({}))]),
        ("p/c/g", vec![Reply::text("forty-two")]),
    ]);
    let ran = rig.belay(&["run", "--pod", "p", "--json", "go"]).exits(0);

    assert_eq!(ran.events("usage").len(), rig.model.requests().len());
    assert_eq!(ran.events("turn_start").len(), ran.events("turn_end").len());
    assert_eq!(requests_of(&rig, "p/c/g")[0].texts("user"), ["task of g"]);
    let heard = requests_of(&rig, "p/c").pop().unwrap().texts("user").concat();
    assert_eq!(heard.matches("forty-two").count(), 1);
    assert_eq!(rig.logged("p", "notification").len(), rig.logged("p/c", "turn_end").len());
    assert_eq!(rig.listed("p/c/g")["parent"], "p/c");
    assert_eq!(rig.listed("p")["tree_spend"]["steps"], rig.model.requests().len());
}

#[test]
fn a_model_that_always_spawns_meets_the_caps_and_one_budget() {
    let five = |_: &Request| {
        let name = |_| format!("c{}", fastrand::u32(..));
        (0..5).map(name).fold(Reply::default(), |reply, name| reply.and_spawn(&name, json!({})))
    };
    let rig = Rig::with(Mock::from_fn(five));
    let flags =
        ["--max-steps", "40", "--max-pods", "12", "--max-children", "4", "--max-depth", "2"];
    let ran = rig.belay(&[&["run", "--pod", "p", "--json", "go"], &flags[..]].concat()).exits(3);

    assert_eq!(rig.model.requests().len(), 40);
    let pods = rig.json(&["ls", "--json"]);
    let names = pods.as_array().unwrap().iter().map(|pod| pod["name"].as_str().unwrap());
    assert_eq!(names.clone().map(|name| name.matches('/').count()).max(), Some(2));
    assert_eq!(names.count(), 13);
    for refusal in ["only 2 deep", "a pod may have only 4", "a tree may have only 12"] {
        assert!(ran.stdout.contains(refusal), "{refusal}");
    }
}

#[test]
fn a_child_that_failed_is_reported_and_decides_the_exit_status() {
    let rig = tree([("p", vec![spawn("c", json!({}))]), ("p/c", vec![Reply::refusal(401, "no")])]);
    rig.belay(&["run", "--pod", "p", "go"]).exits(1).says("`p/c` failed");
    assert!(rig.logged("p", "notification")[0]["text"].as_str().unwrap().contains("is paused"));
}

#[test]
fn a_child_that_cannot_start_leaves_its_name_free() {
    let replies = vec![
        spawn("c", json!({"model": "nowhere/x"})),
        spawn("../c", json!({})),
        spawn("c", json!({})),
    ];
    let rig = tree([("p", replies)]);
    rig.ok(&["run", "--pod", "p", "go"]);
    assert_eq!(outcomes(&rig, "p"), ["error", "error", "ok"]);
}

#[test]
fn one_cancel_of_an_idle_root_ends_a_grandchilds_command_and_wakes_nobody() {
    let rig = tree([
        ("p", vec![spawn("c", json!({"scope": "."}))]),
        ("p/c", vec![spawn("g", json!({"scope": ["."]}))]),
        ("p/c/g", vec![Reply::bash(HANG)]),
    ]);
    let mut run = rig.spawn(&["run", "--pod", "p", "--json", "go"]);
    let pid = run.until("tool_output")["text"].as_str().unwrap().trim().parse().unwrap();
    rig.ok(&["cancel", "p"]);
    assert!(ended(pid));
    run.wait().exits(4);
    assert_eq!(outcomes(&rig, "p/c/g"), ["interrupted"]);
    assert_eq!(requests_of(&rig, "p/c/g").len(), 1);
    let told = |pod| {
        rig.logged(pod, "notification")
            .iter()
            .any(|it| it["text"].as_str().unwrap().contains("cancelled"))
    };
    assert!(!told("p") && !told("p/c"));
}

#[test]
fn after_a_signal_or_a_crash_one_resume_continues_the_tree() {
    for signal in [Signal::TERM, Signal::KILL] {
        let child = vec![Reply::bash(HANG), Reply::text("forty-two")];
        let rig = tree([("p", vec![spawn("c", json!({"scope": "."}))]), ("p/c", child)]);
        let mut run = rig.spawn(&["run", "--pod", "p", "--json", "go"]);
        run.until("tool_output");
        run.signal(signal);
        run.wait();

        rig.ok(&["resume", "p"]);
        rig.ok(&["wait", "p"]);
        assert_eq!(rig.logged("p/c", "tool_call").len(), 1);
        let heard = requests_of(&rig, "p").pop().unwrap().texts("user").concat();
        assert_eq!(heard.matches("forty-two").count(), 1, "{signal:?}");
    }
}

#[test]
fn a_stopped_child_is_started_in_its_roots_process() {
    let rig = tree([("p", vec![spawn("c", json!({}))])]);
    rig.ok(&["run", "--pod", "p", "go"]);
    rig.belay(&["run", "--pod", "p/c", "more"]).exits(2).says("belay send");
    for _ in 0..2 {
        assert_eq!(rig.ok(&["send", "p/c", "more", "--wait"]), "done\n");
        assert_eq!(rig.listed("p/c")["pid"], rig.listed("p")["pid"]);
        rig.belay(&["set", "p/c", "--allow-net"]).exits(2).says("its root's");
        rig.ok(&["stop", "p/c"]);
    }
    rig.ok(&["wait", "p"]);
    assert_eq!(rig.logged("p", "notification").len(), 5);
}

#[test]
fn a_grandchilds_question_is_denied_by_run_and_kept_by_a_detached_root() {
    let scripts = || {
        tree([
            ("p", vec![spawn("c", json!({"scope": "."}))]),
            ("p/c", vec![spawn("g", json!({"scope": "."}))]),
            ("p/c/g", vec![write("a")]),
        ])
    };
    let rig = scripts();
    rig.ok(&["run", "--pod", "p", "--approve", "ask", "go"]);
    assert_eq!(outcomes(&rig, "p/c/g"), ["denied"]);

    let rig = scripts();
    start_until(&rig, &["--approve", "ask"], "p/c/g", "approval");
    let asked = rig.spawn(&["log", "p", "--json", "--follow"]).until("approval");
    assert_eq!(asked["pod"], "p/c/g");
    rig.ok(&["stop", "p"]);
    rig.ok(&["resume", "p"]);
    assert_eq!(rig.json(&["status", "p", "--json"])["approvals"][0]["id"], asked["id"]);
    rig.ok(&["approve", "p", asked["id"].as_str().unwrap()]);
    rig.ok(&["wait", "p"]);
    assert_eq!(rig.read("a"), "x");
    assert_eq!(rig.logged("p", "answered")[0]["allowed"], true);
}

#[test]
fn a_scope_has_one_writer_until_its_holder_is_stopped() {
    let parent = vec![
        spawn("a", json!({"scope": "src"})).and_spawn("reader", json!({})),
        spawn("b", json!({"scope": "src/deep"})),
        write("src/mine"),
        write("other"),
        Reply::call("stop_pod", json!({"name": "a"})),
        write("src/mine"),
    ];
    let rig = tree([
        ("p", parent),
        ("p/a", vec![Reply::default().and_stall()]),
        ("p/reader", vec![write("r")]),
    ]);
    rig.ok(&["run", "--pod", "p", "go"]);
    assert_eq!(outcomes(&rig, "p"), ["ok", "ok", "error", "denied", "ok", "ok", "ok"]);
    assert_eq!(outcomes(&rig, "p/reader"), ["denied"]);
}

#[test]
fn a_child_writes_only_its_scope_and_gives_it_back_when_idle() {
    for mode in ["auto", "all"] {
        let child =
            [write("src/a"), write("b"), spawn("g", json!({"scope": "."})), Reply::text("made")];
        let rig = Rig::with(Mock::from_fn(move |request| {
            let has_heard = request.texts("user").concat().contains("made");
            match (name_in(request).as_str(), request.texts("tool").len()) {
                ("p/c", step) => child[step].clone(),
                (_, 0) => spawn("c", json!({"scope": "src"})),
                (_, 1) if has_heard => write("src/mine"),
                _ => Reply::text("done"),
            }
        }));
        rig.ok(&["run", "--pod", "p", "--approve", mode, "go"]);
        assert_eq!(outcomes(&rig, "p/c"), ["ok", "denied", "error"]);
        assert_eq!(outcomes(&rig, "p"), ["ok", "ok"]);
    }
}

#[test]
fn a_parent_cannot_hand_over_what_is_not_its_own_or_what_its_job_can_write() {
    let job = Reply::call("bash", json!({"command": "sleep 600", "background": true}));
    let stop = Reply::call("jobs", json!({"id": 1, "action": "stop"}));
    let to = |scope: &str| spawn("c", json!({ "scope": scope }));
    let rig = tree([("p", vec![to(".."), to(".git/hooks"), job, to("src"), stop, to("src")])]);
    rig.ok(&["run", "--pod", "p", "--approve", "auto", "go"]);
    assert_eq!(outcomes(&rig, "p"), ["error", "error", "ok", "error", "ok", "ok"]);
    assert!(results(&rig, "p")[3].1.contains("job 1 (`sleep 600`)"));
}

#[test]
fn a_scope_that_was_turned_into_a_link_gives_no_rights() {
    let rig = tree([
        ("p", vec![spawn("c", json!({"scope": "src"}))]),
        ("p/c", vec![Reply::text("ready"), write("src/a")]),
    ]);
    rig.ok(&["run", "--pod", "p", "--approve", "auto", "go"]);
    rig.write("../outside/keep", "");
    std::os::unix::fs::symlink("../outside", rig.work.join("src")).unwrap();
    rig.ok(&["send", "p/c", "write"]);
    rig.spawn(&["log", "p/c", "--json", "--follow"]).until("approval");
    assert!(!rig.work.join("../outside/a").exists());
}

#[test]
fn a_worktree_is_deleted_only_once_its_work_is_merged() {
    let commit = "echo x > new && git add new && git -c user.name=c -c user.email=c@example.com commit -qm new";
    let parent = spawn("c", json!({"worktree": true})).and_spawn("d", json!({"worktree": true}));
    let rig = tree([
        ("p", vec![parent]),
        ("p/c", vec![Reply::bash(commit)]),
        ("p/d", vec![Reply::bash(&commit.replace("new", "other"))]),
    ]);
    let git = |line: &str| {
        let identity = ["-c", "user.name=p", "-c", "user.email=p@example.com"];
        let git = Command::new("git")
            .args(identity)
            .args(line.split(' '))
            .current_dir(&rig.work)
            .output();
        git.ok().map(|git| String::from_utf8(git.stdout).unwrap())
    };
    if git("init -q").is_none() {
        return eprintln!("skipped: there is no git");
    }
    git("commit -q --allow-empty -m first");
    rig.ok(&["run", "--pod", "p", "--approve", "auto", "go"]);
    assert_eq!(results(&rig, "p/c")[0].0, "ok", "{:?}", results(&rig, "p/c"));
    assert!(!rig.work.join("new").exists());

    git("merge -q belay/p+c");
    rig.belay(&["rm", "p"]).exits(0).says("belay/p+d is not merged");
    assert_eq!(rig.read("new"), "x\n");
    assert_eq!(git("branch --list --format=%(refname:short) belay/*").unwrap(), "belay/p+d\n");
    assert_eq!(rig.read("../home/worktrees/p/p+d/other"), "x\n");
}

#[test]
fn the_same_exchange_again_and_again_is_a_resumable_stop() {
    let rig = Rig::with(Mock::from_fn(|request| {
        let is_answered = request.messages().last().unwrap()["role"] == "tool";
        match (name_in(request).as_str(), request.texts("tool").len()) {
            ("p", 0) => spawn("c", json!({})),
            ("p", _) if !is_answered => {
                Reply::call("send_to_pod", json!({"name": "c", "text": "again"}))
            }
            _ => Reply::text("done"),
        }
    }));
    rig.belay(&["run", "--pod", "p", "go"]).exits(3).says("in a loop with p/c");
    assert!(rig.logged("p/c", "user").len() <= 10);
    assert!(results(&rig, "p").iter().any(|(_, output)| output.contains("Try something else")));
}

#[test]
fn a_parent_can_list_and_read_its_children() {
    let rig = Rig::with(Mock::from_fn(|request| {
        let has_heard = request.texts("user").concat().contains("forty-two");
        match (name_in(request).as_str(), request.texts("tool").len()) {
            ("p/c", _) => Reply::text("forty-two"),
            (_, 0) => spawn("c", json!({})),
            (_, 1) if has_heard => {
                Reply::call("list_pods", json!({})).and_call("read_pod", json!({"name": "p/c"}))
            }
            _ => Reply::text("done"),
        }
    }));
    rig.ok(&["run", "--pod", "p", "go"]);
    let told = requests_of(&rig, "p").pop().unwrap().texts("tool");
    assert_eq!(told[1], "p/c: idle, 1 steps");
    assert!(told[2].contains("was told: task of c\nsaid: forty-two"), "{}", told[2]);
}

#[test]
fn a_message_to_a_child_that_is_stopping_starts_it_again() {
    let stop = Reply::call("stop_pod", json!({"name": "c"}));
    let both = stop.and_call("send_to_pod", json!({"name": "c", "text": "second"}));
    let rig = Rig::with(Mock::from_fn(move |request| {
        match (name_in(request).as_str(), request.texts("tool").len()) {
            ("p/c", _) if request.texts("user").len() == 1 => Reply::default().and_stall(),
            ("p", 0) => spawn("c", json!({})),
            ("p", 1) => both.clone(),
            _ => Reply::text("done"),
        }
    }));
    rig.ok(&["run", "--pod", "p", "go"]);
    assert_eq!(rig.logged("p/c", "user").pop().unwrap()["text"], "second");
}

#[test]
fn a_user_cannot_start_a_child_whose_scope_a_job_of_its_parent_can_write() {
    let rig = Rig::with(Mock::from_fn(|request| {
        match (name_in(request).as_str(), request.messages().last().unwrap()["content"].as_str()) {
            ("p", Some("go")) => spawn("c", json!({"scope": "src/"})),
            ("p", Some("serve")) => Reply::bash("sleep 600 &"),
            _ => Reply::text("done"),
        }
    }));
    rig.ok(&["run", "--pod", "p", "go"]);
    rig.ok(&["send", "p", "serve", "--wait"]);
    rig.belay(&["send", "p/c", "more"]).exits(2).says("can write in the scope");
}
