//! Hooks, and the approvals that they ask for.

use std::future::{pending, ready};

use anyhow::anyhow;
use belay::hooks::{Call, CallResult, OnCall, OnPrompt, OnRequest, OnResult, OnTurnEnd, Prompt};
use belay::model::scripted::Step;
use belay::{Approval, Builder, ErrorKind, Method, Outcome, Reason, State};
use serde_json::json;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn the_prompt_hook_sees_each_input_once_and_no_notification_or_resume() {
    let rig = Rig::with([Step::stall(), ok(), ok()], |pod, log| {
        let log = log.clone();
        pod.on_prompt_submit(|Prompt { text, .. }| ready(Ok(OnPrompt::Rewrite(text + "!"))))
            .on_prompt_submit(move |Prompt { text, .. }| {
                log.add(text);
                ready(Ok(OnPrompt::Add(vec!["extra".into()])))
            })
    })
    .await;
    rig.pause().await.unwrap();
    rig.notify("early").await.unwrap();
    rig.run("go").await.unwrap();
    rig.script.requested(1).await;
    rig.pause().await.unwrap();
    rig.resumed().await;
    rig.notify("late").await.unwrap();
    rig.quiet().await;
    assert_eq!(rig.sent(), ["go!", "extra", "! early", "< ok", "! late"]);
    assert_eq!(rig.log.all(), ["go!"]);
}

#[tokio::test(start_paused = true)]
async fn a_prompt_that_a_hook_cancels_or_panics_on_enters_no_history() {
    let rig = Rig::with([ok()], |pod, log| {
        let log = log.clone();
        pod.on_prompt_submit(|_| ready(Ok(OnPrompt::Add(vec!["extra".into()]))))
            .on_prompt_submit(|Prompt { text, .. }| async move {
                assert_ne!(text, "panic", "kaboom");
                Ok(if text == "rude" {
                    OnPrompt::Cancel("manners".into())
                } else {
                    OnPrompt::Accept
                })
            })
            .on_prompt_submit(move |Prompt { text, .. }| {
                log.add(text);
                ready(Ok(OnPrompt::Accept))
            })
    })
    .await;
    for (text, cause) in [("rude", "manners"), ("panic", "kaboom")] {
        let ending = rig.turn(text).await;
        assert_eq!((ending.reason, rig.state()), (Reason::Cancelled, State::Idle));
        assert_has(ending.cause.unwrap(), cause);
    }
    rig.turn("fine").await;
    assert_eq!(
        (rig.sent(), rig.log.all()),
        (vec!["fine".into(), "extra".into()], vec!["fine".into()])
    );
}

#[tokio::test(start_paused = true)]
async fn a_prompt_whose_hook_is_interrupted_stays_in_the_inbox() {
    let rig = Rig::with([], |pod, _| pod.on_prompt_submit(|_| pending())).await;
    let turn = rig.run("go").await.unwrap();
    settle().await;
    rig.cancel().await.unwrap();
    assert_eq!((turn.await.unwrap().reason, rig.inbox()), (Reason::Cancelled, vec!["go".into()]));
}

#[tokio::test(start_paused = true)]
async fn a_request_hook_can_pause_fail_or_add() {
    let rig = Rig::with([ok()], |pod, log| {
        let log = log.clone();
        pod.before_request(move |_| {
            log.add("asked");
            ready(match log.all().len() {
                1 => Ok(OnRequest::Pause("not now".into())),
                2 => Err(anyhow!("broken")),
                _ => Ok(OnRequest::Add("the time is noon".into())),
            })
        })
    })
    .await;
    assert_eq!(rig.turn("go").await.cause.unwrap(), "not now");
    assert_eq!(rig.resumed().await.cause.unwrap(), "a request hook failed: broken");
    rig.resumed().await;
    assert_eq!(rig.reasons().await, [Reason::Paused, Reason::Error, Reason::Finished]);
    assert_eq!(rig.sent(), ["go", "the time is noon"]);
}

#[tokio::test(start_paused = true)]
async fn call_hooks_run_in_order_and_the_first_objection_wins() {
    let tags = ["edit", "answer", "deny", "panic", "spoil"];
    let calls = tags.iter().fold(Step::default(), |step, tag| step.then("work", tag, 0));
    let rig = Rig::with([calls, ok()], |pod, log| {
        let log = log.clone();
        pod.before_call(|Call { arguments, .. }| async move {
            Ok(match arguments["tag"].as_str().unwrap() {
                "edit" => OnCall::Edit(json!({"tag": "edited"})),
                "answer" => OnCall::Answer("cached".into()),
                "deny" => OnCall::Deny("no way".into()),
                "spoil" => OnCall::Edit(json!({})),
                _ => panic!("kaboom"),
            })
        })
        .before_call(move |Call { arguments, .. }| {
            log.add(format!("saw {}", arguments["tag"]));
            ready(Ok(OnCall::Allow))
        })
    })
    .await;
    assert_eq!(rig.turn("go").await.answer, "ok");
    let told = ["did edited", "cached", "rules: no way", "kaboom", "changed the arguments"];
    rig.sent()[2].split(" | ").zip(told).for_each(|(result, told)| assert_has(result, told));
    assert_eq!(rig.log.all(), ["saw \"edited\"", "edited"]);
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_stops_the_turn_keeps_the_result_of_the_call() {
    let rig = Rig::with([call("work", "a"), ok()], |pod, _| {
        pod.after_call(|_| ready(Ok(OnResult::Replace("redacted".into()))))
            .after_call(|_| ready(Ok(OnResult::Pause("look at this".into()))))
    })
    .await;
    assert_eq!(rig.turn("go").await.reason, Reason::Paused);
    assert_eq!(rig.turn("next").await.answer, "ok");
    assert_eq!(rig.sent(), ["go", "< [work]", "= redacted", "next"]);
}

#[tokio::test(start_paused = true)]
async fn output_that_a_result_hook_has_not_passed_is_withheld() {
    let rig = Rig::with([call("work", "fails").then("work", "hangs", 0)], |pod, _| {
        pod.after_call(|CallResult { call, .. }| async move {
            if call.arguments["tag"] == "fails" { Err(anyhow!("broken")) } else { pending().await }
        })
    })
    .await;
    rig.run("go").await.unwrap();
    settle().await;
    rig.cancel().await.unwrap();
    let told =
        |why| format!("This call ended as `ok`, but its output is withheld, as a hook {why}");
    let expected = ["failed: broken", "was cut short"].map(|why| (Outcome::Ok, told(why)));
    assert_eq!(rig.results().await, expected);
}

#[tokio::test(start_paused = true)]
async fn a_turn_end_hook_can_send_the_model_on() {
    let cut = Step::text("half").with_stop(belay::model::Stop::Length);
    let rig = Rig::with([cut, ok()], |pod, _| {
        pod.at_turn_end(|_| async { panic!("kaboom") }).at_turn_end(|reply| async move {
            Ok(if reply.answer == "ok" {
                OnTurnEnd::Finish
            } else {
                OnTurnEnd::GoOn("more".into())
            })
        })
    })
    .await;
    let ending = rig.turn("go").await;
    assert_eq!((ending.reason, ending.cause), (Reason::Finished, None));
    assert_eq!(rig.sent(), ["go", "< half", "more"]);
}

fn asking(pod: Builder, _: &Log) -> Builder {
    pod.before_call(|Call { name, arguments, .. }| {
        ready(Ok(OnCall::Ask { question: format!("Do {}?", arguments["tag"]), rule: Some(name) }))
    })
}

async fn question(rig: &Rig) -> Approval {
    settle().await;
    let [question] = rig.status().approvals.try_into().unwrap();
    question
}

#[tokio::test(start_paused = true)]
async fn approval_is_given_once_refused_or_given_for_good() {
    let steps = ["once", "refused", "always", "covered"].map(|tag| call("work", tag));
    let steps = steps.into_iter().chain([ok(), call("work", "restarted"), ok()]);
    let mut rig = Rig::with(steps, asking).await;
    let turn = rig.run("go").await.unwrap();
    let first = question(&rig).await;
    assert_eq!((first.question.as_str(), rig.log.all()), ("Do \"once\"?", vec![]));
    rig.approve(&first.id).await.unwrap();
    assert_eq!(rig.approve(first.id).await.unwrap_err().kind(), ErrorKind::NotFound);
    rig.deny(question(&rig).await.id, "too risky").await.unwrap();
    rig.request(Method::Approve { id: question(&rig).await.id, always: true }).await.unwrap();
    soon(turn).await.unwrap();
    assert_eq!(
        rig.results().await[1],
        (Outcome::Denied, "Denied, as the user did not approve: too risky".into())
    );
    rig.restart().await;
    rig.turn("again").await;
    assert_eq!(rig.log.all(), ["once", "always", "covered", "restarted"]);
}

#[tokio::test(start_paused = true)]
async fn a_question_and_its_answer_survive_a_restart_and_a_crash() {
    let mut rig = Rig::with([call("work", "a"), ok()], asking).await;
    rig.run("go").await.unwrap();
    let asked = question(&rig).await;
    rig.crash().await;
    rig.resume().await.unwrap();
    assert_eq!(question(&rig).await, asked);
    rig.restart().await;
    rig.approve(asked.id).await.unwrap();
    rig.crash().await;
    assert_eq!((rig.log.all(), rig.resumed().await.answer), (vec![], "ok".into()));
    assert_eq!(rig.log.all(), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_of_the_call_or_the_turn_withdraws_its_question() {
    let rig = Rig::with([call("work", "a").then("work", "b", 0)], asking).await;
    rig.run("go").await.unwrap();
    rig.cancel_call(question(&rig).await.call).await.unwrap();
    let second = question(&rig).await;
    rig.cancel().await.unwrap();
    assert_eq!(rig.approve(second.id).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!((rig.outcomes().await, rig.log.all()), (vec![Outcome::NotStarted; 2], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_request_hook_sees_the_first_system_prompt_and_tools() {
    let rig = Rig::with([ok()], |pod, log| {
        let log = log.clone();
        pod.system("Be brief.").before_request(move |request| {
            let asked = request.conversation;
            log.add(format!("{} {} {:?}", asked.system(), asked.tools().len(), lines(&asked)));
            ready(Ok(OnRequest::Send))
        })
    })
    .await;
    rig.turn("go").await;
    assert_eq!(rig.log.all(), [r#"Be brief. 4 ["go"]"#]);
}
