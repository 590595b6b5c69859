//! Sends random methods at random moments, breaks the disk, and kills and restarts the host.

use std::time::Duration;

use belay::model::scripted::Script;
use belay::{Error, ErrorKind, Input, Limits, Method, Mode, PodHandle, Reason, State, StoredPod};
use serde_json::{Map, json};
use tokio::time::{Instant, sleep};

use super::tree::CAPS;
use super::witness::{Outage, Seen, Sent, Witness, input_text, trace};
use super::world::{World, dawdle, moment};
use crate::disk::{Disk, Health};
use crate::support::{GRACE, NAME, finish, settle, soon};

const ACTS: usize = 40;
/// A grace for a call, one for the hooks on its result, and slack.
const STOPPING: Duration = GRACE.saturating_mul(2).saturating_add(Duration::from_millis(200));
/// What a reply waits for the journal, for each generation of pods.
const PATIENCE: Duration = Duration::from_secs(5);

const CANCEL: Method = Method::Cancel { turn: None, call: None };

pub struct User {
    pub disk: Disk,
    pub witness: Witness,
    pub is_done: bool,
    world: World,
    acts_left: usize,
    /// How long it leaves the pod alone between acts.
    pace: u8,
    /// Input with a key, which can be sent again.
    repeatable: Vec<Method>,
}

impl User {
    pub fn new() -> Self {
        let witness = Witness::default();
        let world = World::new(witness.clone());
        let (disk, repeatable) = Default::default();
        let pace = fastrand::u8(1..=if world.is_tree { 8 } else { 3 });
        Self { disk, witness, is_done: false, world, acts_left: ACTS, pace, repeatable }
    }

    /// One host's life, unless it is cut short.
    pub async fn host(&mut self) {
        {
            let stops = &mut self.witness.lock().stops;
            stops.read = stops.acknowledged;
        }
        let pod = self.world.root().journal(self.disk.clone()).spawn().await.unwrap();
        let client = tokio::spawn(self.world.clone().watch(pod.clone()));
        while self.acts_left > 0 {
            self.acts_left -= 1;
            if fastrand::u8(..30) == 0 {
                return self.shut_down(&pod).await;
            }
            self.act(&pod).await;
            self.wait(&pod).await;
        }
        self.recover(&pod).await;
        self.shut_down(&pod).await;
        soon(client).await.unwrap();
        self.is_done = true;
    }

    async fn act(&mut self, pod: &PodHandle) {
        if self.world.is_tree && fastrand::u8(..8) == 0 {
            return self.meddle(pod).await;
        }
        let status = pod.status();
        let question = status.approvals.first().map(|question| question.id.clone());
        let method = match fastrand::u8(..40) {
            0..5 => self.input(Some(Mode::Queue)),
            5..7 => self.input(Some(Mode::Steer)),
            7..9 => self.input(Some(Mode::Interrupt)),
            9..12 => self.input(None),
            12 => return self.post(pod).await,
            13..15 if let Some(method) = fastrand::choice(&self.repeatable) => {
                let mut seen = self.witness.lock();
                let input = seen.inputs.get_mut(text_of(method).unwrap()).unwrap();
                (input.in_order, input.refused) = (false, false);
                method.clone()
            }
            15..18 => Method::Pause { gentle: fastrand::u8(..3) == 0 },
            18..22 => Method::Resume {},
            22..25 => CANCEL,
            25 if let Some(call) = fastrand::choice(status.calls) => {
                Method::Cancel { turn: None, call: Some(call) }
            }
            26 if let Some(item) = fastrand::choice(status.inbox) => {
                let mut seen = self.witness.lock();
                seen.inputs.entry(item.text).and_modify(|input| input.dropped = true);
                seen.expect_new_prefix();
                Method::Withdraw { input: item.id }
            }
            27 => Method::Compact {},
            28 => {
                let steps = fastrand::bool().then(|| status.summary.spend.steps + 2);
                Method::Configure(Map::from_iter([("max_steps".into(), json!(steps))]))
            }
            29 if let Some(job) = fastrand::choice(status.jobs) => Method::StopJob { id: job.id },
            30 => return self.disk.set(Health::Dead),
            31 => return self.disk.die_at(self.disk.boundaries_passed() + fastrand::u64(..8)),
            32 => return self.break_disk(),
            33 | 34 => return self.disk.set(Health::Slow(moment())),
            35 => return sleep(STOPPING).await,
            36 if let Some(id) = question => Method::Deny { id, reason: None },
            _ if let Some(id) = question => Method::Approve { id, always: false },
            _ => return self.disk.set(Health::Good),
        };
        self.send(pod, method).await;
    }

    /// Goes to a descendant behind its parent's back.
    async fn meddle(&mut self, root: &PodHandle) {
        let Some(name) = fastrand::choice(self.witness.lock().children.clone()) else { return };
        let method = match fastrand::u8(..6) {
            0 => Method::Pause { gentle: fastrand::bool() },
            1 => Method::Resume {},
            2 => CANCEL,
            3 => Method::Shutdown {},
            _ => Method::Run("From the user".into()),
        };
        trace(&name, (self.count(true), &method, root.status().seq));
        if let Ok(pod) = soon(root.descendant(&name)).await {
            drop(pod.submit(method).await);
            pod.request(Method::Status {}).await.unwrap();
        }
    }

    /// Numbers a method that is about to be sent.
    fn count(&self, may_wake: bool) -> u64 {
        let stops = &mut self.witness.lock().stops;
        stops.sent += 1;
        if may_wake {
            stops.waking = stops.sent;
        }
        stops.sent
    }

    fn time_to_answer(&self) -> Duration {
        STOPPING + PATIENCE * if self.world.is_tree { CAPS.depth as u32 + 1 } else { 1 }
    }

    fn break_disk(&self) {
        let disk = self.disk.clone();
        let outage = self.world.is_tree.then(|| Outage(self.witness.clone()));
        disk.set(fastrand::choice([Health::Full, Health::Unsure, Health::Stalled]).unwrap());
        tokio::spawn(async move {
            sleep(Duration::from_millis(1 << fastrand::u8(..14))).await;
            disk.set(Health::Good);
            drop(outage);
        });
    }

    fn input(&mut self, mode: Option<Mode>) -> Method {
        let mut seen = self.witness.lock();
        let text = input_text(seen.inputs.len());
        seen.inputs.insert(text.clone(), Sent { mode, in_order: true, ..Sent::default() });
        let (key, wait) = (fastrand::bool().then(|| text.clone()), fastrand::u8(..4) == 0);
        let method = match (mode, key.clone()) {
            (Some(mode), key) => Method::Run(Input { mode, key, wait, ..text.into() }),
            (None, key) => Method::Notify { text, key },
        };
        self.repeatable.extend(key.map(|_| method.clone()));
        method
    }

    /// As another process notifies a pod that may be stopped.
    async fn post(&mut self, pod: &PodHandle) {
        let Method::Notify { text, key } = self.input(None) else { unreachable!() };
        let stored = StoredPod::open(self.disk.clone(), NAME).await.unwrap();
        stored.notify(text.clone(), key).await.unwrap();
        let posted = Sent { accepted: true, ..Sent::default() };
        self.witness.lock().inputs.insert(text, posted);
        self.send(pod, Method::Collect {}).await;
    }

    /// Does not wait for the reply, but has it checked.
    async fn send(&self, pod: &PodHandle, method: Method) {
        let is_stop = [CANCEL, Method::Pause { gentle: false }].contains(&method);
        let (number, allowed) = (self.count(may_wake(&method)), self.time_to_answer());
        trace(NAME, (number, &method, pod.status().seq));
        let (reply, sent) = (pod.submit(method.clone()).await, Instant::now());
        if is_stop {
            self.follow_stop(pod, number).await;
        }
        let (witness, script) = (self.witness.clone(), self.world.script.clone());
        let runs = witness.runs(|running| &mut running.methods);
        tokio::spawn(async move {
            let (reply, _runs) = (reply.await, runs);
            trace("reply", (number, reply.as_ref().map(drop)));
            let seen = &mut *witness.lock();
            if is_stop {
                seen.require(sent.elapsed() <= allowed, || format!("{method:?} was slow"));
            }
            if is_stop && reply.is_ok() {
                seen.stops.read = seen.stops.read.max(number);
                seen.stops.acknowledged = seen.stops.acknowledged.max(number);
                require_stillness(seen, &script, number);
            }
            note_reply(seen, &method, reply.map(drop));
        });
    }

    /// Once the pod has read a stop, nothing may start, and soon nothing may run.
    async fn follow_stop(&self, pod: &PodHandle, number: u64) {
        let (witness, script) = (self.witness.clone(), self.world.script.clone());
        // Its reply keeps its place in the order, and does not wait for the disk.
        let (read, is_tree) = (pod.submit(Method::Status {}).await, self.world.is_tree);
        tokio::spawn(async move {
            read.await.unwrap();
            if is_tree {
                // It goes down the tree from task to task, which takes no virtual time.
                sleep(Duration::from_millis(1)).await;
            }
            {
                let stops = &mut witness.lock().stops;
                stops.read = stops.read.max(number);
            }
            sleep(STOPPING).await;
            require_stillness(&mut witness.lock(), &script, number);
        });
    }

    async fn wait(&self, pod: &PodHandle) {
        let was = pod.status().summary;
        let work = || (self.world.script.request_count(), self.witness.lock().effects.len());
        let before = work();
        for _ in 0..self.pace {
            dawdle().await;
        }
        if !self.world.is_tree
            && (was.status, was.turn) == (State::Paused, pod.status().summary.turn)
        {
            assert_eq!(work(), before, "work while paused");
        }
        if let Some(waiting) = is_oversleeping(pod) {
            settle().await;
            assert_ne!(is_oversleeping(pod), Some(waiting), "a wake-up was lost");
        }
    }

    /// Whatever it has been through, a pod can be brought back, and then delivers all that it has.
    async fn recover(&mut self, pod: &PodHandle) {
        self.world.calm_down();
        self.disk.set(Health::Good);
        sleep(self.time_to_answer()).await;
        self.check_quiet(pod).await;
        self.witness.lock().stops.waking = u64::MAX;
        soon(pod.pause()).await.unwrap();
        pod.set_limits(Limits::default()).await.unwrap();
        pod.resume().await.unwrap();
        soon(pod.quiet()).await;
        let children = self.witness.lock().children.clone();
        for name in children {
            // A paused child would keep its place.
            soon(pod.cancel()).await.unwrap();
            match soon(pod.descendant(&name)).await {
                Ok(child) => last_turn(&child).await,
                Err(error) => assert_eq!(error.kind(), ErrorKind::NotFound, "{error}"),
            }
        }
        last_turn(pod).await;
        assert_eq!(soon(pod.quiet()).await.inbox.len(), 0);
    }

    /// Nobody waits for a pod that is not at work.
    async fn check_quiet(&self, pod: &PodHandle) {
        let children = self.witness.lock().children.clone();
        let mut is_busy = pod.status().summary.status == State::Running;
        for name in children {
            if let Ok(child) = StoredPod::open(self.disk.clone(), &name).await {
                is_busy |= child.head().summary().unwrap().status == State::Running;
            }
        }
        assert!(
            is_busy || self.witness.lock().running.jobs > 0 || pod.status().quiet,
            "{:?}",
            pod.status()
        );
    }

    async fn shut_down(&self, pod: &PodHandle) {
        trace(NAME, (Method::Shutdown {}, pod.status().seq));
        let began = Instant::now();
        if soon(pod.shutdown()).await.is_err() {
            self.witness.crashed();
        }
        assert!(began.elapsed() <= self.time_to_answer(), "Shutdown took {:?}", began.elapsed());
        settle().await;
        let running = &self.witness.lock().running;
        let left =
            running.calls + running.jobs + running.methods + self.world.script.open_requests();
        assert_eq!(left, 0, "after Shutdown: {running:?}");
    }
}

async fn last_turn(pod: &PodHandle) {
    let ending = finish(pod, "The end").await;
    assert_eq!(ending.reason, Reason::Finished, "{ending:?}");
}

fn may_wake(method: &Method) -> bool {
    text_of(method).is_some()
        || matches!(method, Method::Resume {} | Method::Compact {} | Method::Collect {})
}

fn text_of(method: &Method) -> Option<&String> {
    match method {
        Method::Run(Input { text, .. }) | Method::Notify { text, .. } => Some(text),
        _ => None,
    }
}

/// The item that an idle pod should have woken for.
fn is_oversleeping(pod: &PodHandle) -> Option<(u64, u64)> {
    let status = pod.status();
    let item = status.inbox.iter().find(|item| !item.held)?;
    (status.summary.status == State::Idle).then_some((status.summary.turn, item.id))
}

fn require_stillness(seen: &mut Seen, script: &Script, stop: u64) {
    let running = seen.running.calls + script.open_requests();
    seen.require(running == 0 || seen.stops.waking > stop, || "work outlasted a stop".into());
}

fn note_reply(seen: &mut Seen, method: &Method, reply: Result<(), Error>) {
    let input = text_of(method).and_then(|text| seen.inputs.get_mut(text));
    match (reply.as_ref().map_err(Error::kind), input) {
        (Ok(()), Some(input)) => input.accepted = true,
        (Err(ErrorKind::Limit), Some(input)) => input.refused = input.in_order,
        (Ok(()) | Err(ErrorKind::Limit | ErrorKind::WrongState | ErrorKind::NotFound), _) => {}
        // These leave it open whether the method has had its effect.
        (Err(ErrorKind::Storage | ErrorKind::Stopped), _) => {}
        (Err(_), _) => seen.broken.push(format!("{method:?}: {reply:?}")),
    }
}
