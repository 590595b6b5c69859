//! The socket, with the Rust client and with raw lines.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use belay::model::scripted::{Script, Step};
use belay::socket::{Client, protocol_schema};
use belay::{
    Address, ErrorKind, Event, Input, Method, PodHandle, Reason, RuntimeDir, Sqlite, State,
    StoredPod,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use crate::support::*;

struct Host {
    pod: PodHandle,
    log: Log,
    journal: Sqlite,
    socket: PathBuf,
    home: TempDir,
}

impl Host {
    async fn new(script: &Script) -> Self {
        Self::in_folder(script, "run").await
    }

    async fn in_folder(script: &Script, folder: &str) -> Self {
        let (home, log) = (TempDir::new().unwrap(), Log::default());
        let journal = Sqlite::open(home.path().join("pods.db")).unwrap();
        let dir = RuntimeDir::lock(home.path().join(folder)).unwrap();
        let pod = log.pod(script.model(), journal.clone()).runtime_dir(dir).spawn().await.unwrap();
        let socket = Address::read(&home.path().join(folder)).unwrap().socket;
        Self { pod, log, journal, socket, home }
    }

    async fn client(&self) -> Client {
        Client::connect(&self.socket).await.unwrap()
    }

    async fn raw(&self) -> Raw {
        Raw(BufReader::new(UnixStream::connect(&self.socket).await.unwrap()))
    }
}

struct Raw(BufReader<UnixStream>);

impl Raw {
    async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.write_all(bytes.as_ref()).await.unwrap();
    }

    async fn read(&mut self) -> Value {
        let mut line = String::new();
        soon(self.0.read_line(&mut line)).await.unwrap();
        serde_json::from_str(&line).unwrap()
    }
}

fn line(id: u64, method: &str, params: Value) -> String {
    format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
}

async fn through_turn(client: Client, after: Option<u64>) -> impl Future<Output = Vec<Event>> {
    let mut subscription = client.subscribe(after).await.unwrap();
    async move {
        let mut events: Vec<Event> = Vec::new();
        while !events.last().is_some_and(|event| is_end(&event.kind)) {
            events.push(soon(subscription.next()).await.unwrap().unwrap());
        }
        events
    }
}

#[tokio::test]
async fn many_clients_see_one_turn_and_any_can_shut_the_pod_down() {
    let host = Host::new(&Script::new([call("work", "a"), Step::text("Done.")])).await;
    let mut watchers = Vec::new();
    for _ in 0..50 {
        watchers.push(through_turn(host.client().await, None).await);
    }
    let mut client = host.client().await;
    let done = client.request(&Method::Run(Input { wait: true, .."go".into() })).await.unwrap();
    assert_eq!((done.status, done.ending.unwrap().answer), (State::Idle, "Done.".into()));
    for watcher in watchers {
        assert_eq!(text_in(&watcher.await), "Done.");
    }
    assert_eq!(client.quiet().await.unwrap(), host.pod.status());
    assert_eq!(client.request(&Method::Resume {}).await.unwrap_err().kind(), ErrorKind::WrongState);

    assert_eq!(client.request(&Method::Shutdown {}).await.unwrap().status, State::Stopped);
    soon(client.closed()).await;
    assert_eq!(Client::connect(&host.socket).await.unwrap_err().kind(), ErrorKind::Stopped);
}

#[tokio::test]
async fn requests_take_effect_in_the_order_sent() {
    let host = Host::new(&Script::from_fn(|_| Step::stall())).await;
    let mut raw = host.raw().await;
    let run = line(1, "run", json!({"text": "go", "wait": true}));
    raw.write(run + &line(2, "cancel", Value::Null)).await;
    let mut replies = [raw.read().await, raw.read().await];
    replies.sort_by_key(|reply| reply["id"].as_u64());
    assert_eq!(replies[0]["result"]["ending"]["reason"], "cancelled");
    assert_eq!(replies[1], json!({"jsonrpc": "2.0", "id": 2, "result": {"status": "idle"}}));
}

#[tokio::test]
async fn what_a_client_sent_before_it_left_takes_effect() {
    let host = Host::new(&Script::new([call("hang", "a")])).await;
    host.raw().await.write(r#"{"method": "run", "params": {"text": "go"}}"#).await;
    host.log.has("a").await;
}

#[tokio::test]
async fn a_client_that_stops_reading_delays_nobody_and_catches_up() {
    const PIECE: &str = "0123456789abcdef";
    let piece = PIECE.repeat(256);
    let flood = (0..400)
        .fold(Step::default(), |step, _| step.and_text(&piece).and_wait(Duration::from_millis(5)));
    let host = Host::new(&Script::new([flood.and_text("end").and_stall()])).await;
    let slow = through_turn(host.client().await, None).await;
    let mut events = host.pod.events();
    host.pod.run("go").await.unwrap();
    until(&mut events, |event| json!(event)["text"].as_str().is_some_and(|t| t.ends_with("end")))
        .await;

    let paused = host.client().await.request(&Method::Pause { gentle: false }).await.unwrap();
    assert_eq!(paused.status, State::Paused);
    assert!(text_in(&slow.await) == piece.repeat(400) + "end");
}

#[tokio::test]
async fn a_client_that_stops_reading_can_still_stop_the_pod() {
    let host =
        Host::new(&Script::new([Step::text("x".repeat(4 << 20)).then("hang", "a", 0)])).await;
    let mut raw = host.raw().await;
    raw.write(line(1, "subscribe", json!({}))).await;
    let turn = host.pod.run("go").await.unwrap();
    host.log.has("a").await;
    raw.write(line(2, "cancel", json!({}))).await;
    assert_eq!(soon(turn).await.unwrap().reason, Reason::Cancelled);
    raw.write(line(3, "shutdown", json!({}))).await;
    soon(host.pod.stopped()).await.unwrap();
}

#[tokio::test]
async fn a_bad_line_gets_a_clear_error_and_disturbs_nothing() {
    let host = Host::new(&agreeable()).await;
    let (mut raw, before) = (host.raw().await, host.pod.status());
    let cases = [
        (b"{not json\n".to_vec(), -32700, "as JSON"),
        (b"\"\xff\"\n".to_vec(), -32700, "as JSON"),
        ([vec![b'['; 100_000], vec![b'\n']].concat(), -32700, "recursion limit"),
        (b"[1]\n".to_vec(), -32600, "one JSON object"),
        (b"{\"id\": 1}\n".to_vec(), -32600, "no method"),
        (line(1, "fly", json!({})).into(), -32601, "fly"),
        (line(1, "run", json!({})).into(), -32602, "text"),
        (line(1, "run", json!({"text": " "})).into(), -32602, "empty"),
        (line(1, "run", json!({"text": "a", "mode": "now"})).into(), -32602, "steer"),
        (line(1, "pause", json!({"gentel": true})).into(), -32602, "gentel"),
        (line(1, "configure", json!({"max_steps": "x"})).into(), -32602, "max_steps"),
        (line(1, "approve", json!({"id": "9"})).into(), -32000, "no question"),
        ([vec![b'x'; belay::rpc::MAX_LINE + 9], vec![b'\n']].concat(), -32600, "over 32 MiB"),
    ];
    for (bytes, code, cause) in cases {
        raw.write(bytes).await;
        let error = raw.read().await["error"].take();
        assert_eq!(error["code"], code, "{error}");
        assert_has(&error["message"], cause);
    }
    raw.write(format!("\r\n{}\r\n", json!({"id": "s", "method": "status"}))).await;
    assert_eq!(raw.read().await["result"], json!(before));

    raw.write(r#"{"id": 1, "method": "run", "params": {"te"#).await;
    assert_eq!(host.client().await.status().await.unwrap(), before);
    raw.0.shutdown().await.unwrap();
    assert_eq!(raw.read().await["error"]["code"], -32700);
    assert_eq!(host.pod.status(), before);
}

#[tokio::test]
async fn mail_for_a_live_pod_is_delivered_once() {
    let script = agreeable();
    let host = Host::new(&script).await;
    let stored = StoredPod::open(host.journal.clone(), NAME).await.unwrap();
    stored.notify("posted".into(), None).await.unwrap();
    let mut client = host.client().await;
    for _ in 0..2 {
        client.request(&Method::Collect {}).await.unwrap();
        client.quiet().await.unwrap();
    }
    assert_eq!(Vec::from_iter(script.requests().iter().map(lines)), [["! posted"]]);
}

#[tokio::test]
async fn only_the_owner_can_reach_the_socket_or_the_journal() {
    let open_to_others = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o077;
    // The second is too long for a socket's address.
    for folder in ["run".to_owned(), "long".repeat(40)] {
        let host = Host::in_folder(&agreeable(), &folder).await;
        host.client().await.status().await.unwrap();
        let files = [&folder, "pods.db", "pods.db-wal"].map(|name| host.home.path().join(name));
        for path in files.iter().map(PathBuf::as_path).chain(host.socket.ancestors().take(2)) {
            assert_eq!(open_to_others(path), 0, "{}", path.display());
        }
        host.pod.shutdown().await.unwrap();
        assert!(!host.socket.exists());
    }
}

#[tokio::test]
async fn a_runtime_dir_has_one_host_and_needs_no_cleaning() {
    let host = Host::new(&agreeable()).await;
    let dir = host.home.path().join("run");
    assert_eq!(RuntimeDir::lock(&dir).unwrap_err().kind(), ErrorKind::Owned);
    let address = std::fs::read(dir.join("host.json")).unwrap();
    host.pod.shutdown().await.unwrap();

    // What a host that was killed leaves behind.
    std::fs::write(dir.join("host.json"), address).unwrap();
    drop(std::os::unix::net::UnixListener::bind(&host.socket).unwrap());
    let pod = host.log.pod(agreeable().model(), host.journal.clone());
    let _pod = pod.runtime_dir(RuntimeDir::lock(&dir).unwrap()).spawn().await.unwrap();
    assert_eq!(host.client().await.status().await.unwrap().summary.status, State::Idle);
}

#[test]
fn the_published_schema_is_the_generated_one() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/protocol.schema.json");
    let generated = format!("{:#}\n", protocol_schema());
    if std::env::var_os("BELAY_UPDATE_SCHEMA").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    let published = std::fs::read_to_string(path).unwrap();
    assert!(published == generated, "run this test with BELAY_UPDATE_SCHEMA=1");
}

#[tokio::test]
async fn a_client_too_many_is_told_so() {
    // Each connection takes two descriptors of this process.
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: Some(limit.maximum.unwrap_or(4096)), ..limit })
        .unwrap();
    let (host, mut clients) = (Host::new(&agreeable()).await, Vec::new());
    for _ in 0..512 {
        let mut client = host.client().await;
        client.status().await.unwrap();
        clients.push(client);
    }
    assert_has(&host.raw().await.read().await["error"]["message"], "the pod has 512 clients");
    clients[0].request(&Method::Shutdown {}).await.unwrap();
}

#[tokio::test]
async fn a_line_of_too_many_values_is_refused_but_not_one_of_as_many_commas() {
    let host = Host::new(&agreeable()).await;
    let (mut raw, many) = (host.raw().await, json!(vec![0; 250_000]));
    raw.write(line(1, "configure", json!({ "many": many }))).await;
    assert_has(&raw.read().await["error"]["message"], "over 250000 values");
    raw.write(line(2, "notify", json!({ "text": format!("\\\"{many}") }))).await;
    assert_eq!(raw.read().await["result"]["input"], 1);
}
