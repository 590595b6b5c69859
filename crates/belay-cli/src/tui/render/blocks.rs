//! What prompts, calls and notices look like.

use std::time::{Duration, Instant};

use anstyle::Style;
use belay::Outcome;
use serde_json::Value;
use similar::{Algorithm, ChangeTag, capture_diff_slices_deadline, group_diff_ops};

use super::highlight::Highlighter;
use super::style::{ACCENT, BAD, BOLD, DIM, GOOD, PLAIN, WARN};
use super::{Line, duration};
use crate::output::{count, subject};
use crate::tui::attachments;

const GUTTER: &str = "  │ ";
/// After this a diff is still right, but no longer the shortest.
const DIFF_TIME: Duration = Duration::from_millis(10);

/// How much of a long block is shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    Folded { width: usize },
    Whole,
}

impl Fit {
    /// The first `max` lines, each cut to about `rows`. The others are never made.
    fn head(
        self,
        lines: impl ExactSizeIterator<Item = Line>,
        max: usize,
        rows: usize,
    ) -> Vec<Line> {
        let hidden = self.hidden(lines.len(), max);
        let note = (hidden > 0).then(|| format!("  … {hidden} more lines (ctrl-o)"));
        let shown = lines.len() - hidden;
        let lines = lines.take(shown).map(|line| self.cut(line, rows));
        lines.chain(note.map(|note| Line::new(note, DIM))).collect()
    }

    /// One line is never hidden: saying so would take as much room.
    fn hidden(self, lines: usize, max: usize) -> usize {
        if self == Self::Whole || lines <= max + 1 { 0 } else { lines - max }
    }

    /// At most about `rows` of the line.
    fn cut(self, line: Line, rows: usize) -> Line {
        match self {
            Self::Folded { width } => line.clip(width * rows),
            Self::Whole => line,
        }
    }

    /// The last `max` lines of what a program printed.
    pub fn output(self, text: &str, max: usize) -> Vec<Line> {
        let text = text.trim_end();
        let hidden = self.hidden(text.lines().count(), max);
        let note =
            (hidden > 0).then(|| Line::new(format!("{GUTTER}… {hidden} earlier lines"), DIM));
        let lines = text.lines().skip(hidden).map(|line| self.cut(printed(line), 1));
        note.into_iter().chain(lines).collect()
    }
}

/// A line of output as its program meant it: without colours, and a progress bar's last state.
pub fn printed(line: &str) -> Line {
    let last = line.trim_end().rsplit('\r').next().unwrap_or_default();
    Line::marked(GUTTER, DIM).and(anstream::adapter::strip_str(last).to_string(), DIM)
}

/// `text` to the right of `mark`.
pub fn notice(mark: &str, text: &str, style: Style) -> Vec<Line> {
    let marks = std::iter::once(mark).chain(std::iter::repeat(" "));
    let line = |(mark, text)| Line::marked(format!("{mark} "), style).and(text, style);
    marks.zip(text.trim_end().lines()).map(line).collect()
}

pub fn prompt(text: &str, fit: Fit) -> Vec<Line> {
    let (typed, attached) = attachments::split(text);
    let line = |text| Line::marked("┃ ", ACCENT).and(text, BOLD);
    let mut lines = fit.head(lines_of(typed).map(line), 20, 20);
    lines.extend(attached.map(|path| Line::marked("┃ ", ACCENT).and(format!("+ {path}"), DIM)));
    lines
}

#[derive(Clone)]
pub struct Call {
    pub name: String,
    pub arguments: Value,
}

impl Call {
    fn text(&self, argument: &str) -> Option<&str> {
        self.arguments[argument].as_str()
    }

    /// Its mark and name, and what it works on.
    pub fn title(&self, mark: &str, style: Style) -> Line {
        let title = Line::marked(format!("{mark} "), style).and(&self.name, BOLD);
        if self.arguments.is_null() || self.arguments == serde_json::json!({}) {
            return title;
        }
        let subject = subject(&self.arguments);
        let mut lines = subject.trim().lines();
        let language = if self.name == "bash" { "sh" } else { "" };
        let title = title.and(" ", PLAIN);
        let title = Highlighter::new(language).add(title, lines.next().unwrap_or_default());
        if lines.next().is_some() { title.and(" …", DIM) } else { title }
    }

    /// What it changes in a file, if it is a `write` or an `edit`.
    pub fn change(&self, fit: Fit) -> Vec<Line> {
        match (&*self.name, self.text("content"), self.text("old").zip(self.text("new"))) {
            ("write", Some(content), _) => {
                let mut code = Highlighter::new(self.text("path").unwrap_or_default());
                fit.head(
                    lines_of(content).map(|line| code.add(Line::marked("  + ", GOOD), line)),
                    12,
                    4,
                )
            }
            ("edit", _, Some((old, new))) => {
                let everywhere = self.arguments["all"] == true;
                let note = everywhere.then(|| Line::new("  wherever it occurs:", DIM));
                note.into_iter().chain(fit.head(diff(old, new).into_iter(), 40, 4)).collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn result(&self, outcome: Outcome, output: &str, took_ms: u64, fit: Fit) -> Vec<Line> {
        let (mark, style, mut word) = look(outcome);
        let mut output = output;
        if matches!(outcome, Outcome::Interrupted | Outcome::Killed | Outcome::Abandoned) {
            // The rest of what the model is told is said by the word.
            let (told, printed) = output.split_once("Its output so far:\n").unwrap_or((output, ""));
            if told.contains("timed out") && outcome != Outcome::Abandoned {
                word = "timed out, may have had effects";
            }
            output = printed;
        }
        let (is_ok, change) = (outcome == Outcome::Ok, self.change(fit));
        let only_looks = is_ok && matches!(&*self.name, "read" | "glob" | "grep" | "fetch");
        let mut title = fit.cut(self.title(mark, style), 3);
        if !word.is_empty() {
            title = title.and(" · ", DIM).and(word, style);
        } else if only_looks {
            title.push(&format!(" · {}", count(output.lines().count(), "line")), DIM);
        }
        if took_ms >= 1000
            && !matches!(outcome, Outcome::NotStarted | Outcome::Denied | Outcome::Unknown)
        {
            title.push(&format!(" · {}", duration(took_ms)), DIM);
        }
        let mut lines = vec![title];
        if fit == Fit::Whole {
            let rest = self.text("command").unwrap_or_default().trim().lines().skip(1);
            lines.extend(rest.map(|line| Line::marked("  ", PLAIN).and(line, PLAIN)));
        }
        let is_command = self.name == "bash";
        lines.extend(match outcome {
            Outcome::Ok if !change.is_empty() => change,
            Outcome::Ok if only_looks && fit != Fit::Whole => Vec::new(),
            Outcome::NotStarted => Vec::new(),
            Outcome::Denied | Outcome::Unknown => reason(output, fit),
            Outcome::Error if !is_command => reason(output, fit),
            _ => fit.output(output, if is_ok { 5 } else { 10 }),
        });
        lines
    }
}

fn look(outcome: Outcome) -> (&'static str, Style, &'static str) {
    match outcome {
        Outcome::Ok => ("✓", GOOD, ""),
        Outcome::Error => ("✗", BAD, "failed"),
        Outcome::Denied => ("⊘", BAD, "denied"),
        Outcome::NotStarted => ("○", DIM, "not started"),
        Outcome::Interrupted => ("■", WARN, "interrupted, may have had effects"),
        Outcome::Killed => ("■", BAD, "killed, may have had effects"),
        Outcome::Abandoned => ("!", BAD, "abandoned, may still be running"),
        Outcome::Unknown => ("?", WARN, "outcome unknown"),
    }
}

/// Words for people, whose start matters most.
pub fn reason(text: &str, fit: Fit) -> Vec<Line> {
    let line = |text| Line::marked(GUTTER, DIM).and(text, DIM);
    fit.head(lines_of(text.trim_end()).map(line), 5, 4)
}

fn lines_of(text: &str) -> impl ExactSizeIterator<Item = &str> {
    Vec::from_iter(text.lines()).into_iter()
}

fn diff(old: &str, new: &str) -> Vec<Line> {
    let (mut old_lines, mut new_lines) = (Vec::from_iter(old.lines()), Vec::from_iter(new.lines()));
    // A line end that only one has joins or splits lines, and must show.
    match (old.ends_with('\n'), new.ends_with('\n')) {
        (true, false) if !new.is_empty() => old_lines.push(""),
        (false, true) if !old.is_empty() => new_lines.push(""),
        _ => {}
    }
    let (old, new) = (old_lines, new_lines);
    let deadline = Some(Instant::now() + DIFF_TIME);
    let operations = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);
    let mut lines = Vec::new();
    for hunk in group_diff_ops(operations, 3) {
        lines.extend((!lines.is_empty()).then(|| Line::new("  ⋮", DIM)));
        for change in hunk.iter().flat_map(|operation| operation.iter_changes(&old, &new)) {
            let (mark, style) = match change.tag() {
                ChangeTag::Equal => ("    ", DIM),
                ChangeTag::Delete => ("  - ", BAD),
                ChangeTag::Insert => ("  + ", GOOD),
            };
            lines.push(Line::marked(mark, style).and(change.value(), style));
        }
    }
    lines
}
