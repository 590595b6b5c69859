//! What must hold of the journal at the end, whatever has happened.

use std::collections::BTreeMap;

use belay::journal::Journal;
use belay::{Event, EventKind, Mode, Outcome};

use super::tree;
use super::witness::{Client, Seen, Witness, trace};
use crate::disk::Disk;
use crate::support::{NAME, text_in, transcript};

pub async fn journals(disk: &Disk, witness: &Witness) -> BTreeMap<String, Vec<Event>> {
    let (mut pods, children) = (BTreeMap::new(), witness.lock().children.clone());
    for name in children.into_iter().chain([NAME.into()]) {
        if disk.head(&name).await.unwrap().is_some() {
            pods.insert(name.clone(), transcript(disk.clone(), &name).await);
        }
    }
    pods
}

pub async fn audit(disk: &Disk, witness: &Witness) {
    let pods = journals(disk, witness).await;
    pods.values().flatten().for_each(|event| trace(&event.pod, (event.seq, &event.kind)));
    let seen = &mut *witness.lock();
    assert!(seen.broken.is_empty(), "{:#?}", seen.broken);
    for events in pods.values() {
        check_turns(events, seen.crashes);
        check_calls(events, &pods, seen);
        tree::check_scopes(events);
    }
    assert!(seen.effects.is_empty(), "no result tells of {:?}", seen.effects.keys());
    check_inputs(&pods[NAME], seen);
    check_client(&pods[NAME], &seen.client);
    tree::check_reports(&pods);
}

/// Turns alternate with their ends, and fail only as they were made to. So the scripted model has
/// found every request valid.
fn check_turns(events: &[Event], crashes: u32) {
    let foreseen = ["scripted", "the disk is", "max-steps", "filter", "output limit"];
    let is_foreseen = |cause: &String| {
        foreseen.iter().any(|part| cause.contains(part)) || (crashes > 0 && cause.contains("died"))
    };
    let (mut open, mut last) = (None, 0);
    for event in events {
        match &event.kind {
            EventKind::TurnStart { turn, .. } => {
                assert_eq!((open.replace(*turn), *turn), (None, last + 1));
            }
            EventKind::TurnEnd { turn, cause, .. } => {
                last = *turn;
                assert_eq!(open.take(), Some(last));
                assert!(cause.iter().all(is_foreseen), "{cause:?}");
            }
            EventKind::User { .. } | EventKind::Usage { .. } => assert!(open.is_some()),
            _ => {}
        }
    }
    assert_eq!(open, None);
}

/// Each call has one result, which tells the truth. Takes their effects off the list.
fn check_calls(events: &[Event], pods: &BTreeMap<String, Vec<Event>>, seen: &mut Seen) {
    let mut open = BTreeMap::new();
    for event in events {
        match &event.kind {
            EventKind::ToolCall { id, name, arguments } => {
                open.insert(id, (name, arguments["tag"].as_str()));
            }
            EventKind::ToolResult { id, outcome, .. } => {
                let (name, tag) = open.remove(id).expect("a call has a second result");
                let Some(tag) = tag else { continue };
                let effect = seen.effects.remove(tag);
                let is_true = match (outcome, &effect) {
                    _ if name == "stop" => true,
                    _ if tree::TOOLS.contains(&name.as_str()) => tree::is_true(pods, tag, *outcome),
                    (Outcome::Unknown, Some(effect)) => seen.crashes > effect.crashes,
                    (Outcome::Unknown, None) => seen.crashes > 0,
                    (Outcome::NotStarted | Outcome::Denied | Outcome::Error, None) => true,
                    (Outcome::Ok, Some(effect)) => effect.finished,
                    (Outcome::Error, Some(_)) => name == "panics",
                    (Outcome::Interrupted | Outcome::Killed, Some(effect)) => !effect.finished,
                    _ => false,
                };
                assert!(is_true, "the call {tag} of `{name}` was not `{outcome}`");
            }
            EventKind::User { .. } => assert!(open.is_empty(), "calls without results"),
            _ => {}
        }
    }
    assert!(open.is_empty(), "{open:?} have no results");
}

/// The model has had each accepted input, once, and those of a kind in the order sent.
fn check_inputs(events: &[Event], seen: &Seen) {
    let delivered = Vec::from_iter(events.iter().filter_map(|event| match &event.kind {
        EventKind::User { text, .. } | EventKind::Notification { text, .. } => Some(text),
        _ => None,
    }));
    for (text, input) in &seen.inputs {
        let times = delivered.iter().filter(|delivered| **delivered == text).count();
        let is_right = match times {
            0 if input.heard => input.dropped && seen.crashes > 0,
            0 => !input.accepted || input.dropped,
            1 => !input.refused && (input.heard || input.dropped),
            _ => false,
        };
        assert!(is_right, "{text} was delivered {times} times: {input:?}");
    }
    for mode in [None, Some(Mode::Queue), Some(Mode::Steer), Some(Mode::Interrupt)] {
        let is_of_kind =
            |text: &&&String| seen.inputs.get(**text).is_some_and(|i| i.in_order && i.mode == mode);
        assert!(delivered.iter().filter(is_of_kind).is_sorted(), "{mode:?} in {delivered:?}");
    }
}

/// A slow client that has reconnected again and again was shown the journal, no more and no less.
fn check_client(events: &[Event], client: &Client) {
    let is_whole = |event: &&Event| !matches!(event.kind, EventKind::Text { .. });
    let (shown, recorded) =
        (client.recorded.iter().filter(is_whole), events.iter().filter(is_whole));
    assert!(shown.eq(recorded), "a client was shown other events than the journal has");
    assert_eq!(client.text, text_in(events), "a client was shown other text");
}
