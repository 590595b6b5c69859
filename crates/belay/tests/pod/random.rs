//! Random methods at random moments, in virtual time.
//!
//! [`Run::act`] is the list of what can happen to a pod, and [`Run::check`] of what must hold of
//! its journal afterwards, whatever happened.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use belay::hooks::{OnCall, OnPrompt, OnResult};
use belay::model::scripted::{Script, Step};
use belay::model::{self, Conversation, Message};
use belay::{Error, ErrorKind, EventKind, Input, Method, Mode, Outcome, Reply, State};
use fastrand::Rng;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::disk::Health;
use crate::support::*;

const SEEDS: u64 = 300;
const ACTS: usize = 40;

/// Few distinct lengths, so that things often happen at the same instant.
fn moment(rng: &mut Rng) -> Duration {
    Duration::from_millis([0, 0, 1, 1, 2, 5, 20, 600][rng.usize(..8)])
}

/// Each call has a tag of its own, so that one that ran twice shows.
fn reply(rng: &mut Rng, request: &Conversation) -> Step {
    let step = Step::default().and_wait(moment(rng)).and_text("so").and_wait(moment(rng));
    let after_calls = matches!(request.messages().last(), Some(Message::Results(_)));
    let fails = |kind| step.clone().and_error(model::Error::new(kind, "scripted failure"));
    match rng.u8(..20) {
        0 => fails(model::ErrorKind::Transient),
        1 => fails(model::ErrorKind::Auth),
        _ if request.tools().is_empty() || (after_calls && rng.bool()) => step,
        2..6 => step,
        _ => (0..rng.usize(1..4)).fold(step, |step, _| {
            let tool = ["work", "work", "work", "job", "hang", "cling"][rng.usize(..6)];
            step.then(tool, &format!("{:x}", rng.u64(..)), moment(rng).as_millis() as u64)
        }),
    }
}

type Awaited = JoinHandle<Result<Reply, Error>>;

struct Run {
    rig: Rig,
    rng: Rng,
    /// Each method that was sent, its reply, and whether its host crashed before replying.
    sent: Vec<(Method, Awaited, bool)>,
}

impl Run {
    async fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (of_model, of_hooks) = (Mutex::new(rng.fork()), Arc::new(Mutex::new(rng.fork())));
        let script = Script::from_fn(move |request| reply(&mut of_model.lock().unwrap(), request));
        let rig = Rig::start(script.model(), script, move |pod, _| {
            let rng = of_hooks.clone();
            let dawdle = move || sleep(moment(&mut rng.lock().unwrap()));
            pod.parallel_calls(2)
                .on_prompt_submit(after(dawdle.clone(), OnPrompt::Accept))
                .before_call(after(dawdle.clone(), OnCall::Allow))
                .after_call(after(dawdle, OnResult::Keep))
        });
        Self { rig: rig.await, rng, sent: Vec::new() }
    }

    async fn act(&mut self) {
        let text = format!("input {}", self.sent.len());
        let status = self.rig.status();
        let method = match self.rng.u8(..24) {
            0..4 => Method::Run(text.into()),
            4..6 => Method::Run(Input::steer(text)),
            6 => Method::Run(Input::interrupt(text)),
            7..10 => Method::Notify { text, key: None },
            10..12 => Method::Pause { gentle: self.rng.bool() },
            12..16 => Method::Resume {},
            16..18 => Method::Cancel { turn: None, call: None },
            18 if !status.calls.is_empty() => {
                Method::Cancel { turn: None, call: self.rng.choice(status.calls) }
            }
            19 if !status.inbox.is_empty() => Method::Withdraw { input: status.inbox[0].id },
            20 => Method::Compact {},
            21 => return self.rig.restart().await,
            22 => {
                self.sent.iter_mut().for_each(|(_, reply, lost)| *lost |= !reply.is_finished());
                return self.rig.crash().await;
            }
            _ => return self.rig.disk.set(Health::Slow(moment(&mut self.rng))),
        };
        let reply = tokio::spawn(self.rig.submit(method.clone()).await);
        self.sent.push((method, reply, false));
    }

    async fn wait(&mut self) {
        let was = self.rig.status();
        let (requests, effects) = (self.rig.script.request_count(), self.effects().len());
        match moment(&mut self.rng) {
            Duration::ZERO if self.rng.bool() => return,
            Duration::ZERO => tokio::task::yield_now().await,
            moment => sleep(moment).await,
        }
        let now = self.rig.status().summary;
        if (was.summary.status, was.summary.turn) == (State::Paused, now.turn) {
            assert_eq!(self.rig.script.request_count(), requests, "a request while paused");
            assert_eq!(self.effects().len(), effects, "a call while paused");
        }
    }

    fn effects(&self) -> Vec<String> {
        self.rig.log.all().into_iter().filter(|entry| !entry.ends_with("ended")).collect()
    }

    /// The inputs that were acknowledged.
    async fn accepted(&mut self) -> Vec<(String, Option<Mode>)> {
        let mut accepted = Vec::new();
        for (method, reply, lost) in self.sent.drain(..) {
            match (soon(reply).await.unwrap(), method) {
                (Ok(_), Method::Run(input)) => accepted.push((input.text, Some(input.mode))),
                (Ok(_), Method::Notify { text, .. }) => accepted.push((text, None)),
                (Err(error), method) if !lost => {
                    let may = matches!(error.kind(), ErrorKind::WrongState | ErrorKind::NotFound);
                    assert!(may, "{method:?}: {error}");
                }
                _ => {}
            }
        }
        accepted
    }

    async fn check(mut self) {
        self.rig.shutdown().await.unwrap();
        let accepted = self.accepted().await;
        let events = self.rig.recorded().await;
        check_turns(&events);
        check_calls(&events, &self.effects());
        check_inputs(&events, &accepted, &self.rig.inbox());
    }
}

/// A hook that answers after a while.
fn after<In, Out: Clone + Send + Sync + 'static>(
    dawdle: impl Fn() -> tokio::time::Sleep,
    answer: Out,
) -> impl Fn(In) -> belay::journal::BoxFuture<'static, belay::Result<Out>> {
    move |_| {
        let (wait, answer) = (dawdle(), answer.clone());
        Box::pin(async move {
            wait.await;
            Ok(answer)
        })
    }
}

/// Turns alternate with their ends, and the scripted model found every request valid.
fn check_turns(events: &[EventKind]) {
    let (mut open, mut last) = (None, 0);
    for event in events {
        match event {
            EventKind::TurnStart { turn, .. } => {
                assert_eq!((open.replace(*turn), *turn), (None, last + 1));
            }
            EventKind::TurnEnd { turn, cause, .. } => {
                last = *turn;
                assert_eq!(open.take(), Some(last));
                let foreseen =
                    |cause: &String| cause.contains("scripted") || cause.contains("died");
                assert!(cause.iter().all(foreseen), "{cause:?}");
            }
            EventKind::User { .. } | EventKind::Usage { .. } => assert!(open.is_some()),
            _ => {}
        }
    }
    assert_eq!(open, None);
}

/// No call ran twice or unrecorded, and its one result tells the truth.
fn check_calls(events: &[EventKind], effects: &[String]) {
    let mut ran: HashSet<&str> = effects.iter().map(String::as_str).collect();
    assert_eq!(ran.len(), effects.len(), "a call ran twice");
    let mut open = BTreeMap::new();
    for event in events {
        match event {
            EventKind::ToolCall { id, arguments, .. } => {
                open.insert(id, arguments["tag"].as_str().unwrap());
            }
            EventKind::ToolResult { id, outcome, .. } => {
                let ran = ran.remove(open.remove(id).expect("a second result"));
                assert!(*outcome == Outcome::Unknown || ran == (*outcome != Outcome::NotStarted));
            }
            EventKind::User { .. } => assert!(open.is_empty(), "calls without results"),
            _ => {}
        }
    }
    assert!(ran.is_empty(), "no result tells of {ran:?}");
}

/// Each accepted input was delivered once, withdrawn, or is listed. Those of a kind keep order.
fn check_inputs(events: &[EventKind], accepted: &[(String, Option<Mode>)], listed: &[String]) {
    let (mut queued, mut delivered, mut withdrawn) = (BTreeMap::new(), Vec::new(), Vec::new());
    for event in events {
        match event {
            EventKind::Queued { input, text } => _ = queued.insert(input, text),
            EventKind::User { input, .. } | EventKind::Notification { input, .. } => {
                delivered.push(queued.remove(input).expect("a second delivery"));
            }
            EventKind::Withdrawn { input } => withdrawn.push(queued.remove(input).unwrap()),
            _ => {}
        }
    }
    assert!(queued.values().copied().eq(listed));
    for kind in [None, Some(Mode::Queue), Some(Mode::Steer), Some(Mode::Interrupt)] {
        let of_kind = accepted.iter().filter(|(_, mode)| *mode == kind).map(|(text, _)| text);
        let sent = Vec::from_iter(of_kind.filter(|text| !withdrawn.contains(text)));
        let kept = delivered.iter().copied().chain(listed).filter(|text| sent.contains(text));
        assert_eq!(Vec::from_iter(kept), sent);
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_lost_repeated_or_misreported() {
    let seeds = std::env::var("BELAY_SEEDS").map_or(SEEDS, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let run = tokio::spawn(async move {
            let mut run = Run::new(seed).await;
            for _ in 0..ACTS {
                run.act().await;
                run.wait().await;
            }
            run.check().await;
        });
        assert!(run.await.is_ok(), "seed {seed}");
    }
}
