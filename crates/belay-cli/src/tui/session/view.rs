//! The live rows: what is under way, the editor and the status line.

use belay::{Child, InboxItem, State};

use super::{Asking, Dialog, Sent, Session, is_prompt};
use crate::output::{cost, count, first_line, tokens};
use crate::tui::render::style::{ACCENT, BAD, BOLD, DIM, GOOD, PLAIN, WARN};
use crate::tui::render::{Line, duration, now_ms, spinner};
use crate::tui::term::Frame;

const MENU_ROWS: usize = 8;
const PENDING_ROWS: usize = 4;

impl Session<'_> {
    pub(super) fn view(&self) -> Frame {
        let (width, height, now) = (self.terminal.width(), self.terminal.height(), now_ms());
        let is_asking = self.questions.iter().any(|question| question.pod == self.name);
        let mut rows = self.transcript.live(now, self.state() == State::Running && !is_asking);
        rows.push(Line::default());
        rows.extend(
            self.activity(now).iter().flat_map(|line| line.wrap(width).into_iter().take(3)),
        );
        rows.extend(self.busy_children());
        rows.extend(self.pending());

        let (rule, mut cursor) = (Line::new("─".repeat(width), DIM), None);
        let menu_rows = MENU_ROWS.min(height / 2).max(1);
        rows.push(rule.clone());
        match (&self.dialog, &self.asking) {
            (Some(Dialog { title, menu }), _) => {
                rows.push(Line::new(title, BOLD).and(" · esc goes back", DIM));
                rows.extend(menu.view(menu_rows));
            }
            (_, Some((_, Asking::Choosing(menu)))) => rows.extend(menu.view(menu_rows)),
            _ => {
                let editor = self.editor.view(width, (height / 3).max(1));
                cursor = editor.cursor.map(|(row, column)| (rows.len() + row, column));
                rows.extend(editor.rows);
            }
        }
        rows.push(rule);
        match (&self.completions, self.hint) {
            (Some(menu), _) if cursor.is_some() => rows.extend(menu.view(menu_rows)),
            _ if self.is_searching => rows.push(Line::new("No earlier prompt has that", DIM)),
            (_, Some(hint)) => rows.push(Line::new(hint, PLAIN)),
            _ => rows.push(self.status_line(width)),
        }
        Frame { rows, cursor }
    }

    /// What the pod is doing, and the keys that matter now.
    fn activity(&self, now: u64) -> Option<Line> {
        let summary = &self.status.as_ref()?.summary;
        let waiting_on = summary.waiting_on.as_deref().map(|it| first_line(it, 200));
        let (spin, retry) =
            (spinner(now), self.transcript.retry.as_ref().filter(|(due, _)| *due > now));
        let (mark, words, keys): (_, String, _) = match (self.state(), &self.asking) {
            (State::Stopped, _) => ("■", "Stopped".into(), "a prompt or ctrl-s starts it again"),
            _ if self.awaits(|sent| matches!(sent, Sent::Stop)) => {
                (spin, "Stopping".into(), "esc twice kills")
            }
            _ if self.exit.is_some() => (spin, "Sending the prompt".into(), "ctrl-d leaves now"),
            (State::Running, _) if self.awaits(|sent| matches!(sent, Sent::Cancel)) => {
                (spin, "Cancelling".into(), "esc again kills")
            }
            (_, Some((_, Asking::Explaining))) => {
                ("?", "Why not?".into(), "enter refuses · esc goes back")
            }
            (_, Some((_, Asking::Deferred))) => ("?", "A question waits".into(), "tab answers it"),
            (_, Some((_, Asking::From(_)))) => ("?", "Allow it?".into(), ""),
            (_, Some(_)) => ("?", "Allow it?".into(), "tab to write · esc cancels"),
            (State::Paused, _) => ("‖", "Paused".into(), "ctrl-s resumes · esc gives the turn up"),
            (State::Running, _) if let Some((due, _)) = retry => {
                (spin, format!("Trying again in {}", duration(due - now + 999)), "esc cancels")
            }
            (State::Running, _) => {
                let began =
                    self.transcript.turn_began_ms.map(|began| duration(now.saturating_sub(began)));
                let verb = if self.transcript.is_reasoning() { "Thinking" } else { "Working" };
                let keys = if self.editor.is_empty() {
                    "esc cancels · ctrl-s pauses"
                } else {
                    "enter steers · tab queues"
                };
                (spin, format!("{verb} {}", began.unwrap_or_default()), keys)
            }
            (State::Idle, _) => ("◌", format!("Waiting for {}", waiting_on?), "esc cancels"),
        };
        let style = if mark == spin { ACCENT } else { WARN };
        let line = Line::marked(format!("{mark} "), style).and(words.trim_end(), BOLD);
        let keys = Line::new(format!(" · {keys}"), DIM)
            .clip(self.terminal.width().saturating_sub(line.width()));
        Some(if keys.width() > 4 { line.join(&keys) } else { line })
    }

    fn busy_children(&self) -> impl Iterator<Item = Line> {
        let row = |Child { name, standing, .. }: &Child| {
            let state = match (&standing.stalled, standing.status) {
                (Some(stall), _) if !standing.busy => {
                    stall.cause.clone().unwrap_or("paused".into())
                }
                (_, State::Idle) => "waiting".into(),
                (_, state) => state.to_string(),
            };
            let steps = count(standing.spend.steps as usize, "step");
            Line::new(format!("  └ {name}"), PLAIN).and(format!(" · {steps} · {state}"), DIM)
        };
        let has_work = |child: &&Child| child.standing.busy || child.standing.stalled.is_some();
        self.children().filter(has_work).take(MENU_ROWS).map(row)
    }

    /// Input that the model has not had yet.
    fn pending(&self) -> Vec<Line> {
        let inbox = self.status.as_ref().map_or(&[][..], |status| &status.inbox);
        let row = |item @ InboxItem { kind, text, held, .. }: &InboxItem| {
            let label = match &**kind {
                _ if !is_prompt(item) => kind,
                _ if *held => "held",
                "queue" => "queued",
                _ => "steering",
            };
            Line::new(format!("  ↳ {label} "), ACCENT).and(first_line(text, 400), DIM)
        };
        let hidden = inbox.len().saturating_sub(PENDING_ROWS);
        let earlier =
            (hidden > 0).then(|| Line::new(format!("  … {hidden} more before these"), DIM));
        let can_edit = inbox.iter().any(is_prompt);
        let key = can_edit.then(|| Line::new("    alt-↑ takes the last one back", DIM));
        earlier.into_iter().chain(inbox[hidden..].iter().map(row)).chain(key).collect()
    }

    /// What does not fit is left out, from the right.
    fn status_line(&self, width: usize) -> Line {
        let Some(status) = &self.status else { return Line::new("starting", DIM) };
        let state = self.state();
        let mut line = Line::new(
            state.to_string(),
            match state {
                State::Running => GOOD,
                State::Idle => DIM,
                State::Paused | State::Stopped => WARN,
            },
        );
        let context =
            match status.context_window.map(|size| status.context_tokens * 100 / size.max(1)) {
                Some(percent) => {
                    (format!("context {percent}%"), if percent >= 80 { WARN } else { DIM })
                }
                None => (format!("context {}", tokens(status.context_tokens)), DIM),
            };
        let (spend, settings) = (status.summary.tree_spend, &status.summary.settings.host);
        let counted = |number, noun| (number > 0).then(|| (count(number, noun), ACCENT));
        let model = status.model.split_once('/').map_or(&*status.model, |(_, model)| model);
        let parts = [
            Some((first_line(model, width / 2), DIM)),
            Some(context),
            spend.cost.filter(|_| spend.steps > 0).map(|_| (cost(spend.cost), DIM)),
            counted(self.children().count(), "child pod"),
            counted(self.jobs().count(), "job"),
            settings
                .get("approve")
                .filter(|mode| *mode == "all")
                .map(|_| ("no sandbox".into(), BAD)),
            Some((self.name.clone(), DIM)),
        ];
        for (text, style) in parts.into_iter().flatten() {
            let longer = line.clone().and(" · ", DIM).and(text, style);
            if longer.width() <= width {
                line = longer;
            }
        }
        line
    }
}
