//! What a cluster costs, on servers and three worker processes of its own. It fails if it misses a
//! target. `.ci/cluster` runs it.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a benchmark")]

#[path = "../../../benches/measure.rs"]
mod measure;
#[path = "../tests/cluster/servers.rs"]
mod servers;

use std::future::pending;
use std::process::{Child, Command, ExitCode};
use std::time::{Duration, Instant};

use belay::model::scripted::{Script, Step};
use belay::socket::{Client, Subscription};
use belay::{Builder, EventKind, Input, Method, Pod, Sqlite, tool};
use belay_temporal::{Cluster, Opening, Worker};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use self::measure::report;
use self::servers::{Servers, connect};

const STEPS: usize = 200;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Anything {}

/// A pod named `steps…` makes that many quick calls. Any other asks where it is, and then hangs.
fn describe(name: &str) -> Builder {
    let counts = name.starts_with("steps");
    let script = Script::from_fn(move |asked| match (counts, asked.messages().len() / 2) {
        (true, step) if step < STEPS => Step::call("pid", json!({ "step": step })),
        (false, 0) => Step::call("pid", json!({})),
        (false, 1) => Step::call("hang", json!({})),
        _ => Step::text("done"),
    });
    Pod::builder(name, script.unrecorded().model())
        .tool(tool("pid", "", |_: Anything| async { Ok(std::process::id().to_string()) }))
        .tool(tool("hang", "", |_: Anything| pending::<anyhow::Result<String>>()))
}

struct Process(Child);

impl Process {
    fn worker(servers: &Servers) -> Self {
        let mut worker = Command::new(std::env::current_exe().unwrap());
        Self(
            worker
                .args(["worker", &servers.postgres.url(), &servers.temporal.address()])
                .spawn()
                .unwrap(),
        )
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

async fn time<T, E: std::fmt::Debug>(work: impl Future<Output = Result<T, E>>) -> Duration {
    let began = Instant::now();
    work.await.unwrap();
    began.elapsed()
}

async fn turn(pod: &mut Client) -> Duration {
    time(pod.request(&Method::Run(Input { wait: true, ..Input::from("go") }))).await
}

/// Starts a pod, and gives it and the id of its worker once its call hangs.
async fn hanging(cluster: &Cluster, name: &str) -> (Client, u32) {
    let mut pod = cluster.start(name, Value::Null).await.unwrap();
    let watcher = cluster.client(name).await.unwrap().unwrap();
    let mut events: Subscription = watcher.subscribe(None).await.unwrap();
    pod.request(&Method::Run("go".into())).await.unwrap();
    let mut pid = 0;
    loop {
        match events.next().await.unwrap().unwrap().kind {
            EventKind::ToolResult { output, .. } => pid = output.parse().unwrap(),
            EventKind::ToolCall { name, .. } if name == "hang" => return (pod, pid),
            _ => {}
        }
    }
}

/// Turn about, so that both meet the same load.
async fn steps(cluster: &Cluster) -> Duration {
    let home = tempfile::tempdir().unwrap();
    let journal = Sqlite::open(home.path().join("pods.db")).unwrap();
    let (mut local, mut remote) = (Vec::new(), Vec::new());
    for name in (0..9).map(|round| format!("steps-{round}")) {
        let pod = describe(&name).journal(journal.clone()).spawn().await.unwrap();
        local.push(time(async { pod.run("go").await?.await }).await / STEPS as u32);
        let mut pod = cluster.start(&name, Value::Null).await.unwrap();
        remote.push(turn(&mut pod).await / STEPS as u32);
        assert_eq!(pod.status().await.unwrap().summary.spend.steps, STEPS as u64 + 1);
    }
    let local = report("step, on SQLite", local).0;
    report("step, in the cluster", remote).0.saturating_sub(local)
}

async fn cancels(cluster: &Cluster) -> Duration {
    let (mut cancels, mut pods) = (Vec::new(), Vec::new());
    for round in 0..51 {
        let (mut pod, _) = hanging(cluster, &format!("cancel-{round}")).await;
        cancels.push(time(pod.request(&Method::Cancel { turn: None, call: None })).await);
        pods.push(pod);
    }
    // Until the last of them has left its worker.
    tokio::time::sleep(Duration::from_secs(3)).await;
    let mut wakes = Vec::new();
    for pod in &mut pods {
        wakes.push(turn(pod).await);
    }
    report("turn of a sleeping pod", wakes);
    report("cancel, until its reply", cancels).0
}

/// From the signal until the turn has finished on another worker.
async fn fail_overs(
    servers: &Servers,
    workers: &mut [Process],
    how: &str,
    signal: Signal,
) -> Duration {
    let (cluster, mut samples) = (servers.cluster().await, Vec::new());
    for round in 0..7 {
        let (mut pod, pid) = hanging(&cluster, &format!("{how}-{round}")).await;
        // At all stages of the heartbeat.
        tokio::time::sleep(Duration::from_millis(1000 + 150 * round)).await;
        let worker = workers.iter_mut().find(|worker| worker.0.id() == pid).unwrap();
        kill_process(Pid::from_child(&worker.0), signal).unwrap();
        samples.push(time(pod.quiet()).await);
        assert_eq!(pod.status().await.unwrap().last_turn.unwrap().answer, "done");
        *worker = Process::worker(servers);
    }
    report(&format!("fail-over, worker {how}"), samples).1
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    if let [_, role, postgres, temporal] = &*Vec::from_iter(std::env::args())
        && role == "worker"
    {
        let open = |Opening { name, .. }| async move { Ok(describe(&name)) };
        Worker::new(connect(postgres, temporal).await, open).run(pending::<()>()).await.unwrap();
    }
    let servers = Servers::start();
    let (cluster, mut workers) =
        (servers.cluster().await, [(); 3].map(|()| Process::worker(&servers)));
    let (step, cancel) = (steps(&cluster).await, cancels(&cluster).await);
    let killed = fail_overs(&servers, &mut workers, "killed", Signal::KILL).await;
    let frozen = fail_overs(&servers, &mut workers, "frozen", Signal::STOP).await;
    let targets = [
        ("a step's extra cost", step, Duration::from_millis(5)),
        ("the median cancel", cancel, Duration::from_millis(100)),
        ("the worst fail-over", killed.max(frozen), Duration::from_secs(10)),
    ];
    let missed = targets.iter().filter(|(_, took, target)| took > target);
    let missed =
        missed.inspect(|(what, took, target)| println!("{what} is {took:.2?}, over {target:?}"));
    if missed.count() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
