//! `belay doctor`.

use super::stage::{Kernel, Stage};
use crate::support::Reply;

#[track_caller]
fn doctor(stage: &Stage, flags: &[&str], status: i32, findings: &[&str]) -> String {
    let said = stage.start(&[&["doctor"], flags].concat()).wait().exits(status).stdout;
    for finding in findings {
        assert!(said.contains(finding), "no {finding:?} in:\n{said}");
    }
    said
}

#[test]
fn it_says_what_each_kernel_enforces() {
    for stage in Stage::for_each_user(Kernel::Whole) {
        let said = doctor(
            &stage,
            &[],
            0,
            &["openai-chat/mock", "was answered", "journal.db", "seccomp and namespaces"],
        );
        assert!(!said.contains("NOT"), "{said}");
        doctor(&stage, &["--allow-net"], 0, &["NOT ENFORCED  reach the network"]);
        doctor(&stage, &["--approve=all"], 0, &["off, because"]);
    }
    if let Some(stage) = Stage::on(Kernel::NoNamespaces) {
        doctor(&stage, &[], 0, &["with no namespaces", "NOT ENFORCED  write git's hooks"]);
    }
    doctor(&Stage::on(Kernel::NoLandlock).unwrap(), &[], 0, &["none, so every command asks"]);
}

#[test]
fn it_names_a_key_and_never_shows_it() {
    let mut stage = Stage::plain();
    stage.env.push(("OPENAI_API_KEY".into(), "sk-secret-value".into()));
    doctor(&stage, &["--offline"], 0, &["has OPENAI_API_KEY"]);
    assert!(stage.model.requests().is_empty());
    stage.will_say([Reply::refusal(401, "the key sk-secret-value is wrong")]);
    assert!(!doctor(&stage, &[], 1, &["FAIL key", "is wrong"]).contains("sk-secret-value"));
}

#[test]
fn it_goes_on_after_a_failure() {
    let stage = Stage::plain();
    stage.write(stage.home.join("journal.db"), "no database, but long enough to be read as one");
    doctor(&stage, &["--model=nobody/m"], 2, &["FAIL model", "FAIL storage", "ok   sandbox"]);
}

#[test]
fn it_fails_a_limit_that_a_pod_would_refuse() {
    doctor(&Stage::plain(), &["--max-cost=10"], 2, &["FAIL model", "price of openai-chat/mock"]);
}
