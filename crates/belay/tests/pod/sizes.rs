//! The stated limits on size and nesting: up to one all works, and past it comes a clear refusal.

use belay::model::scripted::Step;
use belay::model::{Arguments, Block, MAX_REPLY_BYTES, Native, ToolCall};
use belay::{
    Cx, ErrorKind, EventKind, MAX_INBOX_BYTES, MAX_INPUT_BYTES, Method, Outcome, Reason, Tool,
};
use serde_json::{Map, Value, json};

use crate::support::*;

fn nested(levels: usize) -> Value {
    (0..levels).fold(json!(0), |inner, _| json!([inner]))
}

#[tokio::test(start_paused = true)]
async fn arguments_that_nest_too_deep_never_run_and_the_pod_still_reopens() {
    let deep = |step: Step, levels: usize| {
        step.and_call("work", json!({"tag": levels.to_string(), "deep": nested(levels - 1)}))
    };
    let reply = [64, 65, 127, 200].into_iter().fold(Step::default(), deep);
    let mut rig = Rig::new([reply, ok(), ok()]).await;
    rig.turn("go").await;
    assert_eq!(rig.log.all(), ["64"]);
    let causes = ["did 64", "more than 64 levels", "more than 64 levels", "recursion limit"];
    let told = rig.sent().pop().unwrap();
    told.split(" | ").zip(causes).for_each(|(told, cause)| assert_has(told, cause));
    rig.restart().await;
    assert_eq!(rig.turn("again").await.answer, "ok");
}

#[tokio::test(start_paused = true)]
async fn the_journal_gives_back_json_of_any_depth_that_a_provider_or_tool_gave_it() {
    let item = Block::Opaque(Native::new(nested(127)));
    let mut rig = Rig::with([ok().and_block(item), ok()], |pod, _| {
        pod.tools(|pod| {
            pod.set_memo("deep", nested(127));
            let schema = json!({"type": "object", "default": nested(126)});
            vec![belay::tool("deep", "", |_: Value| async { Ok(()) }).schema(schema).into()]
        })
    })
    .await;
    rig.turn("go").await;
    rig.restart().await;
    assert_eq!(rig.turn("again").await.answer, "ok");
}

#[tokio::test(start_paused = true)]
async fn settings_that_are_too_large_or_too_deep_are_refused() {
    let rig = Rig::with([], |pod, _| pod.on_configure(|_| Ok(agreeable().model()))).await;
    let set = |value| rig.request(Method::Configure(Map::from_iter([("mine".into(), value)])));
    set(nested(64)).await.unwrap();
    assert_has(set(nested(65)).await.unwrap_err(), "64 levels");
    assert_has(set("x".repeat(1 << 20).into()).await.unwrap_err(), "1 MiB");
    assert_eq!(rig.status().summary.settings.host["mine"], nested(64));
}

#[tokio::test(start_paused = true)]
async fn an_inbox_takes_the_largest_input_until_its_bytes_are_full() {
    let rig = Rig::new([]).await;
    rig.pause().await.unwrap();
    for bytes in [MAX_INPUT_BYTES, MAX_INPUT_BYTES, MAX_INBOX_BYTES - 2 * MAX_INPUT_BYTES] {
        rig.notify("x".repeat(bytes)).await.unwrap();
    }
    assert_eq!(rig.notify("x").await.unwrap_err().kind(), ErrorKind::Full);
    assert_has(rig.notify_once("k".repeat(1025), "x").await.unwrap_err(), "over 1024 bytes");
    assert_eq!(rig.inbox(), vec!["x".repeat(1000) + "…"; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_is_too_large_or_has_too_many_calls_runs_nothing() {
    let calls = |count| (0..count).fold(ok(), |step, _| step.then("work", "a", 0));
    let huge = call("work", "a").and_text("x".repeat(MAX_REPLY_BYTES));
    let rig = Rig::new([calls(1025), huge, calls(1024), ok()]).await;
    assert_has(rig.turn("go").await.cause.unwrap(), "1024 is the most");
    assert_has(rig.resumed().await.cause.unwrap(), "past 64 MiB");
    assert_eq!(rig.log.all().len(), 0);
    assert_eq!(rig.resumed().await.reason, Reason::Finished);
    assert_eq!(rig.outcomes().await, [Outcome::Ok; 1024]);
}

#[tokio::test(start_paused = true)]
async fn events_hold_only_the_head_and_tail_of_what_a_tool_floods_them_with() {
    let rig = Rig::with([call("flood", "a"), ok()], |pod, _| {
        pod.tool(Tool::cooperative("flood", "", |_: Work, cx: Cx| async move {
            let flood = format!("head{}tail", "x".repeat(8 << 20));
            cx.output(&flood);
            Ok(flood)
        }))
    })
    .await;
    let mut events = rig.events();
    rig.turn("go").await;
    let texts = until(&mut events, is_end).await.into_iter().filter_map(|event| match event.kind {
        EventKind::ToolOutput { text, .. } | EventKind::ToolResult { output: text, .. } => {
            Some(text)
        }
        _ => None,
    });
    let texts = Vec::from_iter(texts);
    assert_eq!(Vec::from_iter(texts.iter().map(|text| text.len() >> 10)), [16, 1024]);
    assert!(texts.iter().all(|text| text.starts_with("head") && text.ends_with("tail")));
}

#[tokio::test(start_paused = true)]
async fn arguments_of_too_many_values_never_run_and_many_such_calls_fail_the_reply() {
    let call = |step: Step, values| {
        let arguments = Arguments::parse(json!({"tag": "a", "many": vec![0; values]}).to_string());
        let call = ToolCall { id: String::new(), name: "work".into(), arguments, native: None };
        step.and_block(Block::Call(call))
    };
    let crowded = [240_000; 4].into_iter().fold(Step::default(), call);
    let rig = Rig::new([call(Step::default(), 250_000), crowded]).await;
    assert_has(rig.turn("go").await.cause.unwrap(), "grew past 64 MiB");
    assert_has(&rig.results().await[0].1, "over 250000 values");
    assert_eq!(rig.log.all(), [""; 0]);
}
