//! What goes to the pod, and what comes back.

use belay::{Child, Done, Error, ErrorKind, Event, EventKind, Job, Method, Mode, Reply, State};

use super::Session;
use crate::config::{Options, options_of};
use crate::failure::{Failure, Result};
use crate::host::detached::Life;
use crate::tui::attachments;
use crate::tui::question::Question;
use crate::tui::render::now_ms;
use crate::tui::render::style::{BAD, DIM, WARN};
use crate::tui::wire::{Heard, Wire};

/// The end of a turn that took longer rings the bell.
const LONG_TURN_MS: u64 = 10_000;

/// What a request was, as far as its reply needs to know.
pub enum Sent {
    Status,
    Prompt {
        typed: String,
        starts_turn: bool,
    },
    Cancel,
    /// That the prompt was answered after all is no fault.
    Retract,
    Answer(String),
    Stop,
    /// With what to say once it is done.
    Other(Option<String>),
}

impl Session<'_> {
    /// Reaches the pod's host, starting one if need be.
    pub(super) async fn connect(&mut self, flags: &Options) -> Result {
        let reach = async {
            let mut client = self.store.start_for(&self.name, flags, Life::WhileNeeded).await?;
            Ok((client.status().await?, client))
        };
        let (status, client) = self.terminal.unless_interrupted(reach).await?;
        self.folder = options_of(&status.summary.settings)?.folder.unwrap_or_default();
        for asked in &status.approvals {
            self.note_question(Question::new(&self.name, asked.clone()));
        }
        (self.wire, self.status) = (Some(Wire::new(client)), Some(status));
        self.send(Method::Subscribe { after: Some(self.last_seq) }, Sent::Other(None));
        Ok(())
    }

    /// Sends a method, to a pod that is started again if it has stopped.
    pub(super) async fn order(&mut self, method: Method, done: Option<String>) -> Result {
        self.revive().await?;
        let sent = match &method {
            Method::Approve { id, .. } | Method::Deny { id, .. } => Sent::Answer(id.clone()),
            _ => Sent::Other(done),
        };
        self.send(method, sent);
        Ok(())
    }

    async fn revive(&mut self) -> Result {
        if self.wire.is_none() {
            // It must not be made anew if it was deleted.
            self.store.pod(&self.name).await?;
            self.connect(&Options::default()).await?;
        }
        Ok(())
    }

    pub(super) async fn prompt(&mut self, mode: Mode) -> Result {
        let input = attachments::attach(self.editor.text().trim_end(), &self.folder)?;
        self.revive().await?;
        let (typed, starts_turn) = (self.take_typed(), self.state() != State::Running);
        self.send(Method::Run(belay::Input { mode, ..input }), Sent::Prompt { typed, starts_turn });
        Ok(())
    }

    pub(super) fn take_typed(&mut self) -> String {
        let typed = self.editor.take().trim_end().to_owned();
        self.editor.remember(&typed);
        typed
    }

    pub(super) fn cancel(&mut self) {
        if self.wire.is_some() {
            self.send(Method::Cancel { turn: None, call: None }, Sent::Cancel);
        }
    }

    pub(super) fn send(&mut self, method: Method, sent: Sent) {
        let Some(wire) = &mut self.wire else { return };
        if let Err(sent) = wire.send(&method, sent) {
            self.on_refusal(
                sent,
                Error::new(ErrorKind::Connection, "the pod's host does not answer"),
            );
        }
    }

    pub(super) fn awaits(&self, wanted: impl Fn(&Sent) -> bool) -> bool {
        self.wire.iter().flat_map(Wire::unanswered).any(wanted)
    }

    pub(super) fn jobs(&self) -> impl Iterator<Item = &Job> {
        let jobs = self.status.iter().filter(|_| self.wire.is_some()).flat_map(|it| &it.jobs);
        jobs.filter(|job| job.ended.is_none())
    }

    pub(super) fn children(&self) -> impl Iterator<Item = &Child> {
        self.status.iter().filter(|_| self.wire.is_some()).flat_map(|status| &status.children)
    }

    /// Whether anything would go on after the user has left.
    pub(super) fn has_work(&self) -> bool {
        self.is_at_work() || self.jobs().next().is_some()
    }

    /// One request at a time, however many events there are.
    pub(super) fn refresh_status(&mut self) {
        if !self.awaits(|sent| matches!(sent, Sent::Status))
            && std::mem::take(&mut self.status_is_stale)
        {
            self.send(Method::Status {}, Sent::Status);
        }
    }

    pub(super) fn on_heard(&mut self, heard: Heard<Sent>) -> Result {
        match heard {
            Heard::Event(event) => {
                let began = self.transcript.turn_began_ms;
                let was_long =
                    began.is_some_and(|began| now_ms().saturating_sub(began) > LONG_TURN_MS);
                if was_long && matches!(event.kind, EventKind::TurnEnd { .. }) {
                    self.terminal.bell()?;
                }
                self.on_event(event);
            }
            Heard::Reply(_, Ok(Reply::Status(status))) => self.status = Some(*status),
            Heard::Reply(sent, Ok(Reply::Done(done))) => self.on_done(sent, done),
            Heard::Reply(sent, Err(error)) => self.on_refusal(sent, error),
            Heard::Fault(error) => self.transcript.tell("✗", &Failure::from(error).message, BAD),
            Heard::Closed => self.on_closed(),
        }
        // Ahead of the next frame, so that it shows events and status that agree.
        self.refresh_status();
        Ok(())
    }

    pub(super) fn on_event(&mut self, event: Event) {
        let pod = &*event.pod;
        match &event.kind {
            EventKind::Approval(asked) => self.note_question(Question::new(pod, asked.clone())),
            EventKind::Answered { id, .. } => self.questions.retain(|it| it.asked.id != *id),
            EventKind::ToolResult { id, .. } => {
                self.questions.retain(|it| it.pod != pod || it.asked.call != *id)
            }
            EventKind::User { text, input } => {
                self.last_prompt = Some(*input);
                self.editor.remember(attachments::split(text).0);
            }
            _ => {}
        }
        let is_piece = matches!(
            event.kind,
            EventKind::Text { .. } | EventKind::Reasoning { .. } | EventKind::ToolOutput { .. }
        );
        self.status_is_stale |= !is_piece;
        if pod == self.name {
            self.last_seq = event.seq.unwrap_or(self.last_seq);
            self.transcript.apply(event);
        }
    }

    fn on_done(&mut self, sent: Sent, done: Done) {
        self.status_is_stale = true;
        if let Some(status) = &mut self.status {
            status.summary.status = done.status;
        }
        if let Some(text) = &done.text {
            self.editor.put_back(attachments::split(text).0);
        }
        match sent {
            Sent::Prompt { starts_turn: true, .. } => self.last_prompt = done.input,
            Sent::Cancel => {
                if let Some(input) = self.last_prompt.take() {
                    self.send(Method::Withdraw { input }, Sent::Retract);
                }
            }
            Sent::Answer(id) => self.questions.retain(|it| it.asked.id != id),
            Sent::Stop => self.wire = None,
            Sent::Other(Some(words)) => self.transcript.tell("◆", &words, DIM),
            Sent::Status | Sent::Prompt { .. } | Sent::Retract | Sent::Other(None) => {}
        }
    }

    fn on_refusal(&mut self, sent: Sent, error: Error) {
        match sent {
            Sent::Retract | Sent::Status => return,
            // Another terminal was first.
            Sent::Answer(id) if error.kind() == ErrorKind::NotFound => {
                return self.questions.retain(|it| it.asked.id != id);
            }
            Sent::Prompt { typed, .. } => {
                self.editor.put_back(&typed);
                self.exit = None;
            }
            Sent::Stop => self.exit = None,
            _ => {}
        }
        self.transcript.tell("✗", &error.to_string(), BAD);
    }

    fn on_closed(&mut self) {
        let Some(wire) = self.wire.take() else { return };
        for sent in wire.unanswered().rev() {
            if let Sent::Prompt { typed, .. } = sent {
                self.editor.put_back(typed);
                self.exit = None;
            }
        }
        self.questions.clear();
        self.transcript.end_reply();
        self.transcript.tell("■", "The pod has stopped.", WARN);
    }
}
