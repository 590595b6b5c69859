//! Methods and events, through a cluster.

use belay::model::scripted::{Script, Step};
use belay::{ErrorKind, EventKind, Method, Outcome, State};

use crate::support::*;

const CANCEL: Method = Method::Cancel { turn: None, call: None };

#[tokio::test]
async fn idle_pods_hold_no_worker_and_wake_with_their_history() {
    let script = Script::from_fn(|asked| Step::text(asked.messages().len().to_string()));
    let rig = Rig::new(script).await;
    // The worker has room for one of them at a time.
    let (mut a, mut b) = (rig.start("a").await, rig.start("b").await);
    assert_eq!(ask(&mut a, "one").await, "1");
    assert_eq!(ask(&mut b, &"x".repeat(5 << 20)).await, "1");
    assert_eq!(ask(&mut a, "two").await, "3");
    assert_eq!(rig.cluster.up().await.unwrap(), ["a".into(), "b".into()].into());
}

#[tokio::test]
async fn a_stopped_pod_takes_no_method_until_it_is_started() {
    let rig = Rig::new(Script::new([call("hang", "a"), Step::text("ok")])).await;
    assert!(rig.cluster.client("p").await.unwrap().is_none());
    let (mut pod, mut other) = (rig.start("p").await, rig.client("p").await);
    let mut events = rig.client("p").await.subscribe(None).await.unwrap();
    tell(&mut pod, run("go")).await;
    rig.has_begun("a").await;
    tell(&mut pod, Method::Shutdown {}).await;
    assert!(rig.cluster.client("p").await.unwrap().is_none());
    soon(pod.closed()).await;
    assert_eq!(other.request(&run("late")).await.unwrap_err().kind(), ErrorKind::Stopped);
    text_until(&mut events, |kind, _| matches!(kind, EventKind::TurnEnd { .. })).await;
    assert!(soon(events.next()).await.is_none());

    let mut pod = rig.start("p").await;
    assert_eq!(pod.status().await.unwrap().summary.status, State::Paused);
    tell(&mut pod, Method::Resume {}).await;
    assert_eq!(soon(pod.quiet()).await.unwrap().last_turn.unwrap().answer, "ok");
    assert_eq!(rig.heard("p").await, ["go"]);
}

#[tokio::test]
async fn a_pod_that_its_worker_refuses_is_not_left_behind() {
    let rig = Rig::new(Script::new([])).await;
    let refused = soon(rig.cluster.start("p", "refuse".into())).await.unwrap_err();
    assert_eq!((refused.kind(), &*refused.to_string()), (ErrorKind::Invalid, "the worker refuses"));
    assert_has(rig.cluster.start("q/child", "".into()).await.unwrap_err(), "no pod named");
    assert!(rig.cluster.up().await.unwrap().is_empty());
    assert_eq!(rig.cluster.journal().list().await.unwrap(), []);
    rig.start("p").await;
}

#[tokio::test]
async fn text_streams_to_a_watcher_and_is_not_repeated_when_it_is_recorded() {
    let long = "é\u{1}\"".repeat(3000);
    let steps =
        [Step::text("same").and_text("same").and_text(&long).and_stall(), Step::text("next")];
    let rig = Rig::new(Script::new(steps)).await;
    let mut pod = rig.start("p").await;
    let mut events = rig.client("p").await.subscribe(None).await.unwrap();
    tell(&mut pod, run("go")).await;
    let whole = format!("samesame{long}");
    assert!(text_until(&mut events, |_, text| text.len() >= whole.len()).await == whole);

    let mut late = rig.client("p").await.subscribe(Some(0)).await.unwrap();
    tell(&mut pod, CANCEL).await;
    let ends = |kind: &EventKind, _: &str| matches!(kind, EventKind::TurnEnd { .. });
    assert_eq!(text_until(&mut events, ends).await, "");
    assert!(text_until(&mut late, ends).await == whole);

    // This puts the first pod to sleep.
    rig.start("other").await;
    tell(&mut pod, run("again")).await;
    assert_eq!(text_until(&mut events, ends).await, "next");
}

#[tokio::test]
async fn without_temporal_a_running_pod_can_be_cancelled_and_a_sleeping_one_says_why_not() {
    let mut rig = Rig::new(Script::new([call("hang", "a"), Step::text("ok")])).await;
    let (mut asleep, mut busy) = (rig.start("asleep").await, rig.start("busy").await);
    tell(&mut busy, run("go")).await;
    rig.has_begun("a").await;
    rig.servers.temporal.crash();
    tell(&mut busy, CANCEL).await;
    assert_eq!(rig.outcomes("busy").await, [Outcome::Interrupted]);
    let refused = soon(asleep.request(&run("refused"))).await.unwrap_err();
    assert_has(refused, &format!("cannot use Temporal at {}", rig.servers.temporal.address()));

    rig.servers.temporal.start();
    // The client's connection may still be waiting to try again.
    let mut asleep = rig.servers.cluster().await.client("asleep").await.unwrap().unwrap();
    assert_eq!(ask(&mut asleep, "taken").await, "ok");
    assert_eq!(rig.heard("asleep").await, ["taken"]);
}

#[tokio::test]
async fn a_child_is_reached_by_its_name_and_stays_stopped_once_it_is() {
    let script = Script::from_fn(|asked| match format!("{:?}", asked.messages()) {
        all if asked.messages().len() == 1 && all.contains("split") => call("delegate", "kid"),
        _ => Step::text("ok"),
    });
    let rig = Rig::new(script).await;
    let mut root = rig.start("p").await;
    tell(&mut root, run("split")).await;
    soon(root.quiet()).await.unwrap();
    rig.start("other").await;

    let mut kid = rig.client("p/kid").await;
    assert_eq!(ask(&mut kid, "more").await, "ok");
    tell(&mut kid, Method::Shutdown {}).await;
    assert!(rig.cluster.client("p/kid").await.unwrap().is_none());
    assert_eq!(rig.cluster.up().await.unwrap(), ["p".into(), "other".into()].into());
    assert_eq!(ask(&mut rig.start("p/kid").await, "again").await, "ok");
    assert_eq!(rig.heard("p/kid").await, ["a task", "more", "again"]);
}
