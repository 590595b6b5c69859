//! Compaction, against a model that refuses what does not fit.

use std::sync::atomic::{AtomicU32, Ordering};

use belay::model::scripted::{Script, Step};
use belay::model::{self, Conversation, Usage};
use belay::{EventKind, Input, Mode, Reason};

use crate::support::*;

const WINDOW: u64 = 4000;
const RULE: &str = "Never touch `prod`.\n  Exactly  this. ";

fn tokens(request: &Conversation) -> u64 {
    (request.system().len() + lines(request).concat().len()) as u64 / 4
}

fn is_summary(request: &Conversation) -> bool {
    request.tools().is_empty()
}

/// Makes `calls` calls whose results take 500 tokens each. A summary takes a second.
fn narrow(calls: u32) -> Script {
    let made = AtomicU32::new(0);
    Script::from_fn(move |request| {
        let step = if tokens(request) > WINDOW {
            return Step::error(model::Error::new(model::ErrorKind::Overflow, "too long"));
        } else if is_summary(request) {
            Step::default().and_wait(GRACE).and_text("the gist")
        } else {
            match made.fetch_add(1, Ordering::Relaxed) {
                made if made < calls => call("work", &format!("{made:02000}")),
                _ => ok(),
            }
        };
        step.with_usage(Usage { input_tokens: tokens(request), ..Usage::default() })
    })
}

async fn compactions(rig: &Rig) -> usize {
    let events = rig.recorded().await;
    events.iter().filter(|event| matches!(event, EventKind::Compaction { .. })).count()
}

fn overflows(script: &Script) -> usize {
    script.requests().iter().filter(|request| tokens(request) > WINDOW).count()
}

/// Idle, with a history of three windows, and a model that has just become the narrow one.
async fn outgrown() -> (Rig, Script) {
    let steps = (0..24).map(|made| call("work", &format!("{made:02000}")));
    let (rig, narrow) = (Rig::new(steps.chain([ok()])).await, narrow(0));
    rig.turn(RULE).await;
    rig.set_model(narrow.model()).await.unwrap();
    (rig, narrow)
}

#[tokio::test(start_paused = true)]
async fn a_known_window_is_never_overflowed_and_an_unknown_one_is_recovered_from() {
    for known in [true, false] {
        let script = narrow(30);
        let model = if known { script.model().with_context_window(WINDOW) } else { script.model() };
        let rig = Rig::start(model, script, |pod, _| pod).await;
        assert_eq!(rig.turn(RULE).await.answer, "ok");
        assert_eq!(overflows(&rig.script) == 0, known);
        assert!((3..10).contains(&compactions(&rig).await));
        assert_eq!(rig.sent()[0], RULE);
        assert_has(&rig.sent()[1], "the gist");
        assert_eq!(rig.results().await.len(), 30, "the journal keeps everything");
        assert_eq!(text_in(&transcript(rig.disk.clone(), NAME).await), "ok");
    }
}

#[tokio::test(start_paused = true)]
async fn compaction_on_demand_survives_a_restart() {
    let mut rig = Rig::scripted(narrow(3)).await;
    rig.turn(RULE).await;
    rig.turn("And this.").await;
    rig.compact().await.unwrap();
    assert_eq!(rig.quiet().await.last_turn.unwrap().reason, Reason::Finished);
    rig.restart().await;
    rig.turn("next").await;
    let mut sent = rig.sent();
    assert_has(sent.remove(1), "the gist");
    assert_eq!(sent, [RULE, "< ok", "And this.", "< ok", "next"]);
}

#[tokio::test(start_paused = true)]
async fn three_windows_of_history_are_summarised_in_pieces_that_fit() {
    let (rig, narrow) = outgrown().await;
    assert_eq!(rig.turn("next").await.answer, "ok");
    let mut pieces = narrow.requests();
    let last = lines(&pieces.pop().unwrap());
    assert_eq!((last[0].as_str(), last.last().unwrap().as_str()), (RULE, "next"));
    pieces.retain(|request| is_summary(request) && tokens(request) <= WINDOW);
    assert!(pieces.len() >= 3);
    pieces[1..].iter().for_each(|piece| assert_has(&lines(piece)[0], "the gist"));
}

#[tokio::test(start_paused = true)]
async fn a_cancel_halfway_through_changes_nothing() {
    let (rig, narrow) = outgrown().await;
    rig.run("next").await.unwrap();
    tokio::time::sleep(GRACE * 3 / 2).await;
    rig.cancel().await.unwrap();
    assert_eq!((compactions(&rig).await, narrow.open_requests()), (0, 0));

    let wide = agreeable();
    rig.set_model(wide.model()).await.unwrap();
    rig.turn("again").await;
    let before = rig.sent();
    assert_eq!(
        lines(&wide.requests()[0]),
        [before, ["< ok", "next", "again"].map(Into::into).into()].concat()
    );
}

#[tokio::test(start_paused = true)]
async fn a_fixed_prompt_that_is_too_long_is_a_stop_that_names_the_cause() {
    let script = narrow(0);
    let rig = Rig::start(script.model(), script, |pod, _| pod.system("x".repeat(20_000))).await;
    for (prompt, most) in [("one", 1), ("two", 10)] {
        let ending = rig.turn(prompt).await;
        assert_eq!(ending.reason, Reason::Error);
        assert_has(ending.cause.unwrap(), "the system prompt");
        assert!(rig.script.request_count() <= most);
    }
}

#[tokio::test(start_paused = true)]
async fn a_prompt_that_is_too_long_does_not_block_the_next() {
    let rig = Rig::scripted(narrow(0)).await;
    rig.turn(RULE).await;
    assert_eq!(rig.turn("x".repeat(20_000)).await.reason, Reason::Error);
    assert_eq!(rig.turn("Sorry, shorter.").await.answer, "ok");
    assert_eq!(rig.sent()[0], RULE);
}

#[tokio::test(start_paused = true)]
async fn one_result_larger_than_the_window_is_summarised() {
    let (rig, narrow) = (Rig::new([call("work", &"x".repeat(40_000))]).await, narrow(0));
    rig.turn(RULE).await;
    rig.set_model(narrow.model()).await.unwrap();
    assert_eq!(rig.resumed().await.answer, "ok");
}

#[tokio::test(start_paused = true)]
async fn a_compaction_that_was_asked_for_outlasts_a_pause_and_a_crash_but_nothing_else() {
    for (steps, done) in [
        ("pause resume", 1),
        ("crash resume", 1),
        ("withdraw", 1),
        ("cancel prompt", 0),
        ("pause cancel prompt", 0),
        ("pause prompt", 0),
        ("prompt", 0),
    ] {
        let mut rig = Rig::scripted(narrow(4)).await;
        rig.turn(RULE).await;
        rig.compact().await.unwrap();
        settle().await;
        for step in steps.split(' ') {
            match step {
                "pause" => rig.pause().await.unwrap(),
                "resume" => rig.resume().await.unwrap(),
                "crash" => rig.crash().await,
                "cancel" => rig.cancel().await.unwrap(),
                "withdraw" => assert_has(rig.withdraw(2).await.unwrap_err(), "has begun"),
                _ => _ = rig.turn(Input { mode: Mode::Interrupt, .."Now".into() }).await,
            }
        }
        soon(rig.quiet()).await;
        assert_eq!((compactions(&rig).await, rig.inbox()), (done, vec![]), "{steps}");
    }
}
