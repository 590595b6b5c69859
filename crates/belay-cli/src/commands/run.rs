//! `belay run`.

use std::time::Duration;

use belay::{Input, Method, PodHandle, Reason, Status};
use futures_util::FutureExt;

use super::progress::Progress;
use super::tree_events::TreeEvents;
use super::{here, input};
use crate::args::Run;
use crate::failure::{Failure, Result};
use crate::home::Store;
use crate::host::Host;
use crate::signals::{Caught, Signals};

/// After a signal: how long a stalled reader of the output is waited for.
const LAST_LINES: Duration = Duration::from_millis(500);

pub async fn run(store: &Store, Run { prompt, pod, json, image, flags }: Run) -> Result {
    let (input, flags) = (input::prompt(prompt, &image)?, here(flags)?);
    let name = match pod {
        Some(name) => name,
        None => store.new_name(&flags.folder_or_current()?).await?,
    };
    let mut signals = Signals::catch()?;
    let (mut events, watcher) = TreeEvents::new();
    let host = Host::new(store.clone()).watched_by(watcher);
    let builder = signals.unless_caught(host.prepare(&name, &flags)).await??;
    let pod = builder.expecting_input().spawn().await?;

    events.add(pod.name().into(), pod.events());
    let shown = Progress::new(pod.clone(), json).show(events);
    let shown = tokio::spawn(shown).map(|joined| joined.map_err(Failure::failed)?).shared();
    let worked = tokio::select! {
        worked = signals.unless_caught(work(&pod, input)) => worked,
        Err(failure) = shown.clone() => Ok(Err(failure)),
    };
    let stopped = stop(&pod, worked.as_ref().err().copied(), &mut signals).await;
    let status = match worked {
        Ok(status) => status,
        Err(caught) => {
            let _ = signals.unless_caught(tokio::time::timeout(LAST_LINES, shown)).await;
            return Err(caught.into());
        }
    };
    let expected_more = signals.unless_caught(shown).await?;
    let judged = judge(&status?, expected_more?);
    judged.and(stopped)
}

async fn work(pod: &PodHandle, input: Input) -> Result<Status> {
    pod.run(input).await?;
    Ok(pod.quiet().await)
}

/// Ctrl-C gives the turn up. Other signals leave it to be resumed. One more ends the grace.
async fn stop(pod: &PodHandle, caught: Option<Caught>, signals: &mut Signals) -> Result {
    let cancel = || pod.submit(Method::Cancel { turn: None, call: None });
    if caught.is_some_and(Caught::is_ctrl_c) {
        let cancelled = cancel().await;
        // Once that has settled the pod reopens idle, but jobs must not wait out two graces.
        let has_jobs = pod.status().jobs.iter().any(|job| job.ended.is_none());
        if !has_jobs && signals.unless_caught(cancelled).await.is_err() {
            drop(cancel().await);
        }
    }
    drop(pod.submit(Method::Shutdown {}).await);
    loop {
        match signals.unless_caught(pod.stopped()).await {
            Ok(stopped) => return Ok(stopped?),
            Err(_) => drop(cancel().await),
        }
    }
}

fn judge(status: &Status, expected_more: bool) -> Result {
    let (reason, cause) = match (status.summary.paused_by, &status.last_turn) {
        (Some(reason), _) => (reason, status.summary.waiting_on.as_deref()),
        (None, Some(last)) if last.reason != Reason::Finished || !expected_more => {
            (last.reason, last.cause.as_deref())
        }
        (None, _) => (Reason::Cancelled, None),
    };
    // The summary's cause is cut short.
    let whole = status.last_turn.as_ref().filter(|last| last.reason == reason);
    let cause = whole.and_then(|last| last.cause.as_deref()).or(cause);
    let own = Failure::unless_finished(&status.name, reason, cause);
    // A pod that waited for a paused child was not cancelled.
    match status.summary.paused_by {
        Some(_) => own,
        None => Failure::unless_children_are_done(status).and(own),
    }
}
