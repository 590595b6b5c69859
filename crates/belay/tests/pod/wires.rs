//! A pod on each real wire, against a loopback server.

use std::future::ready;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use belay::model::scripted::Step;
use belay::model::{Image, ModelOptions};
use belay::{EventKind, Input, Model, Output, Reason};
use serde_json::{Value, json};

use crate::server::{End, Reply, Server};
use crate::streams;
use crate::support::*;

const WIRES: [&str; 4] = ["anthropic", "openai", "openai-chat", "gemini"];

fn open(wire: &str, server: &Server) -> Model {
    let options = ModelOptions {
        model: Some(format!("{wire}/test")),
        base_url: Some(format!("{}/v1", server.origin)),
        max_retries: Some(0),
        ..ModelOptions::default()
    };
    Model::open_with(&options, |_| None).unwrap()
}

/// Its `read` and `list`, which [`streams::rich`] calls, succeed and hang.
async fn pod_on(wire: &str, server: &Server) -> Rig {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Any {}
    Rig::start(open(wire, server), agreeable(), |pod, _| {
        let read = belay::tool("read", "Reads", |Any {}| async { Ok("contents") });
        let list =
            belay::tool("list", "Lists", |Any {}| std::future::pending::<belay::Result<()>>());
        pod.system("Be brief.").tool(read).tool(list)
    })
    .await
}

/// Runs a turn until `reply` has brought about the event that is `wanted`.
async fn begin(rig: &Rig, server: &Server, reply: Reply, wanted: fn(&EventKind) -> bool) {
    server.serve(reply);
    let mut events = rig.events();
    rig.run("Go on").await.unwrap();
    until(&mut events, wanted).await;
}

async fn begin_calls(rig: &Rig, wire: &str, server: &Server) {
    let calls = Reply::stream(streams::sse(streams::rich(wire)));
    begin(rig, server, calls, |event| matches!(event, EventKind::ToolResult { .. })).await;
    server.serve(Reply::stream(streams::text(wire, "Fine")));
}

/// What the server was sent, also saved for `check_requests.py` if `BELAY_DUMP_REQUESTS` is set.
fn bodies(wire: &str, server: &Server) -> Vec<Value> {
    let requests = server.state.borrow().requests.clone();
    if let Some(folder) = std::env::var_os("BELAY_DUMP_REQUESTS") {
        let folder = Path::new(&folder).join(wire);
        std::fs::create_dir_all(&folder).unwrap();
        for request in &requests {
            let mut hasher = DefaultHasher::new();
            request.body.hash(&mut hasher);
            std::fs::write(folder.join(format!("pod-{:x}.json", hasher.finish())), &request.body)
                .unwrap();
        }
    }
    requests.iter().map(|request| request.json()).collect()
}

/// A body as a provider's cache sees it: the fixed part, and then each block with its role.
fn blocks(body: &Value) -> Vec<Value> {
    let mut fixed = body.clone();
    let history = ["messages", "input", "contents"].map(|field| fixed[field].take());
    let mut blocks = vec![fixed];
    for entry in history.iter().filter_map(Value::as_array).flatten() {
        match entry["content"].as_array().or(entry["parts"].as_array()) {
            Some(parts) => blocks.extend(parts.iter().map(|part| {
                let mut part = part.clone();
                // It marks the end of the prefix, so it moves.
                part.as_object_mut().unwrap().shift_remove("cache_control");
                json!([entry["role"], part])
            })),
            None => blocks.push(entry.clone()),
        }
    }
    blocks
}

#[tokio::test]
async fn each_request_extends_the_one_before_across_pause_cancel_restart_and_crash() {
    for wire in WIRES {
        let server = Server::start([Reply::stream("")]).await;
        let mut rig = pod_on(wire, &server).await;
        let partial = || Reply::stream(streams::begun(wire, "Hal")).then(End::Hang);

        begin_calls(&rig, wire, &server).await;
        rig.pause().await.unwrap();
        assert_eq!(rig.resumed().await.answer, "Fine");
        begin(&rig, &server, partial(), is_text).await;
        rig.cancel().await.unwrap();
        soon(server.until(|state| state.closed > 0)).await;
        begin_calls(&rig, wire, &server).await;
        rig.cancel().await.unwrap();
        begin(&rig, &server, partial(), is_text).await;
        rig.restart().await;
        begin_calls(&rig, wire, &server).await;
        rig.crash().await;
        rig.notify("News").await.unwrap();
        assert_eq!(rig.resumed().await.answer, "Fine");

        let bodies = bodies(wire, &server);
        assert_eq!(bodies.len(), 7);
        for pair in bodies.windows(2) {
            let (earlier, later) = (blocks(&pair[0]), blocks(&pair[1]));
            assert_eq!(earlier, later[..earlier.len()], "{wire}");
            assert!(later.len() > earlier.len());
        }
        assert_has(&bodies[6], "SIG0");
    }
}

#[tokio::test]
async fn a_pod_goes_on_after_a_change_of_vendor_and_a_compaction() {
    for (from, to) in WIRES.into_iter().flat_map(|from| WIRES.map(|to| (from, to))) {
        let first = Server::start([Reply::stream("")]).await;
        let second = Server::start([Reply::stream(streams::text(to, "Fine"))]).await;
        let rig = pod_on(from, &first).await;
        begin_calls(&rig, from, &first).await;
        rig.pause().await.unwrap();
        rig.set_model(open(to, &second)).await.unwrap();
        assert_eq!(rig.resumed().await.answer, "Fine");
        rig.compact().await.unwrap();
        soon(rig.quiet()).await;
        assert_eq!(rig.turn("And now?").await.reason, Reason::Finished);

        let [changed, summary, compacted] = bodies(to, &second).try_into().unwrap();
        assert_eq!(changed.to_string().contains("SIG0"), from == to, "{from} to {to}");
        assert_eq!(summary.get("tools"), None);
        assert_has(&compacted, "was compacted");
    }
}

#[tokio::test]
async fn images_in_a_prompt_and_a_result_reach_every_wire_after_a_restart() {
    let [asked, shown] = [&b"asked"[..], b"shown"].map(|file| Image::new("image/png", file));
    for wire in WIRES {
        let server = Server::start([Reply::stream(streams::text(wire, "Fine"))]).await;
        let output = Output(vec!["A chart".into(), shown.clone().into()]);
        let mut rig = Rig::with([call("look", "a"), ok()], move |pod, _| {
            let output = output.clone();
            pod.tool(belay::tool("look", "Looks", move |_: Work| ready(Ok(output.clone()))))
        })
        .await;
        rig.turn(Input { images: vec![asked.clone()], .."Compare".into() }).await;
        rig.restart().await;
        rig.set_model(open(wire, &server)).await.unwrap();
        rig.turn("And now?").await;
        let body = bodies(wire, &server).remove(0);
        assert_has(&body, &asked.data);
        assert_has(&body, &shown.data);
    }
}

#[tokio::test]
async fn reasoning_that_was_cut_before_its_signature_is_not_replayed() {
    let mut events = streams::rich("anthropic")[..7].to_vec();
    events.push(streams::start(1, json!({"type": "thinking", "thinking": ""})));
    events.push(streams::delta(1, "thinking", "FRAGMENT"));
    let server = Server::start([Reply::stream("")]).await;
    let rig = pod_on("anthropic", &server).await;
    begin_calls(&rig, "anthropic", &server).await;
    rig.cancel().await.unwrap();
    let stalls = Reply::stream(streams::sse(events)).then(End::Hang);
    begin(&rig, &server, stalls, |event| json!(event).to_string().contains("FRAGMENT")).await;
    rig.cancel().await.unwrap();
    server.serve(Reply::stream(streams::text("anthropic", "Fine")));
    rig.turn("Go on").await;

    let last = bodies("anthropic", &server).pop().unwrap();
    let signed = json!({"type": "thinking", "thinking": "Hmm, so", "signature": "SIG0"});
    assert_eq!(last["messages"][1]["content"][0], signed);
    assert!(!last.to_string().contains("FRAGMENT"));
}

/// Needs a real server, such as llama.cpp, whose context holds 4,096 tokens.
#[tokio::test]
#[ignore = "needs BELAY_LIVE_URL"]
async fn a_real_overflow_is_recovered_from() {
    for wire in &WIRES[..3] {
        let options = ModelOptions {
            model: Some(format!("{wire}/test")),
            base_url: Some(std::env::var("BELAY_LIVE_URL").unwrap()),
            max_output_tokens: Some(16),
            ..ModelOptions::default()
        };
        let rig = Rig::new([Step::text("One more word. ".repeat(1100))]).await;
        rig.turn("Ramble").await;
        rig.set_model(Model::open(&options).unwrap()).await.unwrap();
        let ending = rig.run("Say hello").await.unwrap().await.unwrap();
        assert_eq!(ending.reason, Reason::Finished, "{wire}: {ending:?}");
        let recorded = rig.recorded().await;
        assert!(recorded.iter().any(|event| matches!(event, EventKind::Compaction { .. })));
    }
}
