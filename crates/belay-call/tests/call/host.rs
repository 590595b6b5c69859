//! What takes a whole process to show. Each test runs this binary again, to play one scene.

use std::io::{BufRead, BufReader};
use std::process::{self, Command, Stdio};
use std::{env, fs};

use belay_call::{Group, Keepers, Strategy, Task};

use crate::keeper::{FAMILY, shell, survivors};
use crate::support::{SHORT, error, eventually, first_line, real_time, state_and_parent, value};
use crate::worker::call;

const SCENE: &str = "BELAY_CALL_TEST_SCENE";

pub fn trials() -> Vec<libtest_mimic::Trial> {
    trials! {
        real_time: [
            a_forgotten_enter_is_a_clear_error_and_starts_nothing,
            only_panics_outside_calls_reach_stderr,
            nothing_survives_kill_9_of_the_host,
            no_zombie_or_descriptor_is_left_behind,
        ],
    }
}

pub fn play_scene_without_enter() {
    if env::var(SCENE).as_deref() == Ok("forgetful") {
        real_time().block_on(forgetful());
        process::exit(0);
    }
}

pub fn play_scene() {
    match env::var(SCENE).as_deref() {
        Ok("panicky") => real_time().block_on(panicky()),
        Ok("doomed") => real_time().block_on(doomed()),
        Ok("thorough") => real_time().block_on(thorough()),
        _ => return,
    }
    process::exit(0);
}

fn scene(name: &str) -> Command {
    let mut host = Command::new(env::current_exe().unwrap());
    host.env(SCENE, name).env("RUST_BACKTRACE", "0");
    host
}

/// What the scene printed to stderr.
fn play(name: &str) -> String {
    let output = scene(name).output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{stderr}");
    stderr
}

/// This process's children, zombies too.
fn children() -> usize {
    let pids = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name());
    let parents = pids.filter_map(|pid| state_and_parent(pid.to_str()?));
    parents.filter(|(_, parent)| *parent == process::id().to_string()).count()
}

async fn a_forgotten_enter_is_a_clear_error_and_starts_nothing() {
    assert_eq!(play("forgetful"), "");
}

async fn forgetful() {
    let errors = [
        error(&shell(&Keepers::default(), "true").join().await),
        error(&call::<String>("echo", "").join().await),
        Keepers::default().warm_up().unwrap_err().to_string(),
    ];
    assert!(errors.iter().all(|error| error.contains("`enter`")), "{errors:?}");
    assert_eq!(children(), 0);
}

async fn only_panics_outside_calls_reach_stderr() {
    let stderr = play("panicky");
    assert_eq!(stderr.matches("panicked").count(), 1, "{stderr}");
    assert!(stderr.contains("outside"), "{stderr}");
}

async fn panicky() {
    for strategy in [Strategy::Inline, Strategy::Task, Strategy::Thread] {
        let task = Task::<()>::cooperative(async |_| panic!("in a tool")).strategy(strategy);
        task.handle().interrupt();
        let task = task.on_interrupt(async || panic!("in a hook")).grace(crate::support::LONG);
        assert!(error(&task.join().await).contains("in a hook"));
    }
    let worker = call::<()>("panic", ()).on_output(|text| eprint!("{text}"));
    assert!(error(&worker.join().await).contains("in a worker"));
    std::panic::catch_unwind(|| panic!("outside")).unwrap_err();
}

async fn nothing_survives_kill_9_of_the_host() {
    let mut host = scene("doomed").stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(host.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let (kept, keepers) = line.split_once(';').unwrap();
    assert_eq!(survivors(kept).len(), 11);
    host.kill().unwrap();
    host.wait().unwrap();
    eventually(|| survivors(kept).is_empty()).await;
    // The keepers are orphans now, and not every init reaps.
    let has_exited = |pid| state_and_parent(pid).is_none_or(|(state, _)| state == "Z");
    eventually(|| keepers.split(' ').all(has_exited)).await;
}

async fn doomed() {
    let keepers = Keepers::default();
    let (_polite, polite) = first_line(shell(&keepers, FAMILY)).await;
    let stubborn = shell(&keepers, &format!("trap '' TERM; {FAMILY}")).grace(SHORT);
    let (_stubborn, stubborn) = first_line(stubborn).await;
    let (_worker, worker) = first_line(call::<()>("hang", ())).await;
    let idle = value(shell(&keepers, "echo $PPID").join().await).1;
    let keeper_of = |pids: &String| state_and_parent(pids.split(' ').next().unwrap()).unwrap().1;
    let busy = [&polite, &stubborn, &worker].map(keeper_of).join(" ");
    print!("{polite} {stubborn} {worker};{busy} {idle}");
    tokio::time::sleep(crate::support::PATIENCE).await;
}

async fn no_zombie_or_descriptor_is_left_behind() {
    assert_eq!(play("thorough"), "");
}

async fn thorough() {
    let descriptors = || fs::read_dir("/proc/self/fd").unwrap().count();
    let before = descriptors();
    let keepers = Keepers::with_helper(env::current_exe().unwrap());
    let mut group = Group::new(8);
    for _ in 0..16 {
        group.push(shell(&keepers, "true"));
        group.push(shell(&keepers, "sleep 300 >/dev/null 2>&1 &").grace(SHORT));
        group.push(shell(&keepers, "sleep 300").grace(SHORT).timeout(SHORT));
    }
    assert_eq!(group.join().await.len(), 48);
    for worker in ["id", "exit", "hang", "litter"] {
        let task = Task::<serde_json::Value>::process(&keepers, worker, ());
        task.grace(SHORT).timeout(SHORT).join().await;
    }
    assert_eq!(rustix::process::child_subreaper().unwrap(), None);
    drop(keepers);
    eventually(|| (children(), descriptors()) == (0, before)).await;
}
