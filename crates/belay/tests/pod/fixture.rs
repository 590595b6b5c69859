//! A journal that an earlier build wrote, which every later one must open whole.
//!
//! For a new schema, raise `VERSION`, run the ignored test, and go on testing the old file too.

use std::path::{Path, PathBuf};

use belay::hooks::OnCall;
use belay::model::scripted::{Script, Step};
use belay::model::{self, Block, Image, Message, Native, Usage};
use belay::{
    Builder, Caps, EventKind, Input, Limits, NewChild, Pod, Sqlite, State, StoredPod, Tool,
};
use serde_json::json;
use tempfile::TempDir;

use crate::support::*;

const VERSION: u32 = 1;

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/pod/fixtures/v{VERSION}.db"))
}

fn pod(script: &Script, journal: &Sqlite, log: &Log) -> Builder {
    let pod = log.pod(script.model(), journal.clone()).system("Be brief.");
    pod.children(Caps::default(), async |_, _| Ok(Pod::builder("", agreeable().model())))
        .before_call(async |call| match call.arguments["tag"] == "risky" {
            true => Ok(OnCall::Ask { question: "May I?".into(), rule: Some("risks".into()) }),
            false => Ok(OnCall::Allow),
        })
        .tools(|pod| {
            let pod = pod.clone();
            let spawn = Tool::cooperative("spawn", "Spawns", move |Work { tag, .. }, cx| {
                pod.set_memo("spawned", tag.as_str().into());
                let (name, task, scope) = (tag, "Help".into(), vec!["/src".into()]);
                let (children, child) =
                    (pod.children(), NewChild { name, task, scope, ..NewChild::default() });
                async move { children.spawn(&cx, child).await }
            });
            vec![spawn.into()]
        })
}

fn signed() -> Block {
    Block::Reasoning { text: "Hmm".into(), native: Some(Native::new(json!({"signature": "SIG"}))) }
}

fn picture() -> Image {
    Image::new("image/png", b"picture")
}

#[tokio::test]
#[ignore = "writes the fixture"]
async fn write() {
    let usage = Usage { input_tokens: 70, output_tokens: 7, ..Usage::default() };
    let reset = model::Error::new(model::ErrorKind::Transient, "reset");
    let script = Script::new([
        Step::error(reset).with_usage(usage),
        call("spawn", "c"),
        Step::text("Waiting.").and_wait(GRACE),
        Step::text("It helped. ".repeat(50)),
        Step::text("A child helped."),
        Step::stall(),
        Step::default().and_block(signed()).and_text("Starting.").then("job", "server", 1 << 30),
        call("work", "a").then("work", "risky", 0).with_usage(usage),
    ]);
    assert!(!fixture().exists(), "a fixture is never written again");
    let (journal, limits) =
        (Sqlite::open(fixture()).unwrap(), Limits { max_steps: Some(99), ..Limits::default() });
    let pod = pod(&script, &journal, &Log::default()).limits(limits).spawn().await.unwrap();
    finish(&pod, "Delegate").await;
    soon(pod.quiet()).await;
    pod.compact().await.unwrap();
    soon(pod.quiet()).await;
    let mistake = pod.run("Oops").await.unwrap().input().unwrap();
    soon(script.requested(6)).await;
    pod.cancel().await.unwrap();
    pod.withdraw(mistake).await.unwrap();
    let mut events = pod.events();
    pod.run(Input { images: vec![picture()], .."Serve ".into() }).await.unwrap();
    until(&mut events, |event| matches!(event, EventKind::Approval(_))).await;
    pod.run("Queued").await.unwrap();
    pod.notify_once("key", "News").await.unwrap();
    pod.shutdown().await.unwrap();
    let stored = StoredPod::open(journal.clone(), NAME).await.unwrap();
    stored.notify("Mail".into(), None).await.unwrap();
    journal.close().await;
}

#[tokio::test]
async fn it_opens_whole_and_goes_on_where_it_was() {
    let home = TempDir::new().unwrap();
    std::fs::copy(fixture(), home.path().join("pods.db")).unwrap();
    let journal = Sqlite::open(home.path().join("pods.db")).unwrap();
    let events =
        [transcript(journal.clone(), NAME).await, transcript(journal.clone(), "p/c").await];
    assert_eq!(events.map(|events| events.len()), [66, 8]);

    let (script, log) = (agreeable(), Log::default());
    let pod = pod(&script, &journal, &log).spawn().await.unwrap();
    pod.notify_once("key", "Repeated").await.unwrap();
    let status = pod.status();
    let summary = status.summary;
    assert_eq!((summary.status, summary.settings.limits.max_steps), (State::Paused, Some(99)));
    assert_eq!((summary.spend.input_tokens, summary.tree_spend.steps), (140, 8));
    assert_eq!(status.children[0].scope, [Path::new("/src")]);

    pod.approve(&status.approvals[0].id).await.unwrap();
    pod.resume().await.unwrap();
    soon(pod.quiet()).await;
    assert_eq!(log.all().len(), 2);
    let request = script.requests().pop().unwrap();
    let mut sent = lines(&request);
    assert_has(sent.remove(1), "A child helped.");
    let expected = [
        "Delegate",
        "Serve image",
        "< Starting. [job]",
        "= 1",
        "< [work] [work]",
        "= did a | did risky",
        "! News",
        "! Job 1 (server) was stopped, because the pod shut down.",
        "! Mail",
        "< ok",
        "Queued",
    ];
    assert_eq!(sent, expected);
    assert_eq!(request.messages()[2], Message::User(vec!["Serve ".into(), picture().into()]));
    assert!(
        matches!(&request.messages()[3], Message::Assistant { blocks, .. } if blocks[0] == signed())
    );
}
