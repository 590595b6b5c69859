//! The text that the user is writing.

use std::ops::Range;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use unicode_segmentation::UnicodeSegmentation;

use super::render::style::{ACCENT, PLAIN};
use super::render::{Line, cells, rows};
use super::term::Frame;

const MARGIN: usize = 2;
const MAX_UNDO: usize = 50;
const MAX_HISTORY: usize = 1000;
/// How far from the cursor a long text is laid out.
const NEARBY: usize = 4096;

#[derive(Default)]
pub struct Editor {
    text: String,
    cursor: usize,
    killed: String,
    undo: Vec<(String, usize)>,
    /// Oldest first.
    history: Vec<String>,
    /// The entry that is shown, and the draft that it hides.
    browsing: Option<(usize, String)>,
}

impl Editor {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub fn history(&self) -> &[String] {
        &self.history
    }

    pub fn is_browsing(&self) -> bool {
        self.browsing.is_some()
    }

    pub fn remember(&mut self, text: &str) {
        if self.browsing.is_none() {
            self.history.retain(|earlier| earlier != text);
            self.history.push(text.into());
            self.history.drain(..self.history.len().saturating_sub(MAX_HISTORY));
        }
    }

    /// Puts `earlier` before all that it remembers.
    pub fn remember_earlier(&mut self, earlier: Vec<String>) {
        let later = std::mem::take(&mut self.history);
        earlier.iter().chain(&later).for_each(|text| self.remember(text));
    }

    pub fn set(&mut self, text: &str) {
        self.replace(0..self.text.len(), text);
    }

    pub fn take(&mut self) -> String {
        self.browsing = None;
        self.replace(0..self.text.len(), "")
    }

    /// Brings `text` back, ahead of what was typed since.
    pub fn put_back(&mut self, text: &str) {
        let gap = if self.is_empty() { "" } else { "\n" };
        self.set(&format!("{text}{gap}{}", self.text));
    }

    pub fn paste(&mut self, text: &str) {
        self.replace(self.cursor..self.cursor, &text.replace("\r\n", "\n").replace('\r', "\n"));
    }

    /// What was typed since the last space.
    pub fn word(&self) -> &str {
        self.text[..self.cursor].rsplit(char::is_whitespace).next().unwrap_or_default()
    }

    pub fn replace_word(&mut self, word: &str) {
        self.replace(self.cursor - self.word().len()..self.cursor, word);
    }

    /// Turns a backslash before the cursor into a line end, if there is one.
    pub fn continue_line(&mut self) -> bool {
        let continues = self.word().ends_with('\\');
        if continues {
            self.replace(self.cursor - 1..self.cursor, "\n");
        }
        continues
    }

    fn replace(&mut self, range: Range<usize>, with: &str) -> String {
        self.undo.push((self.text.clone(), self.cursor));
        self.undo.drain(..self.undo.len().saturating_sub(MAX_UNDO));
        let removed = self.text[range.clone()].to_owned();
        self.cursor = range.start + with.len();
        self.text.replace_range(range, with);
        removed
    }

    fn kill_to(&mut self, end: usize) {
        if end != self.cursor {
            self.killed = self.replace(self.cursor.min(end)..self.cursor.max(end), "");
        }
    }

    pub fn key(&mut self, key: KeyEvent, width: usize) {
        use KeyCode::{Backspace, Char, Delete, Down, End, Enter, Home, Left, Right, Up};
        let ctrl = key.modifiers.contains(KeyModifiers::CONTROL);
        let alt = key.modifiers.contains(KeyModifiers::ALT);
        let (at, (before, after)) = (self.cursor, self.text.split_at(self.cursor));
        let previous = at - before.graphemes(true).next_back().map_or(0, str::len);
        let next = at + after.graphemes(true).next().map_or(0, str::len);
        let line_start = || before.rfind('\n').map_or(0, |end| end + 1);
        let line_end = || at + after.find('\n').unwrap_or(after.len());
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let word_start =
            || before.trim_end_matches(|c| !is_word(c)).trim_end_matches(is_word).len();
        let word_end = || {
            self.text.len()
                - after.trim_start_matches(|c| !is_word(c)).trim_start_matches(is_word).len()
        };
        match (key.code, ctrl, alt) {
            (Enter, ..) | (Char('j'), true, _) => self.paste("\n"),
            (Left, false, false) | (Char('b'), true, _) => self.cursor = previous,
            (Right, false, false) | (Char('f'), true, _) => self.cursor = next,
            (Left, ..) | (Char('b'), _, true) => self.cursor = word_start(),
            (Right, ..) | (Char('f'), _, true) => self.cursor = word_end(),
            (Home, ..) | (Char('a'), true, _) => self.cursor = line_start(),
            (End, ..) | (Char('e'), true, _) => self.cursor = line_end(),
            (Up, ..) | (Char('p'), true, _) => self.step(-1, width),
            (Down, ..) | (Char('n'), true, _) => self.step(1, width),
            (Backspace, false, false) | (Char('h'), true, _) => _ = self.replace(previous..at, ""),
            (Delete, ..) | (Char('d'), true, _) => _ = self.replace(at..next, ""),
            (Backspace, ..) => self.kill_to(word_start()),
            (Char('d'), _, true) => self.kill_to(word_end()),
            (Char('w'), true, _) => {
                self.kill_to(
                    before.trim_end().trim_end_matches(|c: char| !c.is_whitespace()).len(),
                );
            }
            (Char('u'), true, _) => self.kill_to(line_start().min(previous)),
            (Char('k'), true, _) => self.kill_to(line_end().max(next)),
            (Char('y'), true, _) => self.paste(&self.killed.clone()),
            // Terminals send Ctrl-_ as any of these.
            (Char('_' | '-' | '/' | '7'), true, _) => {
                if let Some(earlier) = self.undo.pop() {
                    (self.text, self.cursor) = earlier;
                }
            }
            (Char(c), false, false) if c == ' ' || at == 0 => {
                self.paste(c.encode_utf8(&mut [0; 4]))
            }
            // The rest of a word is undone with its start.
            (Char(c), false, false) => {
                self.text.insert(at, c);
                self.cursor += c.len_utf8();
            }
            _ => {}
        }
    }

    /// A row up or down, and from the first or last one through the history.
    fn step(&mut self, by: isize, width: usize) {
        let (rows, (row, column)) = self.layout(width);
        let Some(target) = row.checked_add_signed(by).and_then(|row| rows.get(row)) else {
            return self.browse(by);
        };
        let (text, mut used) = (&self.text[target.clone()], 0);
        let is_wrapped = rows.iter().any(|next| next.start == target.end && next != target);
        self.cursor = target.start;
        for (at, grapheme) in text.grapheme_indices(true) {
            used += cells(grapheme);
            let end = target.start + at + grapheme.len();
            if used <= column && !(is_wrapped && end == target.end) {
                self.cursor = end;
            }
        }
    }

    fn browse(&mut self, by: isize) {
        let shown = self.browsing.as_ref().map_or(self.history.len(), |(at, _)| *at);
        let Some(wanted) = shown.checked_add_signed(by) else { return };
        let draft = self.browsing.take().map_or_else(|| self.text.clone(), |(_, draft)| draft);
        let entry = self.history.get(wanted).cloned();
        self.set(entry.as_ref().unwrap_or(&draft));
        self.browsing = entry.map(|_| (wanted, draft));
    }

    /// The rows near the cursor, and its row and column among them.
    fn layout(&self, width: usize) -> (Vec<Range<usize>>, (usize, usize)) {
        let far = self.text.floor_char_boundary(self.cursor.saturating_sub(NEARBY));
        // In steps, so that the rows of one huge line do not shift with each key.
        let fallback = self.text.floor_char_boundary(far - far % NEARBY);
        let mut start =
            self.text[fallback..far].rfind('\n').map_or(fallback, |end| fallback + end + 1);
        let mut all = Vec::new();
        for line in
            self.text[start..self.text.floor_char_boundary(self.cursor + NEARBY)].split('\n')
        {
            let wrapped = rows(line, width.saturating_sub(MARGIN + 2).max(1), 0);
            all.extend(wrapped.into_iter().map(|row| start + row.start..start + row.end));
            start += line.len() + 1;
        }
        let row = all.iter().rposition(|row| row.start <= self.cursor).unwrap_or(0);
        let column = cells(&self.text[all[row].start..self.cursor]);
        (all, (row, column))
    }

    pub fn view(&self, width: usize, max_rows: usize) -> Frame {
        let (rows, (row, column)) = self.layout(width);
        let first = row.saturating_sub(max_rows / 2).min(rows.len().saturating_sub(max_rows));
        let last = (first + max_rows).min(rows.len()) - 1;
        let line = |at: usize| {
            let mark = match &rows[at] {
                row if row.start == 0 => "› ",
                _ if at == first => "↑ ",
                row if at == last && row.end < self.text.len() => "↓ ",
                _ => "  ",
            };
            Line::new(mark, ACCENT).and(&self.text[rows[at].clone()], PLAIN)
        };
        Frame {
            rows: (first..=last).map(line).collect(),
            cursor: Some((row - first, MARGIN + column)),
        }
    }
}
