//! An embedder's workers, each on a runtime of its own that a test can pull away.

use std::fmt::Display;
use std::sync::Arc;
use std::thread::JoinHandle;

use belay::model::scripted::{Script, Step};
use belay::socket::{Client, Subscription};
use belay::{
    AnyTool, Builder, Caps, Cx, EventKind, Input, Method, NewChild, Outcome, Pod, PodContext,
    StoredPod, tool,
};
use belay_temporal::{Cluster, Opening, Worker};
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};

use crate::servers::{PATIENCE, Server, Servers, connect};

pub struct Rig {
    pub cluster: Cluster,
    pub script: Script,
    /// The label of each call that began.
    pub began: watch::Sender<Vec<String>>,
    workers: Vec<(oneshot::Sender<bool>, JoinHandle<()>)>,
    pub servers: Servers,
}

/// `hang` never returns, `work` does at once, and `delegate` spawns a child.
pub fn call(tool: &str, label: &str) -> Step {
    Step::call(tool, json!({ "label": label }))
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Labelled {
    label: String,
}

fn describe(name: &str, script: &Script, began: &watch::Sender<Vec<String>>) -> Builder {
    let noted = |name, hangs| {
        let began = began.clone();
        tool(name, "", move |Labelled { label }| {
            began.send_modify(|all| all.push(label));
            async move { if hangs { std::future::pending().await } else { Ok("done") } }
        })
    };
    let delegate = |pod: &PodContext| {
        let children = pod.children();
        let spawn = move |Labelled { label }, cx: Cx| {
            let (children, task) = (children.clone(), "a task".into());
            async move {
                children.spawn(&cx, NewChild { name: label, task, ..NewChild::default() }).await
            }
        };
        vec![AnyTool::from(belay::Tool::cooperative("delegate", "", spawn))]
    };
    let pod = Pod::builder(name, script.model());
    pod.tool(noted("hang", true)).tool(noted("work", false)).tools(delegate)
}

impl Rig {
    /// With one worker, which has room for one tree.
    pub async fn new(script: Script) -> Self {
        let (servers, began) = (Servers::start(), watch::Sender::default());
        let cluster = servers.cluster().await;
        let mut rig = Self { cluster, script, began, workers: Vec::new(), servers };
        rig.add_worker();
        rig
    }

    pub fn add_worker(&mut self) {
        let (postgres, temporal) = (self.servers.postgres.url(), self.servers.temporal.address());
        let parts = Arc::new((self.script.clone(), self.began.clone()));
        let open = move |Opening { name, args, .. }| {
            let (root, parts) = (describe(&name, &parts.0, &parts.1), parts.clone());
            async move {
                anyhow::ensure!(args != Some("refuse".into()), "the worker refuses");
                Ok(root.children(Caps::default(), move |_, child| {
                    std::future::ready(Ok(describe(&child.name, &parts.0, &parts.1)))
                }))
            }
        };
        let (end, ended) = oneshot::channel();
        let work = async move || {
            let (shut_down, shutdown) = oneshot::channel::<()>();
            let worker = Worker::new(connect(&postgres, &temporal).await, open).max_pods(1);
            let crashes = async {
                let gently = ended.await.unwrap_or(false);
                gently.then(|| drop(shut_down)).is_none()
            };
            tokio::select! {
                biased;
                true = crashes => {}
                ran = worker.run(shutdown) => ran.unwrap(),
            }
        };
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(work());
        });
        self.workers.push((end, thread));
    }

    /// Ends the only worker, in order or as a crash would.
    pub fn end_worker(&mut self, gently: bool) {
        let (end, thread) = self.workers.remove(0);
        end.send(gently).unwrap();
        thread.join().unwrap();
    }

    pub async fn start(&self, pod: &str) -> Client {
        soon(self.cluster.start(pod, Value::Null)).await.unwrap()
    }

    pub async fn client(&self, pod: &str) -> Client {
        self.cluster.client(pod).await.unwrap().unwrap()
    }

    pub async fn has_begun(&self, label: &str) {
        let mut began = self.began.subscribe();
        soon(began.wait_for(|all| all.iter().any(|it| it == label))).await.unwrap();
    }

    pub async fn recorded(&self, pod: &str) -> Vec<EventKind> {
        let stored = StoredPod::open(self.cluster.journal().clone(), pod).await.unwrap();
        let (mut transcript, mut all) = (stored.transcript(0), Vec::new());
        while let Some(page) = transcript.next_page().await.unwrap() {
            all.extend(page.into_iter().map(|event| event.kind));
        }
        all
    }

    pub async fn outcomes(&self, pod: &str) -> Vec<Outcome> {
        let outcome = |kind| match kind {
            EventKind::ToolResult { outcome, .. } => Some(outcome),
            _ => None,
        };
        self.recorded(pod).await.into_iter().filter_map(outcome).collect()
    }

    /// What entered its history from outside.
    pub async fn heard(&self, pod: &str) -> Vec<String> {
        let text = |kind| match kind {
            EventKind::User { text, .. } | EventKind::Notification { text, .. } => Some(text),
            _ => None,
        };
        self.recorded(pod).await.into_iter().filter_map(text).collect()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        for (end, thread) in self.workers.drain(..) {
            drop(end);
            let _ = thread.join();
        }
    }
}

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it hangs")
}

pub async fn tell(client: &mut Client, method: Method) {
    soon(client.request(&method)).await.unwrap();
}

pub fn run(text: &str) -> Method {
    Method::Run(text.into())
}

pub async fn ask(client: &mut Client, text: &str) -> String {
    let method = Method::Run(Input { wait: true, ..text.into() });
    soon(client.request(&method)).await.unwrap().ending.unwrap().answer
}

/// The text of events, up to the first for which `is_last` holds, given it and the text so far.
pub async fn text_until(
    events: &mut Subscription,
    is_last: impl Fn(&EventKind, &str) -> bool,
) -> String {
    let mut all = String::new();
    loop {
        let kind = soon(events.next()).await.unwrap().unwrap().kind;
        if let EventKind::Text { text } = &kind {
            all += text;
        }
        if is_last(&kind, &all) {
            return all;
        }
    }
}

pub async fn execute(postgres: &Server, sql: &str) {
    let (client, connection) =
        tokio_postgres::connect(&postgres.url(), tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    client.batch_execute(sql).await.unwrap();
}

#[track_caller]
pub fn assert_has(text: impl Display, words: &str) {
    assert!(text.to_string().contains(words), "no {words:?} in: {text}");
}
