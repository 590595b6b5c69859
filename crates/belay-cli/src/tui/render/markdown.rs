//! Markdown that arrives in pieces.
//!
//! What is in the scrollback cannot be changed, so each line is rendered once, when it is whole,
//! from what came before it. Only a table waits for its end.

use pulldown_cmark::{Event, Options, Parser, Tag};

use super::highlight::Highlighter;
use super::inline::Inline;
use super::style::{ACCENT, DIM, PLAIN};
use super::{Line, table};

const MARGIN: &str = "  ";
/// A longer line is broken, so that a frame's work is bounded.
const MAX_LINE: usize = 8 << 10;
const MAX_TABLE_ROWS: usize = 200;

#[derive(Clone, Default)]
pub struct Markdown {
    partial: String,
    fence: Option<(String, Highlighter)>,
    table: Vec<String>,
    in_list: bool,
    has_begun: bool,
    owes_blank: bool,
}

impl Markdown {
    /// The lines that `piece` completes.
    pub fn push(&mut self, piece: &str, width: usize) -> Vec<Line> {
        let (text, mut done) = (std::mem::take(&mut self.partial) + piece, Vec::new());
        let mut rest = text.as_str();
        loop {
            let head = &rest[..rest.floor_char_boundary(MAX_LINE)];
            let end = match head.find('\n') {
                Some(at) => at + 1,
                None if head.len() < rest.len() => head.rfind(' ').map_or(head.len(), |at| at + 1),
                None => break,
            };
            self.line(rest[..end].trim_end(), width, &mut done);
            rest = &rest[end..];
        }
        self.partial = rest.into();
        done
    }

    /// All that was held back.
    pub fn finish(mut self, width: usize) -> Vec<Line> {
        let mut done = if self.partial.is_empty() { Vec::new() } else { self.push("\n", width) };
        self.end_table(width, &mut done);
        done
    }

    fn line(&mut self, source: &str, width: usize, done: &mut Vec<Line>) {
        let text = source.trim_start();
        let indent = Line::new(MARGIN, PLAIN).and(&source[..source.len() - text.len()], PLAIN);
        let is_indented = indent.width() >= MARGIN.len() + 4;
        if let Some((fence, code)) = &mut self.fence {
            if text.starts_with(&**fence) && text.chars().all(|c| fence.contains(c)) {
                (self.fence, self.owes_blank) = (None, true);
            } else {
                let line = code.add(indent.hanging(), text);
                self.emit(line, done);
            }
            return;
        }
        if !text.starts_with('|') || self.table.len() >= MAX_TABLE_ROWS {
            self.end_table(width, done);
        }
        if text.is_empty() {
            self.owes_blank = true;
        } else if text.starts_with('|') {
            self.table.push(text.into());
        } else if let Some(fence) = fence_of(text) {
            (self.fence, self.owes_blank) = (Some(fence), true);
        } else if is_indented && !self.in_list {
            self.emit(indent.hanging().and(text, PLAIN), done);
        } else {
            let (line, is_item) = prose(indent.hanging(), text, width);
            self.in_list = is_item || (self.in_list && text.len() < source.len());
            self.emit(line, done);
        }
    }

    fn end_table(&mut self, width: usize, done: &mut Vec<Line>) {
        let source = std::mem::take(&mut self.table);
        if source.is_empty() {
            return;
        }
        let rows = table::render(&source.join("\n"), width.saturating_sub(MARGIN.len()));
        let as_typed = || source.iter().map(|row| Line::new(row, PLAIN)).collect();
        for row in rows.unwrap_or_else(as_typed) {
            self.emit(Line::marked(MARGIN, PLAIN).join(&row), done);
        }
    }

    fn emit(&mut self, line: Line, done: &mut Vec<Line>) {
        if std::mem::take(&mut self.owes_blank) || !self.has_begun {
            done.push(Line::default());
        }
        self.has_begun = true;
        done.push(line);
    }
}

fn fence_of(text: &str) -> Option<(String, Highlighter)> {
    let mark = text.chars().next().filter(|c| matches!(c, '`' | '~'))?;
    let info = text.trim_start_matches(mark);
    let fence = &text[..text.len() - info.len()];
    let language = info.trim().split([' ', ',']).next().unwrap_or_default();
    (fence.len() >= 3 && !info.contains('`')).then(|| (fence.into(), Highlighter::new(language)))
}

/// Also says whether it is a list's item.
fn prose(mut line: Line, text: &str, width: usize) -> (Line, bool) {
    let (start, mut inline, mut is_item) = (line.clone(), Inline::default(), false);
    for event in Parser::new_ext(text, Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS) {
        match event {
            Event::Start(Tag::List(number)) => {
                let mark = number.map_or_else(|| "• ".into(), |number| format!("{number}. "));
                (line, is_item) = (line.and(mark, ACCENT).hanging(), true);
            }
            Event::Start(Tag::BlockQuote(_)) => line = line.and("│ ", DIM).hanging(),
            Event::TaskListMarker(is_done) => line.push(if is_done { "[x] " } else { "[ ] " }, DIM),
            Event::Rule => line.push(&"─".repeat(width.saturating_sub(line.width()).min(40)), DIM),
            event => inline.add(&mut line, event),
        }
    }
    // A link's definition makes no event, and must not vanish.
    (if line == start { line.and(text, PLAIN) } else { line }, is_item)
}
