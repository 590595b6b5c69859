//! Notes, as pods and people share them.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::support::{Mock, Reply, Rig, Running};

fn write(name: &str, text: &str) -> Reply {
    Reply::call("memory", json!({"action": "write", "name": name, "text": text}))
}

fn notes_of(rig: &Rig, folder: &str) -> PathBuf {
    let mut command = rig.command(&["memory"]);
    Running::start(command.current_dir(rig.work.join(folder))).wait().exits(0).stdout.trim().into()
}

fn git(folder: &Path, line: &str) {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=t", "-c", "user.email=t@localhost"]).args(line.split(' '));
    assert!(git.current_dir(folder).output().unwrap().status.success(), "git {line}");
}

#[test]
fn a_note_enters_the_prompts_of_new_pods_only() {
    let rig = Rig::new([write("build", "Use make")]);
    let system = |pod| {
        rig.ok(&["run", "--pod", pod, "go"]);
        rig.model.requests().pop().unwrap().texts("system").concat()
    };
    let (first, second) = (system("first"), system("second"));
    assert_eq!(second, format!("{first}\n\nNotes in your memory:\n- build: Use make"));
    let notes = notes_of(&rig, ".");
    assert_eq!(rig.read(notes.join("build.md")), "Use make");
    rig.write(notes.join("style.md"), "# Tabs\r\n");
    assert_eq!((system("first"), system("second")), (first, second));
    assert!(system("third").contains("- style: Tabs"));
}

#[test]
fn a_repository_and_its_worktrees_are_one_project() {
    let rig = Rig::new([]);
    let notes = notes_of(&rig, ".");
    assert!(notes.starts_with(rig.home.join("memory")) && notes.is_dir());
    for line in ["init", "commit --allow-empty -m first", "worktree add ../tree"] {
        git(&rig.work, line);
    }
    rig.write("../tree/src/file", "");
    assert_eq!([".", "../tree/src"].map(|folder| notes_of(&rig, folder)), [&*notes; 2]);
    // The same name, and a `.git` that merely claims to be a worktree.
    rig.write("../other/work/.git", rig.read("../tree/.git"));
    assert_ne!(notes_of(&rig, "../other/work"), notes);
}

#[test]
fn a_read_only_pod_writes_no_notes() {
    let rig = Rig::new([write("a", "x"), Reply::text("ok"), write("a", "x")]);
    for (flag, outcome) in [("--read-only", "denied"), ("--read-only=false", "ok")] {
        let ran = rig.belay(&["run", "--pod", "p", "--json", flag, "go"]).exits(0);
        assert_eq!(ran.events("tool_result")[0]["outcome"], outcome);
        assert_eq!(notes_of(&rig, ".").join("a.md").exists(), outcome == "ok");
    }
}

#[test]
fn writers_in_several_processes_lose_nothing() {
    let rig = Rig::with(Mock::from_fn(|request| {
        let (pod, step) = (&request.texts("user")[0], request.texts("tool").len());
        let text = format!("{pod}{step}\nEND");
        let edit = json!({"action": "edit", "name": "list", "old": "END", "text": text});
        if step < 10 { Reply::call("memory", edit) } else { Reply::text("done") }
    }));
    let list = notes_of(&rig, ".").join("list.md");
    rig.write(&list, "END");
    for run in ["a", "b", "c", "d"].map(|pod| rig.spawn(&["run", pod])) {
        run.wait().exits(0);
    }
    assert_eq!(rig.read(list).lines().count(), 41);
}
