//! Ordinary work, with default settings and no questions.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::stage::{Kernel, Stage, has};
use crate::support::Reply;

const DEFAULTS: &str = "--approve=auto";

/// A toolchain is often in the real home, and the stage has another.
fn with_toolchains(mut stage: Stage) -> Stage {
    let home = std::env::home_dir().unwrap();
    for (name, usual) in [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")] {
        stage.env.push((name.into(), std::env::var_os(name).unwrap_or(home.join(usual).into())));
    }
    stage.env.extend(std::env::vars_os().filter(|(name, _)| name == "RUSTUP_TOOLCHAIN"));
    stage
}

fn on_each_kernel() -> impl Iterator<Item = Stage> {
    [Kernel::Whole, Kernel::NoNamespaces].into_iter().filter_map(Stage::on).map(with_toolchains)
}

#[test]
fn git_commits_stashes_and_cleans() {
    for stage in Stage::for_each_sandbox().filter(|_| has("git")) {
        stage.sh("git init -q; echo a >a");
        let commands = [
            "git status --short && git add -A && git commit -qm one",
            "git checkout -qb topic && echo b >b && git stash -qu && git stash pop -q",
            "git clean -fdq && git gc -q",
        ];
        stage.expect(DEFAULTS, commands, "ok");
        assert_eq!(stage.sh("git log --format=%s; git ls-files; ls -A"), "one\na\n.git\na\n");
    }
}

#[test]
fn git_makes_a_repository_whose_hooks_are_then_protected() {
    for stage in Stage::for_each_user(Kernel::Whole).into_iter().filter(|_| has("git")) {
        let first = "git init -q && git config user.name Me && git commit -qm one --allow-empty";
        let [made, planted] = stage.bash(&[], [first, "echo x >.git/hooks/pre-commit"]);
        made.is("ok", "");
        planted.is("error", ".git/hooks/pre-commit can decide what later runs");
    }
}

#[test]
fn git_commits_from_a_subfolder_and_from_a_worktree_in_belays_home() {
    for stage in Stage::for_each_sandbox().filter(|_| has("git")) {
        stage.sh("git init -q; mkdir sub; git commit -qm one --allow-empty; git worktree add -q ../home/trees/t
                  git worktree add -q ../home/trees/u");
        for folder in ["--folder=sub", "--folder=../home/trees/t"] {
            stage.expect(folder, ["echo a >a && git add a && git commit -qm two"], "ok");
            stage.expect(folder, ["echo x >~/work/x", "grep -c . ~/home/journal.db"], "error");
            if stage.has_namespaces() {
                stage.expect(
                    folder,
                    ["git config core.pager x", "touch ~/work/.git/hooks/x"],
                    "error",
                );
            }
        }
        if stage.has_namespaces() {
            let redirect = [
                "echo x >.git",
                "echo x >~/work/.git/worktrees/u/HEAD",
                "echo x >~/work/.git/worktrees/t/commondir",
            ];
            stage.expect("--folder=../home/trees/t", redirect, "error");
        }
        assert_eq!(stage.sh("git log --format=%s t"), "two\none\n");
    }
}

#[test]
fn cc_builds_and_the_usual_devices_work() {
    for stage in Stage::for_each_sandbox() {
        stage.write("a.c", "int main(void) { return 0; }");
        let devices =
            "head -c1 /dev/urandom >/dev/null; echo a >/dev/stderr; cat <(echo b) /dev/stdin";
        stage.expect(DEFAULTS, ["cc a.c && ./a.out", devices, "cd; nproc && rm $(mktemp)"], "ok");
    }
}

#[test]
fn python_runs_its_tests() {
    for stage in on_each_kernel().filter(|_| has("python3")) {
        let test = "import tempfile, unittest\nclass T(unittest.TestCase):\n  def test(self):\n    tempfile.TemporaryFile().close()";
        stage.write("test_a.py", test);
        stage.bash(&[], ["python3 -m unittest"])[0].is("ok", "Ran 1 test");
        if stage.has_namespaces() {
            let shared =
                "python3 -c 'import multiprocessing, os; multiprocessing.Lock(); os.openpty()'";
            stage.expect(DEFAULTS, [shared], "ok");
        }
    }
}

#[test]
fn npm_runs_its_tests() {
    for stage in on_each_kernel().filter(|_| has("npm")) {
        stage.write("package.json", r#"{"scripts": {"test": "node --test"}}"#);
        stage.write("a.test.js", "require('node:test')('adds', () => {})");
        stage.bash(&[], ["npm test"])[0].is("ok", "pass 1");
    }
}

#[test]
fn cargo_runs_its_tests_with_a_dependency_that_was_fetched() {
    for stage in on_each_kernel().filter(|_| has("cargo") && has("git")) {
        let package =
            |name| format!("[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '2021'\n");
        stage.write("../dep/Cargo.toml", package("dep"));
        stage.write("../dep/src/lib.rs", "pub const N: u8 = 1;");
        let dep = format!("[dependencies]\ndep.git = 'file://{}'", stage.outside("dep").display());
        stage.write("Cargo.toml", package("a") + &dep);
        stage.write("src/lib.rs", "#[test] fn t() { assert_eq!(dep::N, 1) }");
        stage.sh("(cd ../dep; git init -q; git add -A; git commit -qm dep); cargo fetch -q");
        stage.bash(&[], ["cargo test --lib"])[0].is("ok", "1 passed");
    }
}

#[test]
fn a_pods_commands_share_a_loopback_that_is_theirs_alone() {
    for stage in Stage::for_each_user(Kernel::Whole).into_iter().map(Stage::with_probe) {
        let belay = |args: &[&str]| stage.start(args).wait().exits(0);
        let serve = "./probe serve 8123 && ./probe serve @own && ./probe serve $TMPDIR/s";
        stage.will_say([Reply::bash(serve)]);
        belay(&["start", "p"]);
        belay(&["send", "p", "--wait", "serve"]);
        stage.expect(DEFAULTS, ["./probe dial 8123"], "error");
        // New rights make a new view of the files, in the same network.
        stage.sh("mkdir ../more");
        belay(&["set", "p", "--add-dir", "../more"]);
        stage.will_say([Reply::bash(
            "for to in 8123 @own $TMPDIR/s; do ./probe dial $to; done >../more/got",
        )]);
        belay(&["send", "p", "--wait", "dial"]);
        assert_eq!(stage.read("../more/got"), "hello\n".repeat(3));
    }
}

#[test]
fn its_temp_folder_is_private_shared_with_file_tools_and_goes_with_it() {
    for stage in Stage::for_each_sandbox() {
        let [made, read] = stage.results(
            &[],
            [
                Reply::bash("echo kept >$TMPDIR/a; ln -s $TMPDIR/a link; printf $TMPDIR"),
                Reply::call("read", json!({"path": "link"})),
            ],
        );
        read.is("ok", "kept");
        assert!(made.output.contains("belay") && !Path::new(&made.output).exists(), "{made:?}");
    }
}

#[test]
fn it_reads_its_own_saved_output() {
    for stage in Stage::for_each_sandbox() {
        let [_, read] =
            stage.bash(&["--pod=p"], ["seq 20000", "grep -x 10000 ~/home/pods/p/output/bash-*"]);
        read.is("ok", "10000");
    }
}

#[test]
fn root_works_in_a_folder_that_another_user_owns() {
    for stage in on_each_kernel().filter(|_| rustix::process::geteuid().is_root()) {
        stage.write("a", "");
        assert!(
            Command::new("chown")
                .args(["-R", "1234:1234"])
                .arg(&stage.work)
                .status()
                .unwrap()
                .success()
        );
        stage.bash(&[], ["echo x >a && touch b && stat -c %u a"])[0].is("ok", "1234");
    }
}

#[test]
fn odd_names_and_links_on_the_way_to_the_folder_do_no_harm() {
    for stage in on_each_kernel() {
        stage.sh("mkdir -p '../a b\\c/é'; ln -s 'a b\\c' ../way; git init -q \"../way/é/$(printf 'x\\377')\"");
        stage.expect("--folder=../way/é", ["touch made"], "ok");
    }
}

#[test]
fn add_dir_widens_the_scope_and_read_only_closes_it() {
    for stage in Stage::for_each_sandbox() {
        stage.sh("git init -q; mkdir ../more; echo old >a");
        stage.expect("--add-dir=../more", ["echo x >../more/x"], "ok");
        for mode in [DEFAULTS, "--approve=all"] {
            let [read, command, commit, tool, escape] = stage.results(
                &["--read-only", mode],
                [
                    Reply::bash("git status >$TMPDIR/x && cat a"),
                    Reply::bash("echo new >a"),
                    Reply::bash("git commit --allow-empty -m x"),
                    Reply::call("write", json!({"path": "a", "content": "new"})),
                    super::stage::asking("off", "echo new >a"),
                ],
            );
            read.is("ok", "old");
            command.is("error", "The sandbox may have stopped it");
            commit.is("error", "");
            tool.is("denied", "read-only");
            escape.is("denied", "read-only");
        }
        assert_eq!(stage.read("a"), "old\n");
    }
}
