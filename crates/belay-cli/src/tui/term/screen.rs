//! Paints below the shell's prompt. Final lines flow into the terminal's own scrollback, and only
//! the live rows under them are ever redrawn.

use std::collections::VecDeque;
use std::fmt::Write;

use crate::tui::render::Line;

/// Hold the display and hide the cursor.
const BEGIN: &str = "\x1b[?2026h\x1b[?25l";
const END: &str = "\x1b[?2026l";
const ERASE_ROW: &str = "\x1b[2K";
const ERASE_BELOW: &str = "\x1b[J";
/// A terminal may measure a character differently, and a live row must never become two.
const NO_WRAP: &str = "\x1b[?7l";
const WRAP: &str = "\x1b[?7h";

#[derive(Clone, Default, PartialEq)]
pub struct Frame {
    pub rows: Vec<Line>,
    /// Row and column. It is hidden if there is none.
    pub cursor: Option<(usize, usize)>,
}

#[derive(Default)]
pub struct Screen {
    pub width: usize,
    pub height: usize,
    pub colour: bool,
    /// Whether the terminal wraps long rows anew when it gets narrower.
    reflows: bool,
    live: Frame,
    /// How many rows the cursor is below the first live one.
    depth: usize,
    /// Final lines that may still be on the screen, each with the width that it was wrapped to.
    recent: VecDeque<(Line, usize)>,
    /// Those that a resize took back, to be wrapped anew.
    reopened: Vec<Line>,
    is_stale: bool,
}

impl Screen {
    pub fn new(colour: bool, reflows: bool) -> Self {
        Self { colour, reflows, ..Self::default() }
    }

    /// The bytes that add `done` for good, and show `frame` below it.
    pub fn draw(&mut self, done: Vec<Line>, frame: Frame) -> String {
        let frame = self.fitted(frame);
        let is_fresh = std::mem::take(&mut self.is_stale) || !done.is_empty();
        if !is_fresh && frame == self.live {
            return String::new();
        }
        let mut out = format!("{BEGIN}{}", up(self.depth));
        for line in std::mem::take(&mut self.reopened).into_iter().chain(done) {
            for row in line.wrap(self.width) {
                let _ = write!(out, "{ERASE_ROW}{}\r\n", row.paint(self.colour));
            }
            self.recent.push_back((line, self.width));
        }
        self.recent.drain(..self.recent.len().saturating_sub(self.height));
        out += NO_WRAP;
        let last = frame.rows.len() - 1;
        for (at, row) in frame.rows.iter().enumerate() {
            let leaves_rows = at == last && (is_fresh || self.live.rows.len() > frame.rows.len());
            if is_fresh || leaves_rows || self.live.rows.get(at) != Some(row) {
                out += if leaves_rows { ERASE_BELOW } else { ERASE_ROW };
                out += &row.paint(self.colour);
            }
            out += if at < last { "\r\n" } else { WRAP };
        }
        let (row, column) = frame.cursor.unwrap_or((last, 0));
        let _ = write!(out, "{}\x1b[{}G", up(last - row), column + 1);
        out += if frame.cursor.is_some() { "\x1b[?25h" } else { "" };
        (self.live, self.depth) = (frame, row);
        out + END
    }

    /// Rows that left the screen could not be erased, so a tall frame loses its top.
    fn fitted(&self, Frame { rows, cursor }: Frame) -> Frame {
        let cut = rows.len().saturating_sub(self.height);
        let mut rows = Vec::from_iter(rows.into_iter().skip(cut).map(|row| row.clip(self.width)));
        rows.resize(rows.len().max(1), Line::default());
        let place = |(row, column): (usize, usize)| {
            Some((row.checked_sub(cut)?, column.min(self.width - 1)))
        };
        Frame { rows, cursor: cursor.and_then(place) }
    }

    /// Takes a new size. The final lines that are wholly on the screen, as the cursor's row on it
    /// tells, are wrapped anew by the next draw.
    pub fn resize(&mut self, width: usize, height: usize, cursor_row: usize) {
        let reflows = self.reflows;
        let height_of = |row: &Line| if reflows { row.width().div_ceil(width).max(1) } else { 1 };
        if !self.is_stale {
            let (row, column) = self.live.cursor.unwrap_or((self.depth, 0));
            self.depth = self.live.rows.iter().take(row).map(height_of).sum();
            self.depth += if reflows { column / width } else { 0 };
        }
        while let Some((line, wrapped_to)) = self.recent.back() {
            let rows: usize = line.wrap(*wrapped_to).iter().map(height_of).sum();
            if self.depth + rows > cursor_row {
                break;
            }
            self.depth += rows;
            self.reopened.splice(..0, self.recent.pop_back().map(|(line, _)| line));
        }
        (self.width, self.height, self.is_stale) = (width, height, true);
    }

    /// The bytes that take the live rows away, for others to write there.
    pub fn release(&mut self) -> String {
        let out = self.draw(Vec::new(), Frame::default());
        self.recent.clear();
        out
    }

    /// The bytes that empty the screen and start again at its top.
    pub fn clear(&mut self) -> &'static str {
        (self.depth, self.is_stale) = (0, true);
        self.recent.clear();
        "\x1b[H\x1b[2J"
    }
}

/// To the start of the row that many above.
fn up(rows: usize) -> String {
    if rows == 0 { "\r".into() } else { format!("\r\x1b[{rows}A") }
}
