//! The scripted model, and retries on its virtual time.

use std::time::Duration;

use belay_model::scripted::{Script, Step};
use belay_model::{Arguments, Block, Error, ErrorKind, Native, Stop};
use serde_json::json;

use crate::support::{answered, ask, ask_until, call, conversation, hello, said, user};

#[tokio::test]
async fn steps_play_in_order_and_then_run_out() {
    let step =
        Step::text("a").and_text("b").and_call("read", json!({})).and_call("read", json!({}));
    let script = Script::new([step, Step::text("c")]);
    let (model, mut conversation) = (script.model(), hello());
    for expected in ["ab", "c"] {
        let got = ask(&model, &conversation).await;
        assert_eq!(got.text, expected);
        conversation.extend(answered(&model, got.blocks));
    }
    assert_eq!(
        ask(&model, &conversation).await.error().to_string(),
        "the script has 2 steps, and all are used"
    );
    assert_eq!(
        script.requests().iter().map(|one| one.messages().len()).collect::<Vec<_>>(),
        [1, 3, 5]
    );
}

#[tokio::test]
async fn it_refuses_what_a_server_would() {
    let model = Script::from_fn(|_| Step::text("Fine")).model();
    let [calls, results] = answered(&model, vec![call("c1", "read", Arguments::Json(json!({})))]);
    for messages in [
        vec![],
        vec![user("a"), calls.clone()],
        vec![user("a"), results.clone()],
        vec![user("a"), calls.clone(), user("b"), results.clone()],
        vec![user("a"), calls.clone(), results.clone(), results.clone()],
        vec![user("a"), calls.clone(), results.clone(), calls, results],
        vec![user("a"), said(&model, vec![Block::text("b")])],
    ] {
        assert_eq!(ask(&model, &conversation(messages)).await.error().kind(), ErrorKind::Invalid);
    }
}

#[tokio::test]
async fn a_history_may_end_on_a_reply_that_asked_to_continue() {
    let model = Script::new([Step::text("a").with_stop(Stop::Continue), Step::text("b")]).model();
    let mut conversation = hello();
    conversation.push(said(&model, ask(&model, &conversation).await.blocks));
    assert_eq!(ask(&model, &conversation).await.text, "b");
}

#[tokio::test]
async fn an_interrupt_drops_calls_and_unsigns_what_followed_them() {
    let thought = |text: &str, signed: bool| Block::Reasoning {
        text: text.into(),
        native: signed.then(|| Native::new("SIG")),
    };
    let step = Step::default()
        .and_block(thought("a", true))
        .and_call("read", json!({}))
        .and_block(thought("b", true));
    let script = Script::new([step.and_stall()]);
    let (model, conversation) = (script.model(), hello());
    let watch = async {
        script.requested(1).await;
        script.open_requests()
    };
    let (got, open) = tokio::join!(biased; ask_until(&model, &conversation, |so_far| so_far.reasoning == "ab"), watch);
    assert_eq!(got.blocks, [thought("a", true), thought("b", false)]);
    assert_eq!((open, script.open_requests()), (1, 0));
}

#[tokio::test]
async fn the_record_of_requests_is_bounded() {
    let script = || Script::from_fn(|_| Step::default());
    for (script, kept) in [(script(), 256), (script().unrecorded(), 0)] {
        for _ in 0..300 {
            ask(&script.model(), &hello()).await;
        }
        assert_eq!((script.request_count(), script.requests().len()), (300, kept));
    }
}

#[tokio::test(start_paused = true)]
async fn waits_double_with_jitter_and_a_distant_reset_is_waited_out() {
    let failure = |kind| Error::new(kind, "No");
    let distant = failure(ErrorKind::RateLimit).with_retry_after(Duration::from_hours(3));
    let mut steps = vec![Step::error(failure(ErrorKind::Unavailable)); 9];
    steps.extend([
        Step::error(distant),
        Step::text("Half").and_error(failure(ErrorKind::Transient)),
        Step::text("Whole"),
    ]);

    let began = tokio::time::Instant::now();
    let got = ask(&Script::new(steps).model(), &hello()).await;
    assert_eq!((got.stop(), &*got.text, got.retries.len()), (Stop::Done, "Whole", 11));
    for ((delay, ..), most) in
        got.retries.iter().zip([0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 60.0, 60.0])
    {
        assert!((most * 0.75..=most).contains(&delay.as_secs_f64()), "{delay:?}");
    }
    assert_ne!(got.retries[7].0, got.retries[8].0);
    assert!(began.elapsed() > Duration::from_hours(3));
}
