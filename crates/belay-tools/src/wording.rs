//! How results are put into words.

/// `text`, and a line of belay's own after it.
pub(crate) fn noted(text: String, note: &str) -> String {
    let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    format!("{text}{gap}[{note}]")
}

/// About `width` bytes of `line`, around `focus`, with `…` where the rest was.
pub fn clip(line: &str, focus: usize, width: usize) -> String {
    let start = focus.saturating_sub(width / 4).min(line.len().saturating_sub(width));
    let (start, end) = (line.floor_char_boundary(start), line.floor_char_boundary(start + width));
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", mark(start > 0), &line[start..end], mark(end < line.len()))
}

/// Such as "1 line" and "2 lines".
pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
