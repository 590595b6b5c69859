//! What really happened, as seen from outside the pod. It outlives every host.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use belay::model::{Conversation, Message, Part};
use belay::{Child, Event, EventKind, Mode};

#[derive(Clone, Default)]
pub struct Witness(Arc<Mutex<Seen>>);

#[derive(Default)]
pub struct Seen {
    /// Noted, not asserted, since a pod catches the panics of its tools and hooks.
    pub broken: Vec<String>,
    /// How often a host has died, or a pod may have ended with something unrecorded.
    pub crashes: u32,
    /// By their text.
    pub inputs: BTreeMap<String, Sent>,
    /// The calls that committed, by their tag.
    pub effects: BTreeMap<String, Effect>,
    pub client: Client,
    /// Every child that was ever to be started.
    pub children: BTreeSet<String>,
    /// A child for each of its calls and jobs that has committed and runs.
    pub writers: Vec<Child>,
    pub stops: Stops,
    pub running: Running,
    last_requests: BTreeMap<String, Vec<Message>>,
}

#[derive(Debug, Default)]
pub struct Sent {
    /// `None` for a notification.
    pub mode: Option<Mode>,
    /// It was sent once, straight to the pod, so it has a place in the order.
    pub in_order: bool,
    pub accepted: bool,
    pub refused: bool,
    /// The user withdrew it, or a hook cancelled it.
    pub dropped: bool,
    /// The model was sent it.
    pub heard: bool,
}

pub struct Effect {
    pub finished: bool,
    /// [`Seen::crashes`] at the time.
    pub crashes: u32,
}

/// What one client has been shown, over all its connections.
#[derive(Default)]
pub struct Client {
    pub recorded: Vec<Event>,
    pub text: String,
    pub provisional: String,
}

/// Methods are numbered from 1, in the order sent.
#[derive(Default)]
pub struct Stops {
    pub sent: u64,
    /// The last method that may start a turn.
    pub waking: u64,
    /// The last stop that the whole tree is known to have read.
    pub read: u64,
    /// The last that it acknowledged, and which so outlasts a crash.
    pub acknowledged: u64,
}

impl Stops {
    pub fn in_force(&self) -> bool {
        self.read > self.waking
    }
}

#[derive(Debug, Default)]
pub struct Running {
    pub calls: usize,
    pub jobs: usize,
    pub methods: usize,
}

/// Counts something as running, until it is dropped.
pub struct Runs(Witness, fn(&mut Running) -> &mut usize);

impl Drop for Runs {
    fn drop(&mut self) {
        *self.1(&mut self.0.lock().running) -= 1;
    }
}

/// A time of a broken disk. A child that is stopped meanwhile does not record its end.
pub struct Outage(pub Witness);

impl Drop for Outage {
    fn drop(&mut self) {
        self.0.lock().crashes += 1;
    }
}

/// Prints what happens, if `BELAY_TRACE` is set.
pub fn trace(what: &str, detail: impl Debug) {
    static IS_ON: LazyLock<bool> = LazyLock::new(|| std::env::var_os("BELAY_TRACE").is_some());
    if *IS_ON {
        println!("{what}: {detail:?}");
    }
}

impl Seen {
    pub fn require(&mut self, holds: bool, otherwise: impl FnOnce() -> String) {
        self.broken.extend((!holds).then(otherwise).inspect(|what| trace("broken", what)));
    }

    fn hear(&mut self, input: &str) {
        self.inputs.get_mut(input).unwrap().heard = true;
    }

    /// For a prompt that may leave history.
    pub fn expect_new_prefix(&mut self) {
        self.last_requests.clear();
    }
}

impl Witness {
    pub fn lock(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap()
    }

    pub fn runs(&self, count: fn(&mut Running) -> &mut usize) -> Runs {
        *count(&mut self.lock().running) += 1;
        Runs(self.clone(), count)
    }

    pub fn crashed(&self) {
        let mut seen = self.lock();
        seen.crashes += 1;
        trace("crash", seen.crashes);
        // A request may have held entries whose sync had not ended.
        seen.expect_new_prefix();
    }

    /// `entered` is the last method that had been sent when the tool was entered.
    pub fn committed(&self, tag: &str, entered: u64) {
        let mut seen = self.lock();
        let is_stopped = seen.stops.in_force() || seen.stops.read > entered;
        seen.require(!is_stopped, || format!("the call {tag} committed after a stop"));
        let effect = Effect { finished: false, crashes: seen.crashes };
        let is_first = seen.effects.insert(tag.into(), effect).is_none();
        seen.require(is_first, || format!("the call {tag} ran twice"));
    }

    pub fn finished(&self, tag: &str) {
        self.lock().effects.get_mut(tag).unwrap().finished = true;
    }

    pub fn requested(&self, request: &Conversation) {
        let (seen, messages) = (&mut *self.lock(), request.messages());
        seen.require(!seen.stops.in_force(), || "a request after a stop".into());
        let Some(pod) = request.cache_key() else {
            // A summary, after which some pod begins a new prefix.
            seen.last_requests.clear();
            return messages.iter().flat_map(inputs_in).for_each(|input| seen.hear(input));
        };
        let last = seen.last_requests.insert(pod.into(), messages.into()).unwrap_or_default();
        seen.require(messages.starts_with(&last), || format!("{messages:?} alters {last:?}"));
        let mut inputs = BTreeSet::new();
        for input in messages.iter().flat_map(inputs_in) {
            seen.require(inputs.insert(input), || format!("{input} is twice in a request"));
            seen.hear(input);
        }
    }
}

/// The texts of inputs: a character each, which compaction cannot cut in two.
const INPUTS: RangeInclusive<char> = '①'..='⒛';

pub fn input_text(number: usize) -> String {
    INPUTS.clone().nth(number).unwrap().into()
}

fn inputs_in(message: &Message) -> impl Iterator<Item = &str> {
    let text = match message {
        Message::User(parts) if let [Part::Text(text)] = &parts[..] => text,
        _ => "",
    };
    text.matches(|letter| INPUTS.contains(&letter))
}

impl Client {
    /// Follows the rules of [`EventKind::Text`].
    pub fn show(&mut self, event: Event) {
        match (&event.kind, event.seq) {
            (EventKind::Text { text }, None) => self.provisional += text,
            (EventKind::Text { text }, Some(_)) => {
                self.text += &(std::mem::take(&mut self.provisional) + text);
            }
            (EventKind::ToolCall { .. } | EventKind::Usage { .. }, Some(_)) => {
                self.text += &std::mem::take(&mut self.provisional);
            }
            (EventKind::Retry { .. } | EventKind::TurnEnd { .. }, _) => self.provisional.clear(),
            _ => {}
        }
        self.recorded.extend(event.seq.map(|_| event));
    }

    pub fn last_seq(&self) -> u64 {
        self.recorded.last().and_then(|event| event.seq).unwrap_or(0)
    }
}
