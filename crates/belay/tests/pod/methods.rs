//! Every method in every state.

use belay::model::scripted::Step;
use belay::{
    ErrorKind, EventKind, Input, Method, PodEvent, Reason, Reply, State, StoredPod, Trigger,
};
use serde_json::json;

use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum From {
    Idle,
    Running,
    /// In mid-turn.
    Paused,
    /// With no turn to continue.
    PausedIdle,
    /// Stopping, with a call that uses all its grace.
    Pausing,
    Cancelling,
    Interrupting,
    ShuttingDown,
}

fn method(name: &str) -> Method {
    match name {
        "queue" => Method::Run("new".into()),
        "steer" => Method::Run(Input::steer("new")),
        "interrupt" => Method::Run(Input::interrupt("new")),
        "notify" => Method::Notify { text: "new".into(), key: None },
        "event" => Method::PodEvent { child: "p/c".into(), event: PodEvent::ShutDown, key: None },
        "gentle" => Method::Pause { gentle: true },
        "configure" => Method::Configure([("max_steps".into(), json!(99))].into_iter().collect()),
        name => serde_json::from_value(json!({"method": name, "params": {}})).unwrap(),
    }
}

async fn pod_in(from: From) -> Rig {
    let (first, stop) = match from {
        From::Idle => (None, None),
        From::PausedIdle => (None, Some("pause")),
        From::Running => (Some(Step::default().then("work", "a", 5000)), None),
        From::Paused => (Some(call("hang", "a")), Some("pause")),
        From::Pausing => (Some(call("cling", "a")), Some("pause")),
        From::Cancelling => (Some(call("cling", "a")), Some("cancel")),
        From::Interrupting => (Some(call("cling", "a")), Some("interrupt")),
        From::ShuttingDown => (Some(call("cling", "a")), Some("shutdown")),
    };
    let runs = first.is_some();
    let rig = Rig::new(first.into_iter().chain([ok(), ok(), ok()])).await;
    if runs {
        rig.run("first").await.unwrap();
        rig.log.has("a").await;
    }
    if let Some(stop) = stop {
        drop(rig.submit(method(stop)).await);
    }
    settle().await;
    rig
}

/// The turns that start and end from then on, the state that the pod comes to, and its inbox.
async fn observe(from: From, name: &str) -> String {
    let rig = pod_in(from).await;
    let before = rig.recorded().await.len();
    let mut seen = match soon(rig.request(method(name))).await {
        Ok(_) => Vec::new(),
        Err(error) if error.kind() == ErrorKind::WrongState => vec!["refused".to_owned()],
        Err(error) => panic!("{from:?} {name}: {error}"),
    };
    a_day().await;
    seen.extend(rig.recorded().await[before..].iter().filter_map(|event| match event {
        EventKind::TurnStart { trigger, .. } => Some(format!("+{trigger}")),
        EventKind::TurnEnd { reason, .. } => Some(reason.to_string()),
        _ => None,
    }));
    let stored = StoredPod::open(rig.disk.clone(), NAME).await.unwrap().head().summary().unwrap();
    let exits = if rig.state() == State::Stopped { "exits " } else { "" };
    seen.push(format!("> {exits}{}", stored.status));
    seen.extend((stored.inbox_items > 0).then(|| format!("holding {}", stored.inbox_items)));
    seen.join(" ")
}

#[rustfmt::skip]
const TABLE: &[(From, &str, &str)] = &[
    (From::Idle, "queue steer interrupt", "+run finished > idle"),
    (From::Idle, "notify event", "+notification finished > idle"),
    (From::Idle, "resume", "refused > idle"),
    (From::Idle, "pause gentle", "> paused"),
    (From::Idle, "cancel configure", "> idle"),
    (From::Idle, "shutdown", "> exits idle"),

    (From::Running, "queue", "finished +run finished > idle"),
    (From::Running, "steer notify event configure", "finished > idle"),
    (From::Running, "interrupt", "cancelled +interrupt_and_run finished > idle"),
    (From::Running, "resume", "refused finished > idle"),
    (From::Running, "pause gentle", "paused > paused"),
    (From::Running, "cancel", "cancelled > idle"),
    (From::Running, "shutdown", "paused > exits paused"),

    (From::Paused, "queue steer interrupt", "+interrupt_and_run finished > idle"),
    (From::Paused, "notify event", "> paused holding 1"),
    (From::Paused, "resume", "+resume finished > idle"),
    (From::Paused, "pause gentle configure", "> paused"),
    (From::Paused, "cancel", "> idle"),
    (From::Paused, "shutdown", "> exits paused"),

    (From::PausedIdle, "queue steer interrupt", "+interrupt_and_run finished > idle"),
    (From::PausedIdle, "notify event", "> paused holding 1"),
    (From::PausedIdle, "resume cancel", "> idle"),
    (From::PausedIdle, "pause gentle configure", "> paused"),
    (From::PausedIdle, "shutdown", "> exits paused"),

    (From::Pausing, "queue steer interrupt notify event", "paused > paused holding 1"),
    (From::Pausing, "resume", "refused paused > paused"),
    (From::Pausing, "pause gentle configure", "paused > paused"),
    (From::Pausing, "cancel", "cancelled > idle"),
    (From::Pausing, "shutdown", "paused > exits paused"),

    (From::Cancelling, "queue steer", "cancelled +run finished > idle"),
    (From::Cancelling, "interrupt", "cancelled +interrupt_and_run finished > idle"),
    (From::Cancelling, "notify event", "cancelled +notification finished > idle"),
    (From::Cancelling, "resume", "refused cancelled > idle"),
    (From::Cancelling, "pause gentle cancel configure", "cancelled > idle"),
    (From::Cancelling, "shutdown", "cancelled > exits paused"),

    (From::Interrupting, "queue", "cancelled +interrupt_and_run finished +run finished > idle"),
    (From::Interrupting, "steer interrupt notify event configure", "cancelled +interrupt_and_run finished > idle"),
    (From::Interrupting, "resume", "refused cancelled +interrupt_and_run finished > idle"),
    (From::Interrupting, "pause gentle", "paused > paused holding 1"),
    (From::Interrupting, "cancel", "cancelled > idle holding 1"),
    (From::Interrupting, "shutdown", "paused > exits paused holding 1"),

    (From::ShuttingDown, "queue steer interrupt notify event", "paused > exits paused holding 1"),
    (From::ShuttingDown, "resume", "refused paused > exits paused"),
    (From::ShuttingDown, "pause gentle shutdown configure", "paused > exits paused"),
    (From::ShuttingDown, "cancel", "cancelled > exits paused"),
];

#[tokio::test(start_paused = true)]
async fn every_state_takes_every_method() {
    let mut cells = std::collections::HashSet::new();
    for &(from, methods, expected) in TABLE {
        for name in methods.split(' ') {
            assert_eq!(observe(from, name).await, expected, "{from:?} {name}");
            cells.insert((from as u8, name));
        }
    }
    assert_eq!(cells.len(), 8 * 11);
}

#[tokio::test(start_paused = true)]
async fn a_pause_after_a_cancel_keeps_the_next_turn_from_starting() {
    let rig = pod_in(From::Cancelling).await;
    rig.run("next").await.unwrap();
    let Reply::Done(done) = rig.request(method("pause")).await.unwrap() else { panic!() };
    a_day().await;
    assert_eq!((done.status, rig.state()), (State::Paused, State::Paused));
    assert_eq!(rig.reasons().await, [Reason::Cancelled]);
    assert_eq!(rig.resumed().await.answer, "ok");
    assert!(
        rig.recorded().await.contains(&EventKind::TurnStart { turn: 2, trigger: Trigger::Run })
    );
}

#[tokio::test(start_paused = true)]
async fn a_cancel_that_names_a_turn_cannot_hit_the_next() {
    let rig = Rig::new([ok(), Step::stall()]).await;
    rig.turn("one").await;
    rig.run("two").await.unwrap();
    let cancel = |turn| rig.request(Method::Cancel { turn: Some(turn), call: None });
    assert_eq!(cancel(1).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(rig.state(), State::Running);
    cancel(2).await.unwrap();
    assert_eq!(rig.reasons().await, [Reason::Finished, Reason::Cancelled]);
}

#[tokio::test(start_paused = true)]
async fn a_stopped_pod_refuses_input() {
    let rig = pod_in(From::Idle).await;
    rig.shutdown().await.unwrap();
    rig.shutdown().await.unwrap();
    assert_eq!(rig.run("late").await.unwrap_err().kind(), ErrorKind::Stopped);
    assert!(rig.events().next().await.is_none());
}
