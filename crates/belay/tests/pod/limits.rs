//! Limits, spend, waiting for a provider, and the loop guard.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use belay::model::scripted::{Script, Step};
use belay::model::{self, Price, Usage};
use belay::{ErrorKind, EventKind, Limits, Method, Outcome, Pod, Reason, State};
use serde_json::json;

use crate::support::*;

const USAGE: Usage =
    Usage { input_tokens: 1000, cached_tokens: 400, cache_write_tokens: 0, output_tokens: 100 };
/// A step of [`USAGE`] costs $1.
const PRICE: Price = Price { cached: Some(250.0), ..Price::new(1000.0, 3000.0) };

/// Makes the call that `tag` gives for each step, until that gives none.
fn working(tag: fn(u32) -> Option<u32>) -> Script {
    let step = AtomicU32::new(0);
    Script::from_fn(move |_| {
        let tag = tag(step.fetch_add(1, Ordering::Relaxed));
        tag.map_or_else(ok, |tag| call("work", &tag.to_string())).with_usage(USAGE)
    })
}

async fn configure(rig: &Rig, patch: serde_json::Value) -> Result<(), belay::Error> {
    rig.request(Method::Configure(serde_json::from_value(patch).unwrap())).await.map(drop)
}

#[tokio::test(start_paused = true)]
async fn a_spent_limit_holds_across_a_restart_until_it_is_raised() {
    for (limit, step) in [("max-steps", 1), ("max-tokens", 1100), ("max-cost", 1)] {
        let script = working(Some);
        let mut rig = Rig::start(script.model().with_price(PRICE), script, |pod, _| pod).await;
        configure(&rig, json!({limit: 3 * step})).await.unwrap();
        let ending = rig.turn("go").await;
        assert_eq!((ending.reason, rig.script.request_count()), (Reason::Limit, 3));
        assert_has(ending.cause.unwrap(), limit);

        rig.crash().await;
        assert_eq!(rig.status().summary.paused_by, Some(Reason::Limit));
        assert_eq!(rig.resume().await.unwrap_err().kind(), ErrorKind::Limit);
        assert_has(rig.run("more").await.unwrap_err(), limit);
        configure(&rig, json!({limit: 5 * step})).await.unwrap();
        assert_eq!((rig.resumed().await.reason, rig.script.request_count()), (Reason::Limit, 5));
    }
}

#[tokio::test(start_paused = true)]
async fn a_deadline_interrupts_a_running_call() {
    let rig = Rig::new([call("hang", "a"), ok()]).await;
    let turn = rig.run("go").await.unwrap();
    configure(&rig, json!({"deadline": "8h"})).await.unwrap();
    assert_eq!(turn.await.unwrap().reason, Reason::Limit);
    assert_eq!(rig.outcomes().await, [Outcome::Interrupted]);
    assert_has(rig.resume().await.unwrap_err(), "deadline");
    rig.set_limits(Limits::default()).await.unwrap();
    assert_eq!(rig.resumed().await.answer, "ok");
}

#[tokio::test(start_paused = true)]
async fn a_deadline_is_a_fixed_instant_across_a_restart() {
    let mut rig = Rig::new([]).await;
    configure(&rig, json!({"deadline": "8h"})).await.unwrap();
    let set = json!(rig.status().summary.settings);
    rig.restart().await;
    assert_eq!(json!(rig.status().summary.settings), set);

    let deadline = Some(SystemTime::now() - GRACE);
    rig.set_limits(Limits { deadline, ..Limits::default() }).await.unwrap();
    rig.restart().await;
    assert_has(rig.run("go").await.unwrap_err(), "has passed");
}

#[tokio::test(start_paused = true)]
async fn a_deadline_ends_the_wait_for_a_job() {
    let rig = Rig::new([Step::default().then("job", "nap", 60_000), ok()]).await;
    configure(&rig, json!({"deadline": "30s"})).await.unwrap();
    rig.turn("go").await;
    assert_eq!(rig.quiet().await.summary.paused_by, Some(Reason::Limit));
}

#[tokio::test(start_paused = true)]
async fn bad_settings_are_refused_and_change_nothing() {
    let rig = Rig::new([]).await;
    let cases = [
        (json!({"max_steps": -1}), "max_steps"),
        (json!({"deadline": "soon"}), "such as 90s"),
        (json!({"max_cost": -1}), "zero or more"),
        (json!({"max_steps": 1, "max_cost": 1}), "price of scripted/script is unknown"),
        (json!({"model": "other"}), "only limits"),
    ];
    for (patch, cause) in cases {
        assert_has(configure(&rig, patch).await.unwrap_err(), cause);
    }
    assert_eq!(rig.status().summary.settings, belay::Settings::default());
    let limits = Limits { max_cost: Some(1.0), ..Limits::default() };
    let unpriced = Pod::builder(NAME, agreeable().model()).limits(limits).spawn().await;
    assert_has(unpriced.unwrap_err(), "is unknown");
}

#[tokio::test(start_paused = true)]
async fn each_request_reports_its_usage_and_an_unknown_price_is_null() {
    let script = working(|_| None);
    let rig = Rig::start(script.model().with_price(PRICE), script, |pod, _| pod).await;
    rig.turn("priced").await;
    assert_eq!(rig.status().summary.spend.cost, Some(1.0));
    rig.set_model(rig.script.model()).await.unwrap();
    rig.turn("unpriced").await;

    let usage = |cost| EventKind::Usage {
        input_tokens: 1000,
        cached_tokens: 400,
        output_tokens: 100,
        cost,
    };
    let mut events = rig.recorded().await;
    events.retain(|event| matches!(event, EventKind::Usage { .. }));
    assert_eq!(events, [usage(Some(1.0)), usage(None)]);
    let spend = rig.status().summary.spend;
    assert_eq!(
        (spend.steps, spend.input_tokens, spend.cost, spend.known_cost),
        (2, 2000, None, 1.0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_distant_rate_limit_is_a_visible_wait_that_can_be_paused_and_then_goes_on() {
    let limited = model::Error::new(model::ErrorKind::RateLimit, "429");
    let limited = Step::error(limited.with_retry_after(Duration::from_hours(3)));
    let rig = Rig::new([limited.clone(), limited, ok()]).await;
    let mut events = rig.events();
    rig.run("go").await.unwrap();
    until(&mut events, |event| matches!(event, EventKind::Retry { delay_ms: 10_800_000.., .. }))
        .await;
    assert_eq!(rig.status().summary.waiting_on.unwrap(), "retry: 429");
    soon(rig.pause()).await.unwrap();
    rig.resume().await.unwrap();
    assert_eq!(rig.quiet().await.last_turn.unwrap().answer, "ok");
}

#[tokio::test(start_paused = true)]
async fn a_loop_gets_a_nudge_and_then_a_stop_that_can_be_resumed() {
    let rig = Rig::scripted(working(|step| (step < 9).then_some(0))).await;
    let ending = rig.turn("go").await;
    assert_eq!(
        (ending.reason, rig.state(), rig.log.all().len()),
        (Reason::Limit, State::Paused, 8)
    );
    let nudges = rig.sent().into_iter().enumerate().filter(|(_, line)| line.contains("same calls"));
    assert_eq!(Vec::from_iter(nudges.map(|(place, _)| place)), [1 + 4 * 2]);
    assert_eq!(rig.resumed().await.answer, "ok");
}

#[tokio::test(start_paused = true)]
async fn a_cycle_of_calls_is_a_loop_and_two_hundred_different_ones_are_not() {
    let rig = Rig::scripted(working(|step| Some(step % 3))).await;
    assert_eq!(rig.turn("go").await.reason, Reason::Limit);
    let edit_then_test = |step| (step < 400).then_some(step * (step % 2));
    let rig = Rig::scripted(working(edit_then_test).unrecorded()).await;
    assert_eq!((rig.turn("go").await.reason, rig.log.all().len()), (Reason::Finished, 400));
}
