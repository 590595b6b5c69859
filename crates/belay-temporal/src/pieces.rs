//! Live events on their way from a worker to watchers. Notifications are small and can be missed,
//! so text is cut up, and each piece says where it belongs.

use belay::{Event, EventKind};
use serde::{Deserialize, Serialize};

/// A notification holds 8000 bytes, and JSON may spell a byte as six.
const MAX_TEXT: usize = 1000;
const MAX_ID: usize = 200;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Piece {
    /// An entry before it, with no event in between. A watcher reads the journal up to there first.
    pub after: u64,
    /// For text and reasoning, how much of it this reply had before. For the rest a count, as
    /// PostgreSQL drops a notification that repeats another.
    at: usize,
    live: Option<EventKind>,
}

/// How far one end has got in a pod's events.
#[derive(Default)]
pub(crate) struct Place {
    pub seq: u64,
    /// The event that ended the last attempt at a reply.
    attempt_end: u64,
    /// How much of the reply in flight has passed, and is not yet matched by a recorded block.
    text: usize,
    reasoning: usize,
    count: usize,
}

impl Place {
    pub fn after(seq: u64) -> Self {
        Self { seq, attempt_end: seq, ..Self::default() }
    }

    fn streamed<'a>(
        &'a mut self,
        kind: &'a mut EventKind,
    ) -> Option<(&'a mut String, &'a mut usize)> {
        match kind {
            EventKind::Text { text } => Some((text, &mut self.text)),
            EventKind::Reasoning { text } => Some((text, &mut self.reasoning)),
            _ => None,
        }
    }

    /// Passes a recorded event, and gives what of it was not streamed already.
    pub fn recorded(&mut self, mut event: Event) -> Option<Event> {
        self.seq = event.seq?;
        if event.kind.ends_attempt() {
            *self = Self::after(self.seq);
        }
        let Some((text, streamed)) = self.streamed(&mut event.kind) else { return Some(event) };
        let repeated = text.floor_char_boundary(*streamed);
        text.drain(..repeated);
        *streamed -= repeated;
        (!text.is_empty()).then_some(event)
    }

    /// The worker's end: cuts a live event into pieces.
    pub fn cut(&mut self, mut kind: EventKind, pieces: &mut Vec<Piece>) {
        let Some(whole) = text_of(&mut kind).map(std::mem::take) else { return };
        let mut rest = whole.as_str();
        while !rest.is_empty() {
            let (text, later) = rest.split_at(rest.floor_char_boundary(MAX_TEXT));
            rest = later;
            let mut live = kind.clone();
            if let Some(slot) = text_of(&mut live) {
                text.clone_into(slot);
            }
            self.count += 1;
            let mut at = self.count;
            if let Some((_, streamed)) = self.streamed(&mut live) {
                at = *streamed;
                *streamed += text.len();
            }
            pieces.push(Piece { after: self.seq, at, live: Some(live) });
        }
    }

    /// A piece that only says how far the journal goes.
    pub fn mark(&self) -> Piece {
        Piece { after: self.seq, at: 0, live: None }
    }

    /// The watcher's end: the piece's event, unless it is late or one before it was missed. The
    /// recorded block then makes up for it.
    pub fn join(&mut self, Piece { after, at, live }: Piece) -> Option<EventKind> {
        let (mut live, is_current) = (live?, after >= self.attempt_end);
        if let Some((text, streamed)) = self.streamed(&mut live) {
            if !is_current || at != *streamed {
                return None;
            }
            *streamed += text.len();
        }
        let is_late_output = after < self.seq && matches!(live, EventKind::ToolOutput { .. });
        (!is_late_output).then_some(live)
    }
}

fn text_of(kind: &mut EventKind) -> Option<&mut String> {
    match kind {
        EventKind::Text { text } | EventKind::Reasoning { text } | EventKind::Alert { text } => {
            Some(text)
        }
        EventKind::ToolOutput { id, text } if id.len() <= MAX_ID => Some(text),
        _ => None,
    }
}
