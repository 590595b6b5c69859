//! A fold over a pod's events: lines that are final, and the rest, which is drawn anew each frame.

use anstyle::Style;
use belay::{Event, EventKind, Job, PodEvent, Reason};
use serde_json::Value;

use super::blocks::{self, Call, Fit, notice};
use super::markdown::Markdown;
use super::style::{ACCENT, BAD, DIM, PLAIN, WARN};
use super::{Line, duration, spinner};
use crate::output::{count, first_line};

/// Of the reasoning and of each call's output, while they stream.
const LIVE_ROWS: usize = 4;
const LIVE_BYTES: usize = 2048;

pub struct Running {
    pub id: String,
    pub call: Call,
    since_ms: u64,
    output: String,
}

#[derive(Default)]
pub struct Transcript {
    pub width: usize,
    /// Nothing is folded.
    whole: bool,
    done: Vec<Line>,
    /// The last block was a call of one line, which another may follow with no gap.
    is_compact: bool,
    reply: Option<Markdown>,
    reasoning: String,
    last_prompt: Option<u64>,
    pub calls: Vec<Running>,
    pub turn_began_ms: Option<u64>,
    /// When the next attempt is due, and why the last one failed.
    pub retry: Option<(u64, String)>,
}

impl Transcript {
    pub fn folded(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    pub fn whole(width: usize) -> Self {
        Self { width, whole: true, ..Self::default() }
    }

    fn fit(&self) -> Fit {
        if self.whole { Fit::Whole } else { Fit::Folded { width: self.width } }
    }

    /// The lines that have become final since the last time.
    pub fn take_done(&mut self) -> Vec<Line> {
        std::mem::take(&mut self.done)
    }

    pub fn done_len(&self) -> usize {
        self.done.len()
    }

    pub fn is_reasoning(&self) -> bool {
        !self.reasoning.is_empty()
    }

    pub fn apply(&mut self, event: Event) {
        let time_ms = event.time_ms.unwrap_or_default();
        match event.kind {
            EventKind::TurnStart { .. } => {
                self.turn_began_ms = Some(time_ms);
                self.restart_clocks(time_ms);
            }
            EventKind::Answered { .. } => self.restart_clocks(time_ms),
            EventKind::User { text, input } => {
                self.last_prompt = Some(input);
                self.say(blocks::prompt(&text, self.fit()));
            }
            EventKind::Withdrawn { input } if self.last_prompt == Some(input) => {
                self.tell("↩", "That prompt was taken out of the model's history", DIM);
            }
            EventKind::Text { text } => self.stream(&text),
            EventKind::Reasoning { text } => {
                self.retry = None;
                self.reasoning += &text;
            }
            EventKind::ToolCall { id, name, arguments } => {
                self.end_reply();
                let call = Call { name, arguments };
                self.calls.push(Running { id, call, since_ms: time_ms, output: String::new() });
            }
            EventKind::ToolOutput { id, text } => {
                if let Some(Running { output, .. }) = self.calls.iter_mut().find(|it| it.id == id) {
                    *output += &text;
                    output.drain(..output.len() - end_of(output).len());
                }
            }
            EventKind::ToolResult { id, outcome, output } => {
                let running = self.calls.extract_if(.., |it| it.id == id).next();
                let earlier =
                    (Call { name: "an earlier call".into(), arguments: Value::Null }, time_ms);
                let (call, since_ms) = running.map_or(earlier, |it| (it.call, it.since_ms));
                let lines =
                    call.result(outcome, &output, time_ms.saturating_sub(since_ms), self.fit());
                let is_compact = lines.len() == 1;
                if is_compact && self.is_compact {
                    self.done.extend(lines)
                } else {
                    self.say(lines)
                }
                self.is_compact = is_compact;
            }
            EventKind::Usage { .. } => self.retry = None,
            EventKind::Retry { attempt, delay_ms, cause } => {
                let void = if self.reply.is_some() { " The reply above is void." } else { "" };
                self.end_reply();
                self.tell(
                    "↻",
                    &format!("Attempt {attempt} failed: {}.{void}", cause.trim_end_matches('.')),
                    WARN,
                );
                self.retry = Some((time_ms + delay_ms, cause));
            }
            EventKind::TurnEnd { reason, cause, .. } => self.end_turn(reason, cause),
            kind => self.report(kind),
        }
    }

    fn report(&mut self, kind: EventKind) {
        let (title, body) = match kind {
            EventKind::Alert { text } => return self.tell("!", &text, WARN),
            EventKind::Notification { text, .. } => ("Notification".into(), text),
            EventKind::Note { text } => ("Note to the model".into(), text),
            EventKind::Compaction { summary } => ("Earlier history was summarised".into(), summary),
            // The end of one that is waited for comes as a notification.
            EventKind::Job(Job { id, label, ended: Some(how), waited: false, .. }) => {
                (format!("Job {id} ({}) {how}", first_line(&label, 60)), String::new())
            }
            EventKind::PodEvent { child, event: PodEvent::ScopeSubDelegated { to, .. } } => {
                (format!("{child} handed part of its scope to {to}"), String::new())
            }
            _ => return,
        };
        let title = Line::marked("◆ ", ACCENT).and(title, PLAIN);
        self.say([title].into_iter().chain(blocks::reason(&body, self.fit())).collect());
    }

    /// No call runs before the last question is answered, or while the pod is paused.
    fn restart_clocks(&mut self, time_ms: u64) {
        self.calls.iter_mut().for_each(|running| running.since_ms = time_ms);
    }

    fn stream(&mut self, text: &str) {
        self.end_reasoning();
        (self.retry, self.is_compact) = (None, false);
        self.done.extend(self.reply.get_or_insert_default().push(text, self.width));
    }

    fn end_reasoning(&mut self) {
        let reasoning = std::mem::take(&mut self.reasoning);
        let text = reasoning.trim();
        let Some(first) = text.lines().next() else { return };
        if self.whole {
            return self.say(notice("∴", text, DIM.italic()));
        }
        let size = Line::new(format!(" · {}", count(text.split_whitespace().count(), "word")), DIM);
        let gist = Line::new("∴ ", DIM).and(first.trim_matches(['*', '#', ' ']), DIM.italic());
        self.say(vec![gist.clip(self.width.saturating_sub(size.width())).join(&size)]);
    }

    /// No more of the reply in flight will come.
    pub fn end_reply(&mut self) {
        self.end_reasoning();
        self.flush_text();
    }

    fn flush_text(&mut self) {
        self.done
            .extend(self.reply.take().map(|reply| reply.finish(self.width)).unwrap_or_default());
    }

    fn end_turn(&mut self, reason: Reason, cause: Option<String>) {
        self.end_reply();
        (self.turn_began_ms, self.retry) = (None, None);
        let (mark, word, style) = match reason {
            Reason::Finished => return,
            Reason::Cancelled => ("■", "Cancelled", WARN),
            Reason::Paused => ("‖", "Paused", WARN),
            Reason::Limit => ("‖", "Paused at a limit", WARN),
            Reason::Error => ("✗", "Failed", BAD),
        };
        let because = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        self.tell(mark, &format!("{word}{because}"), style);
    }

    /// Adds a block of the conversation.
    fn say(&mut self, lines: Vec<Line>) {
        self.flush_text();
        self.aside(lines);
    }

    /// Adds a block that may come in the middle of a reply, which then goes on.
    pub fn aside(&mut self, lines: Vec<Line>) {
        self.is_compact = false;
        self.done.push(Line::default());
        self.done.extend(lines);
    }

    pub fn tell(&mut self, mark: &str, text: &str, style: Style) {
        self.aside(notice(mark, text, style));
    }

    /// The rows of what is not final. Calls that are not `at_work` wait for something.
    pub fn live(&self, now_ms: u64, at_work: bool) -> Vec<Line> {
        let unfinished = self.reply.clone().map(|reply| reply.finish(self.width));
        let mut rows =
            Vec::from_iter(unfinished.iter().flatten().flat_map(|line| line.wrap(self.width)));
        if !self.reasoning.trim().is_empty() {
            let lines = end_of(&self.reasoning).lines().filter(|line| !line.trim().is_empty());
            let line = |text| Line::marked("  ", DIM).and(text, DIM.italic()).wrap(self.width);
            rows.push(Line::default());
            rows.extend(last_rows(lines.flat_map(line).collect()));
        }
        rows.extend((!self.calls.is_empty()).then(Line::default));
        for Running { call, since_ms, output, .. } in &self.calls {
            if !at_work {
                rows.push(call.title("○", DIM).clip(self.width));
                continue;
            }
            let time = Line::new(format!(" · {}", duration(now_ms.saturating_sub(*since_ms))), DIM);
            let title = call.title(spinner(now_ms), ACCENT);
            rows.push(title.clip(self.width.saturating_sub(time.width())).join(&time));
            let printed = last_rows(output.trim_end().lines().collect());
            rows.extend(printed.map(|line| blocks::printed(line).clip(self.width)));
        }
        rows
    }
}

fn end_of(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(LIVE_BYTES))..]
}

fn last_rows<T>(rows: Vec<T>) -> impl Iterator<Item = T> {
    let hidden = rows.len().saturating_sub(LIVE_ROWS);
    rows.into_iter().skip(hidden)
}
