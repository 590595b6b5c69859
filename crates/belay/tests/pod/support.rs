//! What the tests share: a pod with a scripted model, tools that log their effects, and readers.

use std::future::pending;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use belay::call::Task;
use belay::journal::Journal;
use belay::model::scripted::{Script, Step};
use belay::model::{Block, Conversation, Message, Part};
use belay::{
    AnyTool, Builder, Cx, Ending, Event, EventKind, Events, Input, JobEnd, Model, Outcome, Pod,
    PodContext, PodHandle, Reason, State, StoredPod, Tool, tool,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::disk::Disk;

pub const NAME: &str = "p";
pub const GRACE: Duration = Duration::from_secs(1);

/// Fails a test that would hang.
pub async fn soon<F: IntoFuture>(future: F) -> F::Output {
    timeout(Duration::from_secs(100), future).await.expect("it never happened")
}

/// In virtual time: lets everything run that can run at once, and be synced.
pub async fn settle() {
    sleep(Duration::from_millis(20)).await;
}

/// In virtual time: long enough for anything that is going to happen by itself.
pub async fn a_day() {
    sleep(Duration::from_hours(24)).await;
}

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Work {
    /// What to log.
    pub tag: String,
    #[serde(default)]
    pub ms: u64,
}

pub fn call(tool: &str, tag: &str) -> Step {
    Step::default().then(tool, tag, 0)
}

pub trait Calls {
    fn then(self, tool: &str, tag: &str, ms: u64) -> Self;
}

impl Calls for Step {
    fn then(self, tool: &str, tag: &str, ms: u64) -> Self {
        self.and_call(tool, json!({"tag": tag, "ms": ms}))
    }
}

/// What tools and hooks have done, in order.
#[derive(Clone, Default)]
pub struct Log(watch::Sender<Vec<String>>);

impl Log {
    pub fn add(&self, entry: impl Into<String>) {
        self.0.send_modify(|log| log.push(entry.into()));
    }

    pub fn all(&self) -> Vec<String> {
        self.0.borrow().clone()
    }

    pub async fn has(&self, entry: &str) {
        let mut log = self.0.subscribe();
        soon(log.wait_for(|log| log.iter().any(|logged| logged == entry))).await.unwrap();
    }

    /// Each logs its tag once it has committed. `work` then takes `ms`; `hang` prints `made` and
    /// waits for an interrupt; `cling` ignores interrupts; `job` starts a job that takes `ms`.
    pub fn tools(&self, pod: &PodContext) -> Vec<AnyTool> {
        let [a, b, c, d] = [(); 4].map(|()| self.clone());
        let work = tool("work", "Works", move |Work { tag, ms }| {
            a.add(&tag);
            async move {
                sleep(Duration::from_millis(ms)).await;
                Ok(format!("did {tag}"))
            }
        });
        let hang = Tool::cooperative("hang", "Hangs", move |Work { tag, .. }, cx: Cx| {
            let log = b.clone();
            async move {
                cx.commit()?;
                cx.output("made");
                log.add(tag);
                Err::<(), _>(cx.until_interrupted().await.into())
            }
        });
        let cling = Tool::cooperative("cling", "Clings", move |Work { tag, .. }, cx: Cx| {
            let log = c.clone();
            async move {
                cx.commit()?;
                log.add(tag);
                pending::<belay::Result<()>>().await
            }
        });
        let jobs = pod.jobs().clone();
        let job = tool("job", "Starts a job", move |Work { tag, ms }| {
            let (log, ended) = (d.clone(), format!("{tag} ended"));
            log.add(&tag);
            let task = Task::plain(async move {
                sleep(Duration::from_millis(ms)).await;
                log.add(ended);
                Ok(JobEnd { how: "exited with status 7".into(), output: "last words".into() })
            });
            std::future::ready(jobs.start(&tag, true, None, task).map_err(Into::into))
        });
        vec![work.into(), hang.into(), cling.into(), job.into()]
    }

    pub fn pod(&self, model: Model, journal: impl Journal) -> Builder {
        let log = self.clone();
        Pod::builder(NAME, model).journal(journal).tools(move |pod| log.tools(pod))
    }
}

type Setup = Arc<dyn Fn(Builder, &Log) -> Builder + Send + Sync>;

/// A pod, and all that outlives its host.
pub struct Rig {
    pub pod: PodHandle,
    pub script: Script,
    pub disk: Disk,
    pub log: Log,
    model: Model,
    setup: Setup,
}

impl Deref for Rig {
    type Target = PodHandle;

    fn deref(&self) -> &PodHandle {
        &self.pod
    }
}

impl Rig {
    pub async fn new(steps: impl IntoIterator<Item = Step>) -> Self {
        Self::with(steps, |pod, _| pod).await
    }

    pub async fn with(
        steps: impl IntoIterator<Item = Step>,
        setup: impl Fn(Builder, &Log) -> Builder + Send + Sync + 'static,
    ) -> Self {
        let script = Script::new(steps);
        Self::start(script.model(), script, setup).await
    }

    pub async fn scripted(script: Script) -> Self {
        Self::start(script.model(), script, |pod, _| pod).await
    }

    pub async fn start(
        model: Model,
        script: Script,
        setup: impl Fn(Builder, &Log) -> Builder + Send + Sync + 'static,
    ) -> Self {
        let (disk, log) = (Disk::default(), Log::default());
        let pod = setup(log.pod(model.clone(), disk.clone()), &log).spawn().await.unwrap();
        Self { pod, script, disk, log, model, setup: Arc::new(setup) }
    }

    pub async fn reopen(&mut self) {
        let pod = self.log.pod(self.model.clone(), self.disk.clone());
        self.pod = (self.setup)(pod, &self.log).spawn().await.unwrap();
    }

    pub async fn restart(&mut self) {
        self.shutdown().await.unwrap();
        self.reopen().await;
    }

    /// The old host is stopped too, but the journal never hears of that.
    pub async fn crash(&mut self) {
        self.disk = self.disk.unplug();
        drop(self.submit(belay::Method::Shutdown {}).await);
        self.reopen().await;
    }

    pub async fn turn(&self, input: impl Into<Input>) -> Ending {
        finish(self, input).await
    }

    pub async fn resumed(&self) -> Ending {
        self.resume().await.unwrap();
        soon(self.quiet()).await.last_turn.unwrap()
    }

    pub fn state(&self) -> State {
        self.status().summary.status
    }

    pub fn inbox(&self) -> Vec<String> {
        self.status().inbox.into_iter().map(|item| item.text).collect()
    }

    pub async fn recorded(&self) -> Vec<EventKind> {
        transcript(self.disk.clone(), NAME).await.into_iter().map(|event| event.kind).collect()
    }

    pub async fn results(&self) -> Vec<(Outcome, String)> {
        let result = |event| match event {
            EventKind::ToolResult { outcome, output, .. } => Some((outcome, output)),
            _ => None,
        };
        self.recorded().await.into_iter().filter_map(result).collect()
    }

    pub async fn outcomes(&self) -> Vec<Outcome> {
        self.results().await.into_iter().map(|(outcome, _)| outcome).collect()
    }

    pub async fn reasons(&self) -> Vec<Reason> {
        let reason = |event| match event {
            EventKind::TurnEnd { reason, .. } => Some(reason),
            _ => None,
        };
        self.recorded().await.into_iter().filter_map(reason).collect()
    }

    /// The messages of the latest request.
    pub fn sent(&self) -> Vec<String> {
        lines(self.script.requests().last().unwrap())
    }
}

pub async fn finish(pod: &PodHandle, input: impl Into<Input>) -> Ending {
    soon(pod.run(input).await.unwrap()).await.unwrap()
}

pub async fn transcript(journal: impl Journal, name: &str) -> Vec<Event> {
    let mut pages = StoredPod::open(journal, name).await.unwrap().transcript(0);
    let mut events = Vec::new();
    while let Some(page) = pages.next_page().await.unwrap() {
        events.extend(page);
    }
    events
}

/// Reads up to and including the first event that is `wanted`.
pub async fn until(events: &mut Events, wanted: impl Fn(&EventKind) -> bool) -> Vec<Event> {
    let mut read: Vec<Event> = Vec::new();
    while !read.last().is_some_and(|event| wanted(&event.kind)) {
        read.push(soon(events.next()).await.unwrap().unwrap());
    }
    read
}

pub fn is_end(event: &EventKind) -> bool {
    matches!(event, EventKind::TurnEnd { .. })
}

pub fn is_text(event: &EventKind) -> bool {
    matches!(event, EventKind::Text { .. })
}

pub fn text_in(events: &[Event]) -> String {
    let texts = events.iter().filter_map(|event| match &event.kind {
        EventKind::Text { text } => Some(text.as_str()),
        _ => None,
    });
    texts.collect()
}

/// A line for each message: the user's text, `< reply [tool]`, or `= result`. A notification is
/// `! text`.
pub fn lines(request: &Conversation) -> Vec<String> {
    let text = |parts: &[Part]| -> String {
        parts.iter().map(|part| if let Part::Text(text) = part { text } else { "image" }).collect()
    };
    let block = |block: &Block| match block {
        Block::Text { text, .. } => format!(" {text}"),
        Block::Call(call) => format!(" [{}]", call.name),
        _ => String::new(),
    };
    let line = |message: &Message| match message {
        Message::User(parts) => match text(parts) {
            text if text.starts_with("<notification") => {
                let inside = text.split_once('\n').unwrap().1.split_once("\n</notification>");
                format!("! {}", inside.unwrap().0)
            }
            text => text,
        },
        Message::Assistant { blocks, .. } => {
            format!("<{}", blocks.iter().map(block).collect::<String>())
        }
        Message::Results(results) => {
            format!("= {}", Vec::from_iter(results.iter().map(|r| text(&r.content))).join(" | "))
        }
    };
    request.messages().iter().map(line).collect()
}

/// A model that answers `ok` to everything.
pub fn agreeable() -> Script {
    Script::from_fn(|_| Step::text("ok"))
}

pub fn ok() -> Step {
    Step::text("ok")
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}
