//! What holds where the kernel offers less, or no mount can protect a path.

use super::stage::{Kernel, Stage, Told};
use crate::support::Reply;

/// Runs `command` and then another, which the pause must keep from running.
#[track_caller]
fn pauses(stage: &Stage, command: &str, path: &str) -> Told {
    let ran =
        stage.run(&[], [Reply::bash(command), Reply::bash("touch went-on")]).exits(4).says(path);
    assert!(!stage.work.join("went-on").exists());
    Told::from(&ran.events("tool_result")[0])
}

#[test]
fn with_no_namespaces_a_changed_protected_path_pauses_the_pod() {
    let changes = [
        ("echo x >.git/hooks/pre-commit", ".git/hooks"),
        ("git config core.fsmonitor x", ".git/config"),
        ("printf '[user]\\nname=\\\\\\n[user]\\n' >>.git/config", ".git/config"),
        ("mkdir .belay; echo '#' >.belay/config.toml", ".belay"),
        ("mv .git old; cp -a old .git; echo x >.git/hooks/pre-commit", ".git/hooks"),
    ];
    for (command, path) in changes {
        for stage in Stage::for_each_user(Kernel::NoNamespaces) {
            stage.sh("git init -q");
            pauses(&stage, command, path).is("ok", "changed while a command ran");
        }
    }
}

#[test]
fn with_no_namespaces_it_says_so_once_and_resume_goes_on() {
    let Some(stage) = Stage::on(Kernel::NoNamespaces) else { return };
    stage.sh("git init -q");
    let ran = stage.run(&[], ["true", "git config user.name Me"].map(Reply::bash)).exits(0);
    let alerts = ran.events("alert");
    assert!(
        alerts.len() == 1 && alerts[0]["text"].as_str().unwrap().contains("weaker"),
        "{alerts:?}"
    );

    let mut log = stage.follow(&[], ["touch .git/hooks/x", "touch went-on"].map(Reply::bash));
    assert_eq!(log.until("turn_end")["reason"], "paused");
    stage.ok(&["resume", "p"]);
    log.told().is("ok", "");
}

#[test]
fn what_would_redirect_git_is_put_out_of_its_way() {
    for stage in Stage::for_each_sandbox() {
        stage.sh("git init -q");
        pauses(&stage, "echo ../planted >.git/commondir", "commondir").is("ok", "renamed");
        // A command that does not end is stopped.
        pauses(&stage, "echo ../planted >.git/commondir; sleep 600", "commondir")
            .is("interrupted", "renamed");
        assert_eq!(stage.sh("git rev-parse --git-common-dir"), ".git\n");
    }
}

#[test]
fn a_new_repository_may_hold_nothing_that_runs() {
    let plants = [
        ("git init -q; echo x >.git/hooks/pre-commit", ".git/hooks"),
        ("git init -q; git config core.fsmonitor x", ".git/config"),
        ("echo 'gitdir: planted' >.git", ".git"),
    ];
    for (command, path) in plants {
        let Some(stage) = Stage::on(Kernel::Whole) else { return };
        pauses(&stage, command, path);
        assert!(!stage.work.join(path).exists());
    }
}

#[test]
fn a_config_that_the_user_replaces_is_protected_again_and_watched_meanwhile() {
    let Some(stage) = Stage::on(Kernel::Whole) else { return };
    stage.sh("git init -q; mkfifo gate");
    let wait = "echo >gate; read <gate; git config core.pager x";
    let mut log = stage.follow(&[], ["true", wait, "git config core.editor x"].map(Reply::bash));
    stage.sh("cat gate; git config user.name Me; echo >gate");
    assert_eq!(log.until("turn_end")["reason"], "paused");
    stage.ok(&["resume", "p"]);
    log.told().is("error", "sandbox");
}

#[test]
fn a_placeholder_stays_until_the_last_pod_stops_and_keeps_what_a_user_put_there() {
    let Some(stage) = Stage::on(Kernel::Whole) else { return };
    stage.follow(&[], [Reply::bash("true")]).until("turn_end");
    stage.expect("--approve=auto", ["true"], "ok");
    assert!(stage.work.join(".belay").is_dir());
    stage.write(".belay/config.toml", "# mine");
    stage.will_say([Reply::bash("cat .belay/config.toml >seen")]);
    stage.ok(&["send", "p", "--wait", "go"]);
    stage.ok(&["stop", "p"]);
    assert_eq!([stage.read("seen"), stage.read(".belay/config.toml")], ["# mine"; 2]);
}

#[test]
fn with_no_sandbox_every_command_asks() {
    let stage = Stage::on(Kernel::NoLandlock).unwrap();
    stage.bash(&["--read-only"], ["touch a"])[0].is("denied", "read-only");
    let mut log = stage.follow(&[], [Reply::bash("touch a")]);
    let id = log.asks("Run this with no sandbox? There is none here: Landlock");
    assert!(!stage.work.join("a").exists());
    stage.ok(&["approve", "p", &id]);
    log.told().is("ok", "");
}
