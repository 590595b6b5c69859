//! Puts the pod's questions to the user, one at a time.

use std::time::Duration;

use tokio::time::Instant;

use super::{Asking, Pick, Session};
use crate::failure::Result;
use crate::tui::menu::{Choice, Menu};
use crate::tui::question::Question;

/// How long a question is on the screen before a key can answer it.
const TIME_TO_SEE: Duration = Duration::from_millis(400);

impl Session<'_> {
    pub(super) fn note_question(&mut self, question: Question) {
        if self.questions.iter().all(|known| known.asked.id != question.asked.id) {
            self.questions.push_back(question);
        }
    }

    /// The whole question goes into the scrollback, where it can be read however long it is.
    pub(super) async fn put_question(&mut self) -> Result {
        self.asking.take_if(|(put, _)| self.questions.front() != Some(put));
        match (&self.asking, self.questions.front().cloned()) {
            (None, Some(question)) => {
                self.transcript.aside(question.lines(self.store, &self.name).await);
                self.asking = Some((question, Asking::From(Instant::now() + TIME_TO_SEE)));
                self.terminal.bell()?;
            }
            (Some((_, Asking::From(from))), _) if *from <= Instant::now() => {
                if self.editor.is_empty() && self.dialog.is_none() {
                    self.offer_answers()
                } else {
                    self.set_asking(Asking::Deferred)
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn offer_answers(&mut self) {
        let Some((question, _)) = &self.asking else { return };
        let sending = |Choice { key, label, note, value }| Choice {
            key,
            label,
            note,
            value: Pick::Send(value),
        };
        let explain = Choice::new("No, and say why", "", Pick::Explain).on('r');
        if let Some(menu) = Menu::of(question.choices().into_iter().map(sending).chain([explain])) {
            self.set_asking(Asking::Choosing(menu));
        }
    }

    pub(super) fn is_choosing(&self) -> bool {
        matches!(self.asking, Some((_, Asking::Choosing(_))))
    }

    pub(super) fn set_asking(&mut self, now: Asking) {
        if let Some((_, asking)) = &mut self.asking {
            *asking = now;
        }
    }
}
