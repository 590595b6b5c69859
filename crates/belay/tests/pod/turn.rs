//! A turn that nobody stops: tools, events and typed answers.

use belay::model::scripted::Step;
use belay::model::{self, Arguments, Block, Stop, ToolCall};
use belay::{Cx, EventKind, Outcome, Pod, Reason, State, Tool, tool};
use serde_json::json;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_turn_publishes_its_events_in_order() {
    let rig = Rig::new([Step::text("Looking.").then("work", "a", 5), Step::text("Done.")]).await;
    let mut events = rig.events();
    assert_eq!(rig.turn("go").await.answer, "Done.");
    assert_eq!(rig.sent(), ["go", "< Looking. [work]", "= did a"]);

    let events = until(&mut events, is_end).await;
    let types = events.iter().map(|event| json!(event)["type"].as_str().unwrap().to_owned());
    assert_eq!(
        Vec::from_iter(types).join(" "),
        "queued turn_start status user text tool_call usage tool_result text usage status turn_end"
    );
    assert!(events.iter().filter_map(|event| event.seq).is_sorted_by(|a, b| a < b));
}

#[tokio::test(start_paused = true)]
async fn events_resume_from_any_sequence_number() {
    let rig = Rig::new([Step::text("One.").then("work", "a", 5), ok()]).await;
    rig.turn("go").await;
    let all = until(&mut rig.events_after(0), is_end).await;
    for (index, event) in all[..all.len() - 1].iter().enumerate() {
        let rest = until(&mut rig.events_after(event.seq.unwrap()), is_end).await;
        assert_eq!(rest, all[index + 1..]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_joins_in_mid_reply_gets_each_piece_once() {
    let rig = Rig::new([Step::text("Hel").and_wait(GRACE).and_text("lo")]).await;
    let mut early = rig.events();
    rig.run("go").await.unwrap();
    let first = until(&mut early, is_text).await;
    assert_eq!((text_in(&first).as_str(), first.last().unwrap().seq), ("Hel", None));

    let mut late = rig.events_after(0);
    assert_eq!(text_in(&until(&mut late, is_end).await), "Hello");
    assert_eq!(text_in(&until(&mut early, is_end).await), "lo");
}

#[tokio::test(start_paused = true)]
async fn a_retry_voids_the_pieces_before_it_and_is_no_step() {
    let broken = model::Error::new(model::ErrorKind::Transient, "reset");
    let billed =
        Step::text("Wro").with_usage(model::Usage { input_tokens: 9, ..Default::default() });
    let rig = Rig::new([billed.and_wait(GRACE).and_error(broken), ok()]).await;
    let mut events = rig.events();
    assert_eq!(rig.turn("go").await.answer, "ok");
    let failed = until(&mut events, |event| matches!(event, EventKind::Retry { .. })).await;
    assert_eq!(text_in(&failed), "Wro");
    assert!(is_text(&failed[failed.len() - 2].kind), "nothing may confirm the piece");
    assert_eq!(text_in(&until(&mut events, is_end).await), "ok");
    assert_eq!(rig.status().summary.spend.steps, 1);
}

#[tokio::test(start_paused = true)]
async fn a_failed_request_pauses_with_its_cause_and_resume_picks_it_up() {
    let refused = model::Error::new(model::ErrorKind::Auth, "401: bad key");
    let rig = Rig::new([Step::text("Hal").and_error(refused), ok()]).await;
    let ending = rig.turn("go").await;
    assert_eq!((ending.reason, rig.state()), (Reason::Error, State::Paused));
    assert_has(ending.cause.unwrap(), "bad key");
    assert_eq!(text_in(&transcript(rig.disk.clone(), NAME).await), "Hal");
    assert_eq!(rig.resumed().await.answer, "ok");
    assert_eq!(rig.sent(), ["go"]);
}

#[tokio::test(start_paused = true)]
async fn results_are_recorded_as_they_come_and_sent_in_call_order() {
    let rig = Rig::new([Step::default().then("work", "a", 50).then("work", "b", 5), ok()]).await;
    rig.turn("go").await;
    assert_eq!(rig.results().await, ["did b", "did a"].map(|text| (Outcome::Ok, text.into())));
    assert_eq!(rig.sent()[2], "= did a | did b");
}

fn raw_call(id: &str, arguments: Arguments) -> Block {
    Block::Call(ToolCall { id: id.into(), name: "work".into(), arguments, native: None })
}

#[tokio::test(start_paused = true)]
async fn a_call_that_cannot_run_is_told_why() {
    let reply = call("absent", "a")
        .and_call("work", json!({"tag": 1}))
        .and_block(raw_call("c", Arguments::Malformed("{tag".into())))
        .and_block(raw_call("d", Arguments::CutOff("{\"tag\": \"d".into())));
    let rig = Rig::new([reply, ok()]).await;
    assert_eq!(rig.turn("go").await.reason, Reason::Finished);
    let told = rig.sent().pop().unwrap();
    let causes = ["no tool named", "tag: invalid type", "not a JSON object", "length limit"];
    told.split(" | ").zip(causes).for_each(|(told, cause)| assert_has(told, cause));
    assert_eq!(rig.outcomes().await, [Outcome::Error; 4]);
    assert!(rig.log.all().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_filtered_reply_runs_no_call() {
    let rig = Rig::new([call("work", "a").with_stop(Stop::Filtered)]).await;
    assert_eq!(rig.turn("go").await.reason, Reason::Error);
    assert_eq!((rig.outcomes().await, rig.log.all()), (vec![Outcome::NotStarted], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_repeats_call_ids_gets_a_valid_history() {
    let same = |tag| raw_call("call_0", Arguments::Json(json!({"tag": tag})));
    let first = Step::default().and_block(same("a")).and_block(same("b"));
    let rig = Rig::new([first, Step::default().and_block(same("c")), ok()]).await;
    assert_eq!(rig.turn("go").await.answer, "ok");
    assert_eq!(rig.log.all(), ["a", "b", "c"]);
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_tool_ends_that_call_only() {
    async fn explode(_: Work) -> belay::Result<()> {
        panic!("kaboom")
    }
    let steps = [call("explode", "a").then("work", "b", 5), ok()];
    let rig = Rig::with(steps, |pod, _| pod.tool(tool("explode", "Panics", explode))).await;
    assert_eq!(rig.turn("go").await.answer, "ok");
    assert_eq!(rig.outcomes().await, [Outcome::Error, Outcome::Ok]);
    assert_has(&rig.sent()[2], "kaboom");
}

#[tokio::test(start_paused = true)]
async fn a_tools_schema_comes_from_its_arguments() {
    let rig = Rig::new([ok()]).await;
    rig.turn("go").await;
    let schema = &rig.script.requests()[0].tools()[0].parameters.clone();
    assert_eq!(schema["required"], json!(["tag"]));
    assert_eq!(
        schema["properties"]["tag"],
        json!({"description": "What to log.", "type": "string"})
    );
}

#[tokio::test]
async fn tools_that_providers_would_refuse_are_refused_at_spawn() {
    let pod = || Pod::builder(NAME, agreeable().model());
    let twin = || tool("twin", "", |_: Work| async { Ok(()) });
    assert_has(pod().tool(twin()).tool(twin()).spawn().await.unwrap_err(), "two tools");
    let bare = tool("bare", "", |_: String| async { Ok(()) });
    assert_has(pod().tool(bare).spawn().await.unwrap_err(), "must be a struct");
}

#[tokio::test(start_paused = true)]
async fn a_calls_id_is_the_same_on_every_attempt_and_differs_between_pods() {
    let mut ids = Vec::new();
    for _ in 0..2 {
        let call = raw_call("call_0", Arguments::Json(json!({"tag": "a"})));
        let Block::Call(call) = call else { unreachable!() };
        let step = Step::default().and_block(Block::Call(ToolCall { name: "slow".into(), ..call }));
        let mut rig = Rig::with([step, ok()], |pod, log| {
            let log = log.clone();
            pod.tool(Tool::cooperative("slow", "Commits late", move |_: Work, cx: Cx| {
                log.add(cx.id());
                async move {
                    cx.interruptible(tokio::time::sleep(GRACE)).await?;
                    Ok(cx.commit()?)
                }
            }))
        })
        .await;
        rig.run("go").await.unwrap();
        settle().await;
        rig.restart().await;
        assert_eq!(rig.resumed().await.answer, "ok");
        ids.extend(rig.log.all());
    }
    assert_eq!((&ids[0], &ids[2]), (&ids[1], &ids[3]));
    assert_ne!(ids[0], ids[2]);
}

#[cfg(feature = "typed-answer")]
#[tokio::test(start_paused = true)]
async fn a_typed_answer_is_checked_and_asked_for_again_twice_at_most() {
    #[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
    struct Score {
        #[schemars(range(max = 5))]
        stars: u8,
    }
    let replies = ["Four.", r#"{"stars": 9}"#, "```json\n{\"stars\": 4}\n```"];
    let rig = Rig::new(replies.map(Step::text)).await;
    assert_eq!(rig.ask::<Score>("Rate it").await.unwrap(), Score { stars: 4 });
    assert_has(&rig.sent()[1], r#""maximum":5"#);
    assert_has(rig.sent().pop().unwrap(), "/stars");

    let rig = Rig::scripted(model::scripted::Script::from_fn(|_| Step::text("No."))).await;
    assert_eq!(rig.ask::<Score>("Rate it").await.unwrap_err().kind(), belay::ErrorKind::NoAnswer);
    assert_eq!(rig.script.request_count(), 3);
}
