//! Pods whose worker dies or leaves.

use belay::model::scripted::{Script, Step};
use belay::{ErrorKind, Method, Outcome, State};
use serde_json::json;

use crate::support::*;

async fn a_turn_goes_on_elsewhere(gently: bool, outcome: Outcome) {
    let steps = [call("work", "a"), call("hang", "b"), call("work", "c"), Step::text("ok")];
    let mut rig = Rig::new(Script::new(steps)).await;
    let mut pod = rig.start("p").await;
    let answer = tokio::spawn(async move { ask(&mut pod, "go").await });
    rig.has_begun("b").await;
    rig.end_worker(gently);
    rig.add_worker();
    assert_eq!(answer.await.unwrap(), "ok");
    assert_eq!(rig.outcomes("p").await, [Outcome::Ok, outcome, Outcome::Ok]);
    assert_eq!(*rig.began.borrow(), ["a", "b", "c"]);
    assert_eq!(rig.heard("p").await, ["go"]);
}

#[tokio::test]
async fn after_a_crash_the_turn_goes_on_and_its_call_is_unknown() {
    a_turn_goes_on_elsewhere(false, Outcome::Unknown).await;
}

#[tokio::test]
async fn after_a_shutdown_the_turn_goes_on_and_its_call_was_interrupted() {
    a_turn_goes_on_elsewhere(true, Outcome::Interrupted).await;
}

#[tokio::test]
async fn a_child_goes_on_too_and_its_parent_hears_only_its_answer() {
    for gently in [false, true] {
        let script = Script::from_fn(|asked| match asked.messages() {
            [first] if format!("{first:?}").contains("split") => call("delegate", "kid"),
            [_] => call("hang", "a"),
            _ => Step::text("ok"),
        });
        let mut rig = Rig::new(script).await;
        let mut root = rig.start("p").await;
        ask(&mut root, "split").await;
        rig.has_begun("a").await;
        rig.end_worker(gently);
        rig.add_worker();
        soon(root.quiet()).await.unwrap();
        let heard = ["split", "The pod p/kid finished its turn, and answered:\nok"];
        assert_eq!(rig.heard("p").await, heard);
        assert_eq!(*rig.began.borrow(), ["a"]);
    }
}

#[tokio::test]
async fn a_pause_that_comes_while_there_is_no_worker_is_not_lost() {
    let mut rig = Rig::new(Script::new([call("hang", "a"), Step::stall()])).await;
    let mut pod = rig.start("p").await;
    tell(&mut pod, run("go")).await;
    rig.has_begun("a").await;
    rig.end_worker(false);
    let pause = Method::Pause { gentle: false };
    let (paused, ()) = tokio::join!(soon(pod.request(&pause)), async { rig.add_worker() });
    assert_eq!(paused.unwrap().status, State::Paused);

    rig.end_worker(false);
    rig.add_worker();
    assert_eq!(soon(pod.status()).await.unwrap().summary.status, State::Paused);
}

#[tokio::test]
async fn orders_whose_replies_were_lost_are_not_obeyed_twice() {
    let steps = [call("hang", "a"), call("hang", "b"), Step::text("ok")];
    let mut rig = Rig::new(Script::new(steps)).await;
    let mut pod = rig.start("p").await;
    let cancel = Method::Cancel { turn: None, call: None };
    tell(&mut pod, run("one")).await;
    rig.has_begun("a").await;
    tell(&mut pod, cancel.clone()).await;
    tell(&mut pod, run("two")).await;
    rig.has_begun("b").await;
    rig.end_worker(false);
    for (method, id) in [run("one"), cancel, run("two")].iter().zip(2..) {
        let body = json!({ "method": method });
        let sql =
            format!("UPDATE belay.orders SET answered = NULL, body = '{body}' WHERE id = {id}");
        execute(&rig.servers.postgres, &sql).await;
    }
    rig.add_worker();
    assert_eq!(soon(pod.quiet()).await.unwrap().last_turn.unwrap().answer, "ok");
    assert_eq!(rig.heard("p").await, ["one", "two"]);
}

#[tokio::test]
async fn a_restart_of_postgres_does_not_disturb_a_running_call() {
    let mut rig = Rig::new(Script::new([call("hang", "a")])).await;
    let mut pod = rig.start("p").await;
    tell(&mut pod, run("go")).await;
    rig.has_begun("a").await;
    rig.servers.postgres.crash();
    rig.servers.postgres.start();
    assert_eq!(pod.request(&Method::Resume {}).await.unwrap_err().kind(), ErrorKind::WrongState);
    tell(&mut pod, Method::Cancel { turn: None, call: None }).await;
    assert_eq!(rig.outcomes("p").await, [Outcome::Interrupted]);
}

#[tokio::test]
async fn a_journal_that_refuses_writes_starts_no_call_and_the_turn_goes_on_once_it_works() {
    let script = Script::from_fn(|asked| match asked.messages() {
        [_] => call("work", "a"),
        _ => Step::text("ok"),
    });
    let rig = Rig::new(script).await;
    let mut pod = rig.start("p").await;
    let refuse =
        "ALTER TABLE belay.entries ADD CONSTRAINT no_room CHECK (body NOT LIKE '{\"intent%')";
    execute(&rig.servers.postgres, refuse).await;
    tell(&mut pod, run("go")).await;
    soon(rig.script.requested(2)).await;
    assert!(rig.began.borrow().is_empty());
    execute(&rig.servers.postgres, "ALTER TABLE belay.entries DROP CONSTRAINT no_room").await;
    assert_eq!(soon(pod.quiet()).await.unwrap().last_turn.unwrap().answer, "ok");
    assert_eq!(*rig.began.borrow(), ["a"]);
}
