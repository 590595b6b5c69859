//! Many pods, while workers are killed and frozen at random and both servers crash.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::sleep;
use std::time::Duration;

use belay::{EventKind, Input, Method, Outcome, Reason, State, StoredPod};
use belay_temporal::Cluster;
use futures_util::{StreamExt, stream};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::Fleet;
use super::servers::PATIENCE;
use crate::support::{Mock, Reply};

const PODS: usize = 500;
const AT_ONCE: usize = 50;
const CALLS_PER_POD: usize = 3;

/// Each call leaves a mark of its own each time that it runs.
fn model() -> Mock {
    Mock::from_fn(|request| match request.texts("tool").len() < CALLS_PER_POD {
        true => Reply::bash(&format!("echo {:x} >> marks; sleep 0.3", fastrand::u128(..))),
        false => Reply::text("done"),
    })
}

/// Gives each input that was sent, and whether it was acknowledged. None is sent twice.
async fn drive(cluster: &Cluster, pod: &str, flags: &Value) -> Vec<(&'static str, bool)> {
    let client = async || loop {
        match cluster.start(pod, flags.clone()).await {
            Ok(client) => return client,
            Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
        }
    };
    let (mut sent, mut pod) = (Vec::new(), client().await);
    for (text, method) in [
        ("first", Method::Run("first".into())),
        ("steer", Method::Run(Input::steer("steer"))),
        ("news", Method::Notify { text: "news".into(), key: None }),
        ("queued", Method::Run("queued".into())),
    ] {
        let is_taken = pod.request(&method).await.is_ok();
        sent.push((text, is_taken));
        if !is_taken {
            pod = client().await;
        }
    }
    while pod.quiet().await.is_err() {
        pod = client().await;
    }
    sent
}

/// Goes on until all pods have finished, and says how often it did what.
fn disturb(fleet: &mut Fleet, finished: &AtomicUsize) -> BTreeMap<&'static str, usize> {
    let seed =
        std::env::var("BELAY_SEED").map_or_else(|_| fastrand::u64(..), |it| it.parse().unwrap());
    eprintln!("BELAY_SEED={seed}");
    let (mut random, mut done) = (fastrand::Rng::with_seed(seed), BTreeMap::new());
    while finished.load(Relaxed) < PODS {
        // By progress and not by the clock, so that a slow machine meets no more of them.
        let next = PODS.min(finished.load(Relaxed) + random.usize(10..40));
        while finished.load(Relaxed) < next {
            sleep(Duration::from_millis(50));
        }
        let (victim, progress) = (random.usize(..fleet.workers.len()), finished.load(Relaxed));
        let count = |what| done.get(what).copied().unwrap_or(0);
        let what = if progress > PODS / 4 && count("PostgreSQL crashes") == 0 {
            fleet.servers.postgres.crash();
            sleep(Duration::from_secs(2));
            fleet.servers.postgres.start();
            "PostgreSQL crashes"
        } else if progress > PODS / 2 && count("Temporal crashes") == 0 {
            fleet.servers.temporal.crash();
            fleet.servers.temporal.start();
            "Temporal crashes"
        } else if count("kills") <= count("freezes") {
            fleet.workers[victim].signal(Signal::KILL);
            let killed = fleet.workers.remove(victim).wait();
            if killed.code.is_some() {
                eprintln!("a worker had ended by itself: {killed:?}");
            }
            fleet.workers.insert(victim, fleet.worker(victim));
            "kills"
        } else {
            fleet.workers[victim].signal(Signal::STOP);
            sleep(Duration::from_millis(random.u64(1000..8000)));
            fleet.workers[victim].signal(Signal::CONT);
            "freezes"
        };
        eprintln!("{what}, with {progress} pods finished");
        *done.entry(what).or_default() += 1;
    }
    done
}

/// What a pod's journal says: the input that it heard, and how each mark's call ended.
async fn recorded(cluster: &Cluster, pod: &str) -> (Vec<String>, Vec<(String, Outcome)>) {
    let stored = StoredPod::open(cluster.journal().clone(), pod).await.unwrap();
    let summary = stored.head().summary().unwrap();
    assert_eq!((summary.status, summary.inbox_items), (State::Idle, 0), "{pod}: {summary:?}");
    let (mut heard, mut calls, mut open) = (Vec::new(), Vec::new(), HashMap::new());
    let (mut transcript, mut last) = (stored.transcript(0), None);
    while let Some(page) = transcript.next_page().await.unwrap() {
        for event in page {
            match event.kind {
                EventKind::User { text, .. } | EventKind::Notification { text, .. } => {
                    heard.push(text)
                }
                EventKind::ToolCall { id, arguments, .. } => {
                    let mark = arguments["command"].as_str().unwrap().split(' ').nth(1).unwrap();
                    open.insert(id, mark.to_owned());
                }
                EventKind::ToolResult { id, outcome, .. } => {
                    calls.push((open.remove(&id).expect("a call has one result"), outcome));
                }
                EventKind::TurnEnd { reason, .. } => last = Some(reason),
                _ => {}
            }
        }
    }
    assert!(open.is_empty(), "{pod} has a call with no result");
    let finished = last == Some(Reason::Finished) && calls.len() == CALLS_PER_POD;
    assert!(finished || heard.is_empty(), "{pod} did not finish: {last:?} after {calls:?}");
    (heard, calls)
}

#[test]
fn no_input_is_lost_and_no_call_runs_twice() {
    let (mut fleet, finished) = (Fleet::new(model(), 3), AtomicUsize::new(0));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let cluster = runtime.block_on(fleet.servers.cluster());
    let flags = json!({ "folder": fleet.rig.work });
    let (pods, faults) = std::thread::scope(|threads| {
        let faults = threads.spawn(|| disturb(&mut fleet, &finished));
        let one = async |number| {
            let pod = format!("p{number}");
            let sent = tokio::time::timeout(3 * PATIENCE, drive(&cluster, &pod, &flags)).await;
            // One that hangs ends the faults too.
            finished.fetch_add(if sent.is_ok() { 1 } else { PODS }, Relaxed);
            (pod, sent.expect("a pod hangs"))
        };
        let all = stream::iter(0..PODS).map(one).buffer_unordered(AT_ONCE).collect::<Vec<_>>();
        (runtime.block_on(all), faults.join().unwrap())
    });

    let (marks, mut runs) = (fleet.rig.read("marks"), HashMap::<_, usize>::new());
    marks.lines().for_each(|mark| *runs.entry(mark).or_default() += 1);
    let (mut acknowledged, mut outcomes) = (0, BTreeMap::<_, usize>::new());
    for (pod, sent) in pods {
        let (heard, calls) = runtime.block_on(recorded(&cluster, &pod));
        for (text, is_taken) in sent {
            let times = heard.iter().filter(|it| *it == text).count();
            assert!(times == 1 || times == 0 && !is_taken, "{pod} heard {text:?} {times} times");
            acknowledged += usize::from(is_taken);
        }
        for (mark, outcome) in calls {
            let times = runs.remove(&*mark).unwrap_or(0);
            let allowed = match outcome {
                Outcome::Ok => 1..=1,
                Outcome::Unknown | Outcome::Interrupted | Outcome::Killed => 0..=1,
                _ => 0..=0,
            };
            assert!(
                allowed.contains(&times),
                "a call of {pod} is {outcome}, and ran {times} times"
            );
            *outcomes.entry(outcome.to_string()).or_default() += 1;
        }
    }
    eprintln!(
        "{faults:?}; {acknowledged} of {} inputs acknowledged; calls: {outcomes:?}",
        4 * PODS
    );
    assert!(runs.is_empty(), "calls ran that are not on record: {runs:?}");
    assert!(faults.len() == 4 && outcomes.contains_key("unknown"), "the faults hit nothing");
    assert!(acknowledged > 3 * PODS);
}
