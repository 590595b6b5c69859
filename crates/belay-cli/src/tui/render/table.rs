//! Lays a Markdown table out in columns.

use pulldown_cmark::{Alignment, Event, Options, Parser, Tag};

use super::Line;
use super::inline::Inline;
use super::style::{DIM, PLAIN};

const GAP: &str = "  ";
/// With less for each column, the table is shown as it was written.
const MIN_COLUMN: usize = 6;

/// `None` if `source` is no table, or cannot fit.
pub fn render(source: &str, width: usize) -> Option<Vec<Line>> {
    let mut events =
        Parser::new_ext(source, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    let Event::Start(Tag::Table(alignments)) = events.next()? else { return None };
    let (mut cells, mut inline) = (Vec::new(), Inline::default());
    for event in events {
        if event == Event::Start(Tag::TableCell) {
            cells.push(Line::default());
        }
        inline.add(cells.last_mut().unwrap_or(&mut Line::default()), event);
    }
    let widths = fit(&cells, alignments.len(), width)?;
    let mut lines = Vec::new();
    for (number, row) in cells.chunks(widths.len()).enumerate() {
        let row = Vec::from_iter(row.iter().zip(&widths).map(|(cell, &width)| cell.wrap(width)));
        for at in 0..row.iter().map(Vec::len).max()? {
            let mut line = Line::default();
            for ((cell, &width), alignment) in row.iter().zip(&widths).zip(&alignments) {
                let part = cell.get(at).cloned().unwrap_or_default();
                let spare = width.saturating_sub(part.width());
                let before = match alignment {
                    Alignment::Right => spare,
                    Alignment::Center => spare / 2,
                    Alignment::Left | Alignment::None => 0,
                };
                line = line.and(" ".repeat(before), PLAIN).join(&part);
                line.push(&(" ".repeat(spare - before) + GAP), PLAIN);
            }
            lines.extend(line.wrap(usize::MAX / 2));
        }
        if number == 0 {
            let rules = Vec::from_iter(widths.iter().map(|&width| "─".repeat(width)));
            lines.push(Line::new(rules.join(GAP), DIM));
        }
    }
    Some(lines)
}

/// The widest columns give way first.
fn fit(cells: &[Line], columns: usize, width: usize) -> Option<Vec<usize>> {
    let widest = |column| cells.iter().skip(column).step_by(columns).map(Line::width).max();
    let wanted = Vec::from_iter((0..columns).map(|column| widest(column).unwrap_or(0).max(1)));
    let room = width.checked_sub(GAP.len() * columns.checked_sub(1)?)?;
    let capped = |cap: usize| wanted.iter().map(move |&wanted| wanted.min(cap));
    let cap = (MIN_COLUMN..=room).rev().find(|&cap| capped(cap).sum::<usize>() <= room)?;
    Some(capped(cap).collect())
}
