//! Pause, Cancel and Shutdown reach everything, and each call is told truly.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use belay::hooks::{Call, OnCall};
use belay::model::scripted::{Script, Step};
use belay::model::{Message, Usage};
use belay::{Builder, Cx, ErrorKind, Method, Outcome, PodEvent, Reason, State, Tool, tool};
use tokio::sync::Barrier;
use tokio::time::{sleep, timeout};

use crate::disk::Health;
use crate::support::*;

const STOPS: [(Method, Reason); 3] = [
    (Method::Pause { gentle: false }, Reason::Paused),
    (Method::Cancel { turn: None, call: None }, Reason::Cancelled),
    (Method::Shutdown {}, Reason::Paused),
];

#[tokio::test(start_paused = true)]
async fn a_cancel_hangs_up_on_a_flood_over_a_long_history_and_keeps_the_text() {
    let script = Script::from_fn(|_| {
        (0..50_000).fold(Step::default(), |step, _| step.and_text("x")).and_stall()
    });
    let rig = Rig::scripted(script).await;
    rig.pause().await.unwrap();
    for index in 0..5000 {
        rig.notify(index.to_string()).await.unwrap();
    }
    let mut events = rig.events();
    rig.resume().await.unwrap();
    let mut seen = until(&mut events, is_text).await;
    rig.cancel().await.unwrap();
    assert_eq!((rig.script.open_requests(), rig.sent().len()), (0, 5000));

    seen.extend(until(&mut events, is_end).await);
    rig.run("next").await.unwrap();
    rig.script.requested(2).await;
    assert_eq!(rig.sent()[5000..], [format!("< {}", text_in(&seen)), "next".into()]);
}

#[tokio::test(start_paused = true)]
async fn a_thousand_cancelled_streams_keep_their_text_and_usage() {
    let usage = Usage { input_tokens: 10, ..Usage::default() };
    let script = Script::from_fn(move |_| Step::text("so").with_usage(usage).and_stall());
    let rig = Rig::scripted(script.unrecorded()).await;
    let mut events = rig.events();
    for _ in 0..1000 {
        rig.run("go").await.unwrap();
        until(&mut events, is_text).await;
        rig.cancel().await.unwrap();
    }
    assert_eq!(text_in(&transcript(rig.disk.clone(), NAME).await), "so".repeat(1000));
    assert_eq!((rig.status().summary.spend.input_tokens, rig.script.open_requests()), (10_000, 0));
}

#[tokio::test(start_paused = true)]
async fn resume_repeats_an_interrupted_request() {
    let rig = Rig::new([Step::text("Hal").and_stall(), ok()]).await;
    rig.run("go").await.unwrap();
    settle().await;
    rig.pause().await.unwrap();
    assert_eq!((rig.resumed().await.answer, rig.sent()), ("ok".into(), vec!["go".into()]));
}

#[tokio::test(start_paused = true)]
async fn a_cancel_keeps_finished_work_and_tells_each_call_truly() {
    let calls = call("work", "a").then("hang", "b", 0).then("cling", "c", 0).then("work", "d", 0);
    let rig = Rig::with([calls, ok()], |pod, _| pod.parallel_calls(2)).await;
    rig.run("go").await.unwrap();
    rig.log.has("c").await;
    rig.cancel().await.unwrap();
    let outcomes = [Outcome::Ok, Outcome::Interrupted, Outcome::Killed, Outcome::NotStarted];
    assert_eq!(rig.outcomes().await, outcomes);

    rig.turn("next").await;
    let told = rig.sent().remove(2);
    let truths = ["did a", "may have had effects. Its output so far:\nmade", "killed", "Nothing"];
    told.split(" | ").zip(truths).for_each(|(told, truth)| assert_has(told, truth));
    assert_eq!(rig.log.all(), ["a", "b", "c"]);
}

#[tokio::test(start_paused = true)]
async fn resume_runs_only_the_calls_that_had_not_committed() {
    let calls = call("hang", "a").then("work", "b", 0);
    let rig = Rig::with([calls, ok()], |pod, _| pod.parallel_calls(1)).await;
    rig.run("go").await.unwrap();
    rig.log.has("a").await;
    rig.pause().await.unwrap();
    assert_eq!((rig.log.all().len(), rig.resumed().await.answer), (1, "ok".into()));
    assert_eq!(rig.outcomes().await, [Outcome::Interrupted, Outcome::Ok]);
    assert_eq!(rig.log.all(), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn a_gentle_pause_lets_running_calls_finish_and_starts_no_more() {
    let calls = Step::default().then("work", "a", 60_000).then("work", "b", 0);
    let rig = Rig::with([calls], |pod, _| pod.parallel_calls(1)).await;
    rig.run("go").await.unwrap();
    rig.log.has("a").await;
    rig.pause_gently().await.unwrap();
    assert_eq!((rig.outcomes().await, rig.log.all()), (vec![Outcome::Ok], vec!["a".into()]));
}

#[tokio::test(start_paused = true)]
async fn a_cancel_while_the_second_calls_hook_runs_starts_neither() {
    let rig = Rig::with([call("work", "a").then("work", "b", 0)], |pod, _| {
        pod.before_call(|Call { arguments, .. }| async move {
            if arguments["tag"] == "b" { pending().await } else { Ok(OnCall::Allow) }
        })
    })
    .await;
    rig.run("go").await.unwrap();
    a_day().await;
    rig.cancel().await.unwrap();
    assert_eq!((rig.outcomes().await, rig.log.all()), (vec![Outcome::NotStarted; 2], vec![]));
}

#[tokio::test(start_paused = true)]
async fn one_call_can_be_cancelled_alone_running_or_waiting() {
    let calls = call("hang", "a").then("work", "b", 0).then("work", "c", 0);
    let rig = Rig::with([calls, ok()], |pod, _| pod.parallel_calls(1)).await;
    let turn = rig.run("go").await.unwrap();
    rig.log.has("a").await;
    let calls = rig.status().calls;
    rig.cancel_call(&calls[1]).await.unwrap();
    rig.cancel_call(&calls[0]).await.unwrap();
    assert_eq!(soon(turn).await.unwrap().answer, "ok");
    assert_eq!(rig.outcomes().await, [Outcome::NotStarted, Outcome::Interrupted, Outcome::Ok]);
    assert_eq!(rig.log.all(), ["a", "c"]);
    assert_eq!(rig.cancel_call(&calls[0]).await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test(start_paused = true)]
async fn a_second_cancel_ends_the_grace() {
    let rig = Rig::with([call("cling", "a")], |pod, _| pod.grace(Duration::MAX)).await;
    rig.run("go").await.unwrap();
    rig.log.has("a").await;
    assert!(timeout(Duration::from_hours(1), rig.cancel()).await.is_err());
    soon(rig.cancel()).await.unwrap();
    assert_eq!(rig.outcomes().await, [Outcome::Killed]);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_or_dropping_the_pod_stops_a_tool_and_cleans_up_once() {
    for drops in [false, true] {
        let rig = Rig::with([call("tick", "tick")], |pod, log| {
            let (ticks, cleanups) = (log.clone(), log.clone());
            let tick = tool("tick", "Ticks", move |Work { tag, .. }| {
                let log = ticks.clone();
                async move {
                    while log.all().len() < 1000 {
                        log.add(&tag);
                        sleep(GRACE).await;
                    }
                    Ok(())
                }
            });
            pod.tool(tick.on_interrupt(move |_| {
                cleanups.add("cleanup");
                async { Ok(()) }
            }))
        })
        .await;
        rig.run("go").await.unwrap();
        rig.log.has("tick").await;
        let log = rig.log.clone();
        if drops {
            drop(rig);
        } else {
            rig.cancel().await.unwrap();
        }
        a_day().await;
        assert_eq!(log.all(), ["tick", "cleanup"]);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn a_cancel_at_a_random_instant_leaves_one_true_result_for_each_call() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let calls = call("work", "a").then("work", "b", 1).then("hang", "c", 0);
        let rig = Rig::new([calls]).await;
        rig.run("go").await.unwrap();
        std::thread::sleep(Duration::from_micros(rng.u64(..1500)));
        soon(rig.cancel()).await.unwrap();
        let outcomes = rig.outcomes().await;
        let started = outcomes.iter().filter(|outcome| **outcome != Outcome::NotStarted).count();
        let is_call = |event: &&_| matches!(event, belay::EventKind::ToolCall { .. });
        assert_eq!(outcomes.len(), rig.recorded().await.iter().filter(is_call).count());
        // A plain tool may be dropped between its commit and its first line.
        assert!(rig.log.all().len() <= started, "{outcomes:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn stops_are_answered_while_any_hook_hangs() {
    let hooks: [fn(Builder) -> Builder; 5] = [
        |pod| pod.on_prompt_submit(|_| pending()),
        |pod| pod.before_request(|_| pending()),
        |pod| pod.before_call(|_| pending()),
        |pod| pod.after_call(|_| pending()),
        |pod| pod.at_turn_end(|_| pending()),
    ];
    for hook in hooks {
        for (stop, reason) in STOPS {
            let rig = Rig::with([call("work", "a"), ok()], move |pod, _| hook(pod)).await;
            rig.run("go").await.unwrap();
            a_day().await;
            timeout(2 * GRACE, rig.request(stop)).await.unwrap().unwrap();
            assert_eq!(rig.reasons().await, [reason]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn stops_take_effect_and_are_answered_while_the_journal_stalls() {
    for (stop, reason) in STOPS {
        let rig = Rig::new([Step::stall()]).await;
        rig.run("go").await.unwrap();
        rig.script.requested(1).await;
        rig.disk.set(Health::Stalled);
        let reply = rig.submit(stop).await;
        settle().await;
        assert_eq!(rig.script.open_requests(), 0);
        assert_eq!(rig.status().last_turn.unwrap().reason, reason);
        assert_has(soon(reply).await.unwrap_err(), "may not be on record");
    }
}

/// The call blocks its thread while it holds all that a tool can hold of its pod.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_tool_that_will_not_stop_blocks_no_method_and_its_late_result_wakes_nobody() {
    let (release, log) = (Arc::new(Barrier::new(2)), Log::default());
    let (held, logged) = (release.clone(), log.clone());
    let script = Script::new([call("block", "a"), ok()]);
    let pod = log.pod(script.model(), crate::disk::Disk::default()).tools(|pod| {
        let pod = pod.clone();
        let block = Tool::blocking("block", "Blocks", move |Work { tag, .. }, cx: Cx| {
            cx.commit()?;
            pod.set_memo("busy", true.into());
            logged.add(tag);
            tokio::runtime::Handle::current().block_on(held.wait());
            Ok("late")
        });
        vec![block.into()]
    });
    let pod = pod.grace(Duration::ZERO).spawn().await.unwrap();
    let mut events = pod.events();
    pod.run("go").await.unwrap();
    log.has("a").await;
    let scope = PodEvent::ScopeSubDelegated { to: "p/c/d".into(), scope: vec!["src".into()] };
    soon(pod.pod_event("p/c", scope)).await.unwrap();
    soon(pod.cancel()).await.unwrap();
    until(&mut events, is_end).await;

    release.wait().await;
    until(&mut events, |event| matches!(event, belay::EventKind::Queued { .. })).await;
    assert_eq!((pod.quiet().await.summary.status, script.request_count()), (State::Idle, 1));
    finish(&pod, "next").await;
    let request = script.requests().pop().unwrap();
    assert!(matches!(request.messages()[2], Message::Results(_)));
    assert_has(&lines(&request)[2], "may still be running");
    assert_has(&lines(&request)[4], "ended as `ok`: late");
}
