//! The model, tools, hooks and clients around a pod, each unreliable in its own ways.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use belay::call::Task;
use belay::hooks::{OnCall, OnPrompt, OnRequest, OnResult, OnTurnEnd};
use belay::journal::BoxFuture;
use belay::model::scripted::{Script, Step};
use belay::model::{Conversation, Error, ErrorKind, Message, Stop, Usage};
use belay::{
    AnyTool, Builder, Child, Cx, JobEnd, Pod, PodContext, PodHandle, Result, Strategy, Tool, tool,
};
use tokio::task::yield_now;
use tokio::time::sleep;

use super::tree::{self, Writes};
use super::witness::Witness;
use crate::support::{Calls, NAME, Work};

/// Few distinct lengths, so that things often happen at the same instant.
pub fn moment() -> Duration {
    let lengths: &[u64] = if one_in(12) { &[600, 1000] } else { &[0, 0, 0, 1, 1, 2, 5, 20] };
    Duration::from_millis(*fastrand::choice(lengths).unwrap())
}

/// Takes a moment, or only lets some other tasks run.
pub async fn dawdle() {
    match moment() {
        Duration::ZERO => {
            for _ in 0..fastrand::u8(..3) {
                yield_now().await;
            }
        }
        moment => sleep(moment).await,
    }
}

fn one_in(times: u8) -> bool {
    fastrand::u8(..times) == 0
}

#[derive(Clone)]
pub struct World {
    witness: Witness,
    pub is_tree: bool,
    pub script: Script,
    /// Nothing new goes wrong, and the model only answers.
    calm: Arc<AtomicBool>,
}

fn reply(request: &Conversation, is_calm: bool) -> Step {
    let usage = Usage { input_tokens: fastrand::u64(..2) * 100, ..Usage::default() };
    let piece = |step: Step, _| step.and_wait(moment()).and_text(fastrand::lowercase());
    let text = (0..2).fold(Step::default().with_usage(usage), piece);
    let calls = (0..fastrand::usize(1..4)).fold(text.clone(), |step, _| with_call(step, request));
    let fails = |step: Step, kind| step.and_error(Error::new(kind, "scripted failure"));
    let after_calls = matches!(request.messages().last(), Some(Message::Results(_)));
    match fastrand::u8(..50) {
        _ if is_calm => text,
        0 | 1 => fails(calls, ErrorKind::Transient),
        2 => fails(Step::default(), ErrorKind::RateLimit),
        3 => fails(text, ErrorKind::Auth),
        4 => fails(Step::default(), ErrorKind::Overflow),
        5 => calls.and_stall(),
        6 => Step::stall(),
        7 => calls.with_stop(Stop::Filtered),
        8 => text.with_stop(Stop::Length),
        _ if request.tools().is_empty() || (after_calls && one_in(2)) || one_in(5) => text,
        _ => calls,
    }
}

impl World {
    pub fn new(witness: Witness) -> Self {
        let calm = Arc::new(AtomicBool::new(false));
        let (told, is_calm) = (witness.clone(), calm.clone());
        let script = Script::from_fn(move |request| {
            told.requested(request);
            reply(request, is_calm.load(Relaxed))
        });
        Self { witness, is_tree: fastrand::bool(), script, calm }
    }

    pub fn calm_down(&self) {
        self.calm.store(true, Relaxed);
    }

    pub fn root(&self) -> Builder {
        let world = self.clone();
        self.pod(None).children(tree::CAPS, move |_, child| {
            world.witness.lock().children.insert(child.name.clone());
            let pod = world.pod(Some(child));
            async {
                dawdle().await;
                Ok(pod)
            }
        })
    }

    fn pod(&self, child: Option<Child>) -> Builder {
        let (world, witness) = (self.clone(), self.witness.clone());
        let ask = OnCall::Ask { question: "May I?".into(), rule: None };
        let prompt_hook = self.hook(OnPrompt::Accept, vec![OnPrompt::Cancel("scripted".into())]);
        Pod::builder(NAME, self.script.model())
            .parallel_calls(2)
            .tools(move |pod| world.tools(pod, child))
            .on_prompt_submit(move |prompt| {
                let (witness, text) = (witness.clone(), prompt.text.clone());
                let decision = belay::call::catch_async(prompt_hook(prompt));
                async move {
                    let decision = decision.await;
                    if let Some(input) = witness.lock().inputs.get_mut(&text) {
                        input.dropped |= !matches!(decision, Ok(OnPrompt::Accept));
                    }
                    decision
                }
            })
            .before_request(self.hook(OnRequest::Send, vec![OnRequest::Add("Note".into())]))
            .before_call(self.hook(OnCall::Allow, vec![OnCall::Deny("No".into()), ask]))
            .after_call(self.hook(OnResult::Keep, vec![OnResult::Pause("scripted".into())]))
            .at_turn_end(self.hook(OnTurnEnd::Finish, vec![OnTurnEnd::GoOn("More".into())]))
    }

    /// A hook that now and then hangs, panics or objects.
    fn hook<In, Out: Clone + Send + Sync + 'static>(
        &self,
        consent: Out,
        objections: Vec<Out>,
    ) -> impl Fn(In) -> BoxFuture<'static, Result<Out>> + use<In, Out> {
        let calm = self.calm.clone();
        move |_| {
            let roll = if calm.load(Relaxed) { usize::MAX } else { fastrand::usize(..100) };
            let decision = objections.get(roll / 4).unwrap_or(&consent).clone();
            Box::pin(async move {
                match roll {
                    98 => pending().await,
                    99 => panic_quietly(),
                    _ if one_in(2) => dawdle().await,
                    _ => {}
                }
                Ok(decision)
            })
        }
    }

    fn tools(&self, pod: &PodContext, child: Option<Child>) -> Vec<AnyTool> {
        let witness = self.witness.clone();
        let plain = tool("plain", "", move |Work { tag, ms }| {
            let (witness, entered) = (witness.clone(), witness.lock().stops.sent);
            async move {
                let _runs = witness.runs(|running| &mut running.calls);
                witness.committed(&tag, entered);
                sleep(Duration::from_millis(ms)).await;
                witness.finished(&tag);
                Ok(())
            }
        });
        let cooperative = BEHAVIOURS.map(|name| {
            let place =
                Place { witness: self.witness.clone(), pod: pod.clone(), child: child.clone() };
            let run = move |work, cx| behave(name, work, cx, place.clone());
            let strategy = if one_in(2) { Strategy::Inline } else { Strategy::Task };
            Tool::cooperative(name, "", run).strategy(strategy).timeout(Duration::from_secs(2))
        });
        let own = [plain].into_iter().chain(cooperative).map(AnyTool::from);
        own.chain(tree::tools(pod).into_iter().filter(|_| self.is_tree)).collect()
    }

    /// A client that reads slowly, from wherever it had got to with the last host.
    pub async fn watch(self, pod: PodHandle) {
        let after = {
            let client = &mut self.witness.lock().client;
            client.provisional.clear();
            client.last_seq()
        };
        let mut events = pod.events_after(after);
        while let Some(event) = events.next().await {
            self.witness.lock().client.show(event.unwrap());
            if one_in(20) {
                dawdle().await;
            }
        }
    }
}

const BEHAVIOURS: [&str; 6] = ["finishes", "waits", "clings", "panics", "floods", "job"];

/// Each call has a tag of its own, so that one that ran twice shows.
fn with_call(step: Step, request: &Conversation) -> Step {
    let delegates = request.tools().iter().any(|tool| tool.name == "spawn");
    let tool = match fastrand::u8(..if delegates { 80 } else { 40 }) {
        _ if delegates && request.messages().len() < 6 && one_in(2) => "spawn",
        0 => "floods",
        1 => "missing",
        2..4 => "panics",
        4..7 => "clings",
        7..10 => "waits",
        10..16 => "job",
        16..28 => "finishes",
        28..40 => "plain",
        40..64 => "spawn",
        64..72 => "send",
        _ => "stop",
    };
    step.then(tool, &format!("{:x}", fastrand::u64(..)), moment().as_millis() as u64)
}

/// Where a call runs.
#[derive(Clone)]
struct Place {
    witness: Witness,
    pod: PodContext,
    child: Option<Child>,
}

async fn behave(how: &str, work: Work, cx: Cx, place: Place) -> Result<()> {
    let Place { witness, pod, child } = place;
    let (_runs, entered) = (witness.runs(|running| &mut running.calls), witness.lock().stops.sent);
    // Deaf to interrupts, so that only the gate stands between a stop and the effect.
    dawdle().await;
    cx.commit()?;
    witness.committed(&work.tag, entered);
    let writes = child.map(|child| Writes::new(&witness, &child));
    let time = Duration::from_millis(work.ms);
    match how {
        "finishes" => sleep(time).await,
        "waits" => return Err(cx.until_interrupted().await.into()),
        "clings" => pending().await,
        "panics" => panic_quietly(),
        // More than a pod keeps for a slow client.
        "floods" => (0..300).for_each(|_| cx.output(".")),
        _ => {
            let runs = witness.runs(|running| &mut running.jobs);
            let job = Task::plain(async move {
                let _runs = (runs, writes);
                sleep(time * 5).await;
                Ok(JobEnd { how: "ended".into(), output: String::new() })
            });
            pod.jobs().start(&work.tag, true, None, job)?;
        }
    }
    witness.finished(&work.tag);
    Ok(())
}

fn panic_quietly() -> ! {
    std::panic::resume_unwind(Box::new("scripted panic"))
}
