//! Shows a pod that is hosted in the foreground, and gets its questions answered.
//!
//! Writes go through tokio's threads, so a reader that stalls cannot hold up a stop.

use std::collections::{BTreeSet, VecDeque};
use std::io::IsTerminal;
use std::sync::Arc;

use belay::{Approval, Event, EventKind, PodHandle, Reason};
use futures_util::FutureExt;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::question::{self, Terminal};
use super::tree_events::TreeEvents;
use crate::failure::Result;
use crate::output::{describe, inert, json_line};

/// Output is written when no event is ready, or at this size.
const BATCH: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
enum Stream {
    Out,
    Err,
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Json,
    /// A person reads stdout, so the model's text goes there as it comes.
    Live,
    /// A program reads stdout, and gets the last answer alone.
    Answer,
}

pub struct Progress {
    pod: PodHandle,
    style: Style,
    terminal: Option<Terminal>,
    unwritten: String,
    /// Where that goes.
    stream: Stream,
    in_mid_line: bool,
    /// The latest reply, until it is known whether it is the last.
    reply: String,
    /// The first one has been put to the user.
    questions: VecDeque<(Arc<str>, Approval)>,
    waited_jobs: BTreeSet<u64>,
    busy_children: BTreeSet<String>,
    /// Whether the latest turn ended with work that a later one was to hear of.
    expects_more: bool,
}

impl Progress {
    pub fn new(pod: PodHandle, json: bool) -> Self {
        let plain = if std::io::stdout().is_terminal() { Style::Live } else { Style::Answer };
        Self {
            pod,
            style: if json { Style::Json } else { plain },
            terminal: Terminal::open(),
            unwritten: String::new(),
            stream: Stream::Out,
            in_mid_line: false,
            reply: String::new(),
            questions: VecDeque::new(),
            waited_jobs: BTreeSet::new(),
            busy_children: BTreeSet::new(),
            expects_more: false,
        }
    }

    /// Shows `events` to their end. Says whether the pod still waited for something then.
    pub async fn show(mut self, mut events: TreeEvents) -> Result<bool> {
        loop {
            let event = match events.next().now_or_never() {
                Some(event) => event,
                None => self.wait(&mut events).await?,
            };
            let Some(event) = event else { break };
            self.take(event?).await?;
        }
        self.end_reply(Stream::Out).await?;
        self.flush().await?;
        Ok(self.expects_more)
    }

    async fn wait(
        &mut self,
        events: &mut TreeEvents,
    ) -> Result<Option<Result<Event, belay::Error>>> {
        self.flush().await?;
        if let (Some(terminal), Some((_, asked))) = (&mut self.terminal, self.questions.front()) {
            tokio::select! {
                event = events.next() => return Ok(event),
                // Another client may have been first.
                answer = terminal.answer(asked) => drop(self.pod.request(answer).await),
            }
            self.in_mid_line = false;
        }
        Ok(events.next().await)
    }

    async fn take(&mut self, event: Event) -> Result {
        if self.style == Style::Json {
            self.write(Stream::Out, &json_line(&event)).await?;
        } else if *event.pod == *self.pod.name() {
            self.tell(&event.kind).await?;
        } else if matches!(
            event.kind,
            EventKind::ToolCall { .. } | EventKind::Retry { .. } | EventKind::Alert { .. }
        ) && let Some(line) = describe(&event.kind, 0)
        {
            self.line(&format!("[{}] {line}", event.pod)).await?;
        }
        let first = self.questions.front().cloned();
        let Event { kind, pod, .. } = event;
        if *pod == *self.pod.name() {
            self.note_awaited(&kind);
        }
        let questions = &mut self.questions;
        match kind {
            EventKind::Approval(asked) => questions.push_back((pod, asked)),
            EventKind::Answered { id, .. } => questions.retain(|(_, asked)| asked.id != id),
            EventKind::ToolResult { id, .. } => {
                questions.retain(|(asker, asked)| (asker, &asked.call) != (&pod, &id));
            }
            EventKind::TurnEnd { .. } => questions.retain(|(asker, _)| *asker != pod),
            _ => {}
        }
        match self.questions.front().cloned() {
            Some(next) if Some(&next) != first.as_ref() => self.ask(&next.0, &next.1).await,
            _ => Ok(()),
        }
    }

    fn note_awaited(&mut self, event: &EventKind) {
        match event {
            EventKind::Job(job) if job.ended.is_some() => _ = self.waited_jobs.remove(&job.id),
            EventKind::Job(job) => self.waited_jobs.extend(job.waited.then_some(job.id)),
            EventKind::Child(child) if child.standing.busy => {
                self.busy_children.insert(child.name.clone());
            }
            EventKind::Child(child) => _ = self.busy_children.remove(&child.name),
            EventKind::TurnEnd { .. } => {
                self.expects_more = !self.waited_jobs.is_empty() || !self.busy_children.is_empty();
            }
            _ => {}
        }
    }

    async fn ask(&mut self, asker: &str, asked: &Approval) -> Result {
        if !self.terminal.as_mut().is_some_and(Terminal::is_attended) {
            self.terminal = None;
            let _ = self.pod.request(question::unattended(asked)).await;
            return Ok(());
        }
        let from = if asker == self.pod.name() { String::new() } else { format!("[{asker}] ") };
        self.line(&(from + &asked.question)).await?;
        self.in_mid_line = true;
        self.write(Stream::Err, &inert(&question::prompt(asked))).await
    }

    async fn tell(&mut self, event: &EventKind) -> Result {
        match event {
            EventKind::Text { text } if self.style == Style::Live => {
                self.in_mid_line = !text.ends_with('\n');
                return self.write(Stream::Out, &inert(text)).await;
            }
            EventKind::Text { text } => self.reply += text,
            EventKind::Retry { .. } => self.reply.clear(),
            EventKind::TurnEnd { reason: Reason::Finished, .. } => return Ok(()),
            // The command's last words say why it ended.
            EventKind::TurnEnd { .. } => return self.end_reply(Stream::Err).await,
            EventKind::User { .. } | EventKind::Notification { .. } | EventKind::Note { .. } => {
                self.end_reply(Stream::Err).await?;
            }
            EventKind::ToolCall { .. } => self.end_reply(Stream::Err).await?,
            EventKind::Approval(_) if self.terminal.is_some() => return Ok(()),
            _ => {}
        }
        match describe(event, 0) {
            Some(_) if matches!(event, EventKind::User { .. } | EventKind::Answered { .. }) => {
                Ok(())
            }
            Some(line) => self.line(&line).await,
            None => Ok(()),
        }
    }

    async fn end_reply(&mut self, to: Stream) -> Result {
        if std::mem::take(&mut self.in_mid_line) {
            self.write(self.stream, "\n").await?;
        }
        match std::mem::take(&mut self.reply).trim_end() {
            "" => Ok(()),
            reply => self.write(to, &(inert(reply) + "\n")).await,
        }
    }

    async fn line(&mut self, text: &str) -> Result {
        let start = if std::mem::take(&mut self.in_mid_line) { "\n" } else { "" };
        self.write(Stream::Err, &format!("{start}{}\n", inert(text))).await
    }

    async fn write(&mut self, to: Stream, text: &str) -> Result {
        if to != self.stream || self.unwritten.len() >= BATCH {
            self.flush().await?;
        }
        self.stream = to;
        self.unwritten += text;
        Ok(())
    }

    async fn flush(&mut self) -> Result {
        async fn send(mut to: impl AsyncWrite + Unpin, text: &str) -> std::io::Result<()> {
            to.write_all(text.as_bytes()).await?;
            to.flush().await
        }
        match (self.stream, std::mem::take(&mut self.unwritten)) {
            (_, text) if text.is_empty() => {}
            (Stream::Out, text) => send(tokio::io::stdout(), &text).await?,
            // The work matters more than the news of it.
            (Stream::Err, text) => _ = send(tokio::io::stderr(), &text).await,
        }
        Ok(())
    }
}
