//! Input that was accepted and has not entered history. Waking is derived from it alone.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::entry::{Item, ItemKind, PREVIEW};
use crate::error::{Error, ErrorKind, Result};
use crate::method::Mode;
use crate::status::InboxItem;
use crate::util::clip;

/// The most items that an inbox accepts.
pub const MAX_INBOX_ITEMS: usize = 10_000;
/// The most bytes that an inbox accepts.
pub const MAX_INBOX_BYTES: usize = 64 << 20;
/// The most bytes in one prompt or notification, its images in base64 included.
pub const MAX_INPUT_BYTES: usize = 24 << 20;
const MAX_KEY: usize = 1024;

/// A turn that is to be launched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PendingRun {
    Run { input: u64 },
    InterruptAndRun { input: u64 },
    RunForNotification,
    Resume,
}

/// What an item asks of the pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Urge {
    /// A turn of its own. All the others join the next request.
    OwnTurn,
    Interrupt,
    /// A turn, if none is running.
    Turn,
    Wake,
    Nothing,
}

impl Urge {
    fn of(item: &Item) -> Self {
        match item.kind {
            _ if item.held => Self::Nothing,
            ItemKind::Prompt(Mode::Queue) => Self::OwnTurn,
            ItemKind::Prompt(Mode::Interrupt) => Self::Interrupt,
            ItemKind::Prompt(Mode::Steer) | ItemKind::Compact => Self::Turn,
            ItemKind::Notification { .. } => Self::Wake,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Inbox {
    items: BTreeMap<u64, Item>,
    /// The ids in `items` by their urge, so that no question about the inbox walks all of it.
    by_urge: BTreeSet<(Urge, u64)>,
    last_id: u64,
    bytes: usize,
    /// Each key that was seen, and the entry with which its input entered history, if it has.
    keys: HashMap<String, Option<u64>>,
    pub mail_taken: u64,
}

/// Refuses an item that is too large, by itself or for an inbox that holds this much.
pub(crate) fn check_room(item: &Item, items: usize, bytes: usize) -> Result<()> {
    if item.size() > MAX_INPUT_BYTES {
        return Err(Error::invalid(format!("the input is over {} MiB", MAX_INPUT_BYTES >> 20)));
    }
    if item.key.as_ref().is_some_and(|key| key.len() > MAX_KEY) {
        return Err(Error::invalid(format!("the key is over {MAX_KEY} bytes")));
    }
    if items >= MAX_INBOX_ITEMS || bytes + item.size() > MAX_INBOX_BYTES {
        let cap = format!("{MAX_INBOX_ITEMS} items or {} MiB", MAX_INBOX_BYTES >> 20);
        let message = format!("the inbox is full ({cap}): resume the pod, or withdraw some");
        return Err(Error::new(ErrorKind::Full, message));
    }
    Ok(())
}

impl Inbox {
    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn next_id(&self) -> u64 {
        self.last_id + 1
    }

    pub fn get(&self, id: u64) -> Option<&Item> {
        self.items.get(&id)
    }

    pub fn has_seen(&self, key: Option<&String>) -> bool {
        key.is_some_and(|key| self.keys.contains_key(key))
    }

    pub fn delivered_at(&self, key: &str) -> Option<u64> {
        *self.keys.get(key)?
    }

    pub(super) fn note_key(&mut self, key: Option<String>) {
        self.keys.extend(key.map(|key| (key, None)));
    }

    pub(super) fn add(&mut self, id: u64, item: Item) {
        self.last_id = self.last_id.max(id);
        self.by_urge.insert((Urge::of(&item), id));
        self.bytes += item.size();
        self.note_key(item.key.clone());
        self.items.insert(id, item);
    }

    /// The item enters history, with the entry `seq`.
    pub(super) fn deliver(&mut self, id: u64, seq: u64) {
        let key = self.remove(id).and_then(|item| item.key);
        self.keys.extend(key.map(|key| (key, Some(seq))));
    }

    fn remove(&mut self, id: u64) -> Option<Item> {
        let item = self.items.remove(&id)?;
        self.by_urge.remove(&(Urge::of(&item), id));
        self.bytes -= item.size();
        Some(item)
    }

    /// Its key is free again, since it never reached the model.
    pub(super) fn withdraw(&mut self, id: u64) {
        if let Some(key) = self.remove(id).and_then(|item| item.key) {
            self.keys.remove(&key);
        }
    }

    pub(super) fn give_turn_to(&mut self, id: u64) {
        let Some(mut item) = self.remove(id) else { return };
        if let ItemKind::Prompt(mode) = &mut item.kind {
            *mode = Mode::Steer;
        }
        self.add(id, item);
    }

    pub(super) fn hold(&mut self) {
        self.items.values_mut().for_each(|item| item.held = true);
        self.by_urge = self.items.keys().map(|&id| (Urge::Nothing, id)).collect();
    }

    fn first(&self, urge: Urge) -> Option<u64> {
        self.by_urge.range((urge, 0)..=(urge, u64::MAX)).next().map(|&(_, id)| id)
    }

    pub fn first_queued(&self) -> Option<u64> {
        self.first(Urge::OwnTurn)
    }

    /// The turn that the inbox calls for, if any.
    pub fn wants(&self) -> Option<PendingRun> {
        let interrupt = self.first(Urge::Interrupt);
        let prompt = self.first_queued().into_iter().chain(self.first(Urge::Turn)).min();
        (interrupt.map(|input| PendingRun::InterruptAndRun { input }))
            .or(prompt.map(|input| PendingRun::Run { input }))
            .or(self.first(Urge::Wake).map(|_| PendingRun::RunForNotification))
    }

    /// What joins the next request: all but the prompts that are still owed a turn of their own.
    pub fn due(&self) -> Vec<(u64, Item)> {
        let due = self.by_urge.range((Urge::Interrupt, 0)..).map(|&(_, id)| id);
        let due = BTreeSet::from_iter(due).into_iter();
        due.filter_map(|id| Some((id, self.get(id)?.clone()))).collect()
    }

    pub fn list(&self) -> Vec<InboxItem> {
        let listed = |(&id, item): (&u64, &Item)| {
            let kind = match item.kind {
                ItemKind::Prompt(Mode::Queue) => "queue",
                ItemKind::Prompt(Mode::Steer) => "steer",
                ItemKind::Prompt(Mode::Interrupt) => "interrupt",
                ItemKind::Notification { .. } => "notification",
                ItemKind::Compact => "compact",
            };
            InboxItem { id, kind: kind.into(), text: clip(&item.text, PREVIEW), held: item.held }
        };
        self.items.iter().map(listed).collect()
    }
}
