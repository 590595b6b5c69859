//! Background jobs outlive their turn, and end with the pod.

use belay::model::scripted::Step;
use belay::{MAX_JOBS, Method, Outcome, State};

use crate::support::*;

/// Idle, and waiting for a job that takes 20 s.
async fn waiting() -> Rig {
    let rig = Rig::new([Step::default().then("job", "nap", 20_000), ok(), ok()]).await;
    rig.turn("go").await;
    rig
}

#[tokio::test(start_paused = true)]
async fn waiting_costs_no_request_and_the_exit_wakes_the_pod_once() {
    let rig = waiting().await;
    let status = rig.status();
    assert_eq!((status.quiet, status.summary.waiting_on), (false, Some("job 1: nap".into())));
    assert_eq!((rig.quiet().await.summary.turn, rig.script.request_count()), (2, 3));
    assert_eq!(rig.sent()[4..], ["! Job 1 (nap) exited with status 7.\nlast words"]);
}

#[tokio::test(start_paused = true)]
async fn a_job_outlives_a_cancel_and_its_exit_then_wakes_nobody() {
    let rig = waiting().await;
    rig.cancel().await.unwrap();
    assert!(rig.status().quiet);
    a_day().await;
    assert_eq!((rig.log.all().pop().unwrap(), rig.script.request_count()), ("nap ended".into(), 2));
    rig.turn("next").await;
    assert_has(&rig.sent()[5], "exited with status 7");
}

#[tokio::test(start_paused = true)]
async fn a_job_outlives_a_pause_and_resume_delivers_its_exit() {
    let rig = waiting().await;
    rig.pause().await.unwrap();
    a_day().await;
    assert_eq!(rig.script.request_count(), 2);
    rig.resumed().await;
    assert_has(&rig.sent()[4], "exited with status 7");
}

#[tokio::test(start_paused = true)]
async fn a_job_ends_with_its_pod() {
    let mut rig = waiting().await;
    rig.restart().await;
    a_day().await;
    assert_eq!((rig.log.all(), rig.script.request_count()), (vec!["nap".into()], 2));
    assert_eq!(rig.inbox(), ["Job 1 (nap) was stopped, because the pod shut down."]);
}

#[tokio::test(start_paused = true)]
async fn the_model_is_told_of_a_job_that_the_user_stopped() {
    let rig = waiting().await;
    rig.request(Method::StopJob { id: 1 }).await.unwrap();
    assert_eq!(rig.quiet().await.summary.status, State::Idle);
    assert_eq!(rig.sent()[4..], ["! Job 1 (nap) was stopped by the user."]);
    assert_has(rig.request(Method::StopJob { id: 2 }).await.unwrap_err(), "no job 2");
}

#[tokio::test(start_paused = true)]
async fn the_model_is_told_of_a_job_that_a_crash_lost() {
    let mut rig = waiting().await;
    rig.crash().await;
    rig.quiet().await;
    assert_has(&rig.sent()[4], "was lost when its host died");
}

#[tokio::test(start_paused = true)]
async fn one_job_too_many_is_refused() {
    let calls = (0..=MAX_JOBS).fold(Step::default(), |step, _| step.then("job", "j", 9000));
    let rig = Rig::new([calls, ok()]).await;
    rig.turn("go").await;
    let refused = rig.outcomes().await.into_iter().filter(|outcome| *outcome == Outcome::Error);
    assert_eq!((refused.count(), rig.status().jobs.len()), (1, MAX_JOBS));
}

#[tokio::test(start_paused = true)]
async fn an_old_job_is_still_listed_when_it_ends_after_many_later_ones() {
    let brief = (0..40).fold(Step::default(), |step, n| step.then("job", &n.to_string(), 1));
    let steps = [Step::default().then("job", "server", 20_000), brief];
    let rig = Rig::new(steps.into_iter().chain([(); 4].map(|()| ok()))).await;
    rig.turn("go").await;
    settle().await;
    assert_eq!(rig.context().jobs().stop(1).await.unwrap().ended.unwrap(), "was stopped");
}
