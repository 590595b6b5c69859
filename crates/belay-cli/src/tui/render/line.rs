//! A line of styled text. All text enters through [`Line::push`], which makes it inert.

use std::fmt::Write;
use std::ops::Range;

use anstyle::{Effects, Style};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::style::{DIM, PLAIN};
use crate::output::inert;

const TAB: &str = "    ";
/// Some terminals draw the parts of a joined emoji side by side, so wrapping leaves room for that.
const JOINER: char = '\u{200d}';

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    text: String,
    /// Where each style ends.
    styles: Vec<(usize, Style)>,
    /// How far the rows after its first are indented.
    hang: usize,
}

impl Line {
    pub fn new(text: impl AsRef<str>, style: Style) -> Self {
        Self::default().and(text, style)
    }

    /// A line that starts with `mark`, and wraps to the right of it.
    pub fn marked(mark: impl AsRef<str>, style: Style) -> Self {
        Self::new(mark, style).hanging()
    }

    /// Further rows start below what comes next.
    pub fn hanging(self) -> Self {
        Self { hang: self.width(), ..self }
    }

    pub fn and(mut self, text: impl AsRef<str>, style: Style) -> Self {
        self.push(text.as_ref(), style);
        self
    }

    pub fn push(&mut self, text: &str, style: Style) {
        for c in inert(text).chars() {
            match c {
                '\t' => self.text += TAB,
                '\n' => self.text.push('␊'),
                c => self.text.push(c),
            }
        }
        self.styles.pop_if(|(_, last)| *last == style);
        self.styles.push((self.text.len(), style));
    }

    pub fn join(mut self, other: &Self) -> Self {
        other.spans().for_each(|(text, style)| self.push(text, style));
        self
    }

    pub fn width(&self) -> usize {
        cells(&self.text)
    }

    fn spans(&self) -> impl Iterator<Item = (&str, Style)> {
        let mut start = 0;
        let span =
            move |&(end, style)| (&self.text[std::mem::replace(&mut start, end)..end], style);
        self.styles.iter().map(span).filter(|(text, _)| !text.is_empty())
    }

    fn slice(&self, indent: usize, Range { mut start, end }: Range<usize>) -> Self {
        let mut row = Self::new(" ".repeat(indent), PLAIN);
        let first = self.styles.partition_point(|&(until, _)| until <= start);
        for &(until, style) in &self.styles[first..] {
            row.push(&self.text[start..until.min(end)], style);
            start = until;
            if until >= end {
                break;
            }
        }
        row
    }

    pub fn wrap(&self, width: usize) -> Vec<Self> {
        let hang = self.hang.min(width / 2);
        let row = |Range { start, end }| {
            let end = start + self.text[start..end].trim_end_matches(' ').len();
            self.slice(if start == 0 { 0 } else { hang }, start..end)
        };
        rows(&self.text, width, hang).into_iter().map(row).collect()
    }

    /// Cut to this many columns.
    pub fn clip(self, width: usize) -> Self {
        let (mut used, mut fits) = (0, 0);
        for (at, grapheme) in self.text.grapheme_indices(true) {
            if used < width {
                fits = at;
            }
            used += cells(grapheme);
            if used > width {
                return Self { hang: self.hang, ..self.slice(0, 0..fits) }.and("…", DIM);
            }
        }
        self
    }

    /// With the escape sequences of its styles.
    pub fn paint(&self, colour: bool) -> String {
        let mut out = String::with_capacity(self.text.len());
        for (text, style) in self.spans() {
            let style = match style.get_fg_color() {
                // Many terminals brighten a bold colour, past reading on a light background.
                Some(_) if colour => style.effects(style.get_effects().remove(Effects::BOLD)),
                _ => style.fg_color(None),
            };
            let _ = write!(out, "{style}{text}{style:#}");
        }
        out
    }
}

/// How many columns `text` takes once it is in a [`Line`].
pub fn cells(text: &str) -> usize {
    if text.is_ascii() {
        return text.len() + text.matches('\t').count() * (TAB.len() - 1);
    }
    let shown = inert(text);
    shown.graphemes(true).map(|it| if it == "\t" { TAB.len() } else { it.width() }).sum()
}

/// Where `text` breaks into rows: after a space or beside a wide character, else anywhere. The
/// space that ends a row may hang over. Rows after the first are `hang` narrower.
pub fn rows(text: &str, width: usize, hang: usize) -> Vec<Range<usize>> {
    let (mut rows, mut start) = (Vec::new(), 0);
    if text.len() > width || cells(text) > width {
        // The last place where the row could end, and the columns used up to there.
        let (mut used, mut chance, mut after_gap) = (0, None, false);
        for (at, grapheme) in text.grapheme_indices(true) {
            let (size, is_space): (usize, _) =
                (grapheme.split(JOINER).map(cells).sum(), grapheme == " ");
            let may_start_row = (after_gap || size == 2) && !"、。，！？）」".contains(grapheme);
            if may_start_row && !is_space && used > hang {
                chance = Some((at, used));
            }
            while used + size > width + usize::from(is_space) && at > start {
                let (end, passed) = chance.take().filter(|_| !is_space).unwrap_or((at, used));
                rows.push(start..end);
                (start, used) = (end, hang + used - passed);
            }
            (used, after_gap) = (used + size, is_space || size == 2);
        }
    }
    rows.push(start..text.len());
    rows
}
