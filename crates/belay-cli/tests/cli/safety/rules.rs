//! Allow and deny rules for commands.

use super::stage::{Kernel, Stage, asking};
use crate::support::Reply;

fn with_rules(stage: Stage, rules: &str) -> Stage {
    stage.write(stage.home.join("config.toml"), rules);
    stage
}

#[test]
fn an_allowed_command_carries_no_other_along() {
    let stage = with_rules(Stage::plain(), "allow = ['echo hi', 'cat']");
    let allowed = [
        "echo hi there",
        "echo hi | cat && cat /dev/null; echo hi 2>&1",
        "'echo' \"hi\" 'a; touch x' \\; # $(touch x)",
        "echo hi >/dev/null",
    ];
    stage.expect("--approve=ask", allowed, "ok");
    let others = [
        "echo high",
        "echo hi; touch x",
        "echo hi && touch x",
        "echo hi & touch x",
        "echo hi | touch x",
        "echo hi\ntouch x",
        "echo hi a#; touch x",
        "echo hi \\\\; touch x",
        "echo hi # \\\ntouch x",
        "echo hi $(touch x)",
        "echo hi \"`touch x`\"",
        "echo hi ${a:=b}",
        "echo hi $'\\'' ; touch x #'",
        "echo hi >x",
        "echo hi >/dev/null/../../x",
        "cat <(touch x)",
        "cat <<E\n$(touch x)\nE",
        "PATH=. echo hi",
        "./echo hi",
        "cat () { touch x; }; cat",
        "echo hi 'unclosed",
    ];
    stage.expect("--approve=ask", others, "denied");
    assert!(!stage.work.join("x").exists());
}

#[test]
fn an_allow_rule_is_no_leave_to_go_beyond_the_sandbox() {
    let Some(stage) = Stage::on(Kernel::Whole) else { return };
    let stage = with_rules(stage, "allow = ['touch']");
    let [plain, asked] =
        stage.results(&[], [Reply::bash("touch ../x"), asking("off", "touch ../x")]);
    plain.is("error", "sandbox");
    asked.is("denied", "nobody");
}

#[test]
fn allow_outside_is_that_leave_and_only_the_user_can_give_it() {
    let Some(stage) = Stage::on(Kernel::Whole) else { return };
    let stage = with_rules(stage, "allow-outside = ['touch']");
    stage.write(".belay/config.toml", "allow-outside = ['mkdir']");
    let calls =
        ["touch ../x", "touch ../y; mkdir ../z", "mkdir ../z"].map(|line| asking("off", line));
    assert_eq!(stage.results(&[], calls).map(|told| told.outcome), ["ok", "denied", "denied"]);
    stage.expect("--approve=auto", ["touch ../y"], "error");
}

#[test]
fn a_denied_command_is_found_however_it_is_wrapped_in_every_mode() {
    let stage = with_rules(Stage::plain(), "deny = ['touch x']");
    stage.write(".belay/config.toml", "deny = ['mkdir']");
    let denied = [
        "touch x",
        "/usr/bin/touch -a x",
        "true && 'tou'ch \"x\"",
        "echo $(touch x)",
        "echo \"`touch x`\"",
        "(touch x) &",
        "A=1 env B=2 timeout 5 touch x",
        "bash -c 'true; touch x'",
        "if true; then touch x; fi",
        "for a in 1; do touch x; done",
        ">log touch x",
        "mkdir d",
    ];
    for mode in ["--approve=auto", "--approve=all"] {
        for told in stage.bash(&[mode], denied) {
            told.is("denied", "deny rule");
        }
    }
    stage.expect("--approve=all", ["touch y", "echo touch x"], "ok");
}

#[test]
fn a_rule_that_is_no_command_is_refused() {
    for rule in ["", "a; b", "rm *.o", "a $(b)"] {
        let stage = with_rules(Stage::plain(), &format!("deny = ['{rule}']"));
        stage.run(&[], []).exits(2).says("first words of one command");
    }
}
