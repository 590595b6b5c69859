//! Commands that steer a pod from outside.

use std::time::Duration;

use belay::{Input, Method, Mode, Reason, State, Status};
use tokio::time;

use super::{here, input};
use crate::args::Send;
use crate::config::Span;
use crate::failure::{Failure, Result};
use crate::home::{Store, has_gone};
use crate::output::say;

/// However short the timeout of `wait`, a host has this long to say that its pod is quiet already.
const FIRST_ANSWER: Duration = Duration::from_secs(3);

pub async fn send(store: &Store, send: Send) -> Result {
    let Send { name, text, steer, interrupt, wait, key, image, flags } = send;
    let mode = match (steer, interrupt) {
        (true, _) => Mode::Steer,
        (_, true) => Mode::Interrupt,
        _ => Mode::Queue,
    };
    let method = Method::Run(Input { mode, key, wait, ..input::prompt(text, &image)? });
    let Some(ending) = store.put_to_work(&name, &here(flags)?, &method).await?.ending else {
        return Ok(());
    };
    Failure::unless_finished(&name, ending.reason, ending.cause.as_deref())?;
    say(ending.answer.trim_end())
}

pub async fn notify(store: &Store, name: &str, text: String, key: Option<String>) -> Result {
    store.pod(name).await?.notify(input::text(text)?, key).await?;
    // It is durable now. A host that starts later reads it then.
    let Some(mut client) = store.connect(name).await? else { return Ok(()) };
    match client.request(&Method::Collect {}).await {
        Err(error) if !has_gone(&error) => Err(error.into()),
        _ => Ok(()),
    }
}

pub async fn wait(store: &Store, name: &str, timeout: Option<Span>) -> Result {
    store.pod(name).await?;
    let limit = timeout.map_or(Duration::MAX, |span| span.0);
    let mut before = None;
    if let Some(mut client) = store.connect(name).await? {
        let stuck = |_| Failure::limit(format!("the host of `{name}` does not answer"));
        match time::timeout(limit.max(FIRST_ANSWER), client.status()).await.map_err(stuck)? {
            Ok(status) if status.quiet => return judge(name, None, status),
            Ok(status) => before = Some(status),
            Err(_) => return judge(name, None, store.status(name).await?),
        }
        let late = |_| Failure::limit(format!("`{name}` is still at work"));
        if let Ok(status) = time::timeout(limit, client.quiet()).await.map_err(late)? {
            return judge(name, before, status);
        }
    }
    // It has no host, or its host has just gone.
    judge(name, before, store.status(name).await?)
}

/// `busy` is the pod's status when the wait began, if it had work then.
fn judge(name: &str, busy: Option<Status>, now: Status) -> Result {
    if let Some(reason) = now.summary.paused_by {
        return Failure::unless_finished(name, reason, now.summary.waiting_on.as_deref());
    }
    Failure::unless_children_are_done(&now)?;
    let Some(busy) = busy else { return Ok(()) };
    // It waited for something that should have started a turn, and none began.
    if busy.summary.status == State::Idle && busy.summary.turn == now.summary.turn {
        return Failure::unless_finished(name, Reason::Cancelled, None);
    }
    now.last_turn
        .map_or(Ok(()), |last| Failure::unless_finished(name, last.reason, last.cause.as_deref()))
}
