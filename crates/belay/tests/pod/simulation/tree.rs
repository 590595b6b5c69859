//! What a tree adds: tools that spawn, message and stop children, and what must hold of them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use belay::{
    AnyTool, Caps, Child, Cx, Event, EventKind, NewChild, Outcome, PodContext, PodEvent, Reason,
    Result, Tool, parent_of,
};

use super::witness::Witness;
use super::world::dawdle;
use crate::support::Work;

/// Small, so that idle children often have to make room.
pub const CAPS: Caps = Caps { depth: 2, children: 2, pods: 4 };
pub const TOOLS: [&str; 3] = ["spawn", "send", "stop"];

pub fn tools(pod: &PodContext) -> [AnyTool; 3] {
    TOOLS.map(|name| {
        let pod = pod.clone();
        Tool::cooperative(name, "", move |work, cx| delegate(name, work, cx, pod.clone())).into()
    })
}

/// A child's task is the call's tag.
async fn delegate(how: &str, Work { tag, .. }: Work, cx: Cx, pod: PodContext) -> Result<()> {
    let (children, name) = (pod.children(), fastrand::char('a'..='c').to_string());
    dawdle().await;
    match how {
        "spawn" if children.get(&name).is_err() => {
            let scope = ["x", "x/y", "z"].get(fastrand::usize(..5)).map(PathBuf::from);
            let scope = Vec::from_iter(scope);
            children.spawn(&cx, NewChild { name, task: tag, scope, ..NewChild::default() }).await?;
        }
        "stop" => {
            cx.commit()?;
            children.stop(&name).await?;
        }
        _ => _ = children.send(&cx, &name, tag).await?,
    }
    Ok(())
}

/// Counts a child as writing in its scope, until it is dropped.
pub struct Writes(Witness, Child);

impl Writes {
    pub fn new(witness: &Witness, child: &Child) -> Self {
        let mut seen = witness.lock();
        let is_alone = !seen.writers.iter().any(|other| are_rivals(child, other));
        seen.require(is_alone, || format!("{} writes where a sibling does", child.name));
        seen.writers.push(child.clone());
        Self(witness.clone(), child.clone())
    }
}

impl Drop for Writes {
    fn drop(&mut self) {
        let writers = &mut self.0.lock().writers;
        writers.remove(writers.iter().position(|writer| *writer == self.1).unwrap());
    }
}

/// Whether `outcome` is true of a call that was to give a child the task `tag`.
pub fn is_true(pods: &BTreeMap<String, Vec<Event>>, tag: &str, outcome: Outcome) -> bool {
    let is_task =
        |event: &&Event| matches!(&event.kind, EventKind::Queued { text, .. } if text == tag);
    match pods.values().flatten().filter(is_task).count() {
        0 => outcome != Outcome::Ok,
        1 => !matches!(outcome, Outcome::NotStarted | Outcome::Denied),
        _ => false,
    }
}

/// A parent has heard of each turn that its child finished or failed: once, and in order.
pub fn check_reports(pods: &BTreeMap<String, Vec<Event>>) {
    for (name, events) in pods {
        let Some(parent) = parent_of(name) else { continue };
        let ended = events.iter().filter_map(|event| match &event.kind {
            EventKind::TurnEnd { reason: Reason::Finished, .. } => Some(None),
            EventKind::TurnEnd { reason: Reason::Limit | Reason::Error, cause, .. } => {
                Some(cause.as_ref())
            }
            _ => None,
        });
        let heard = pods[parent].iter().filter_map(|event| match &event.kind {
            EventKind::PodEvent { child, event } if child == name => match event {
                PodEvent::TurnEnded { reason: Reason::Finished, .. } => Some(None),
                PodEvent::Errored { cause } if !cause.contains("could not be started") => {
                    Some(Some(cause))
                }
                _ => None,
            },
            _ => None,
        });
        assert_eq!(Vec::from_iter(heard), Vec::from_iter(ended), "the reports of {name}");
    }
}

/// No two children of a pod have held one path at a time.
pub fn check_scopes(events: &[Event]) {
    let mut open = BTreeMap::<_, &Child>::new();
    for event in events {
        let EventKind::Child(child) = &event.kind else { continue };
        open.remove(&child.name);
        if child.open {
            let rival = open.values().find(|other| are_rivals(child, other));
            assert!(rival.is_none(), "{child:?} has the scope of {rival:?}");
            open.insert(&child.name, child);
        }
    }
}

fn are_rivals(child: &Child, other: &Child) -> bool {
    other.name != child.name
        && parent_of(&other.name) == parent_of(&child.name)
        && child.scope.iter().any(|path| other.overlaps(path))
}
