//! Keeps others' text from steering the user's terminal.

use std::borrow::Cow;

use serde::Serialize;

/// Whether a terminal would act on it, or reorder the text around it.
fn steers(c: char) -> bool {
    let is_bidi = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    is_bidi || (c.is_control() && c != '\n' && c != '\t')
}

/// `text` with each control character shown, not obeyed. Each is judged alone, so a sequence that
/// is split over pieces is as harmless as a whole one.
pub fn inert(text: &str) -> Cow<'_, str> {
    if !text.contains(steers) {
        return text.into();
    }
    let shown = |c: char| match c {
        // Unicode's pictures of the C0 controls are in the same order.
        '\0'..' ' if steers(c) => char::from_u32(0x2400 + u32::from(c)).unwrap_or('\u{fffd}'),
        _ if steers(c) => '\u{fffd}',
        _ => c,
    };
    text.replace("\r\n", "\n").chars().map(shown).collect()
}

/// One line of JSON, which also escapes the controls that JSON lets through.
pub fn json_line(value: &impl Serialize) -> String {
    let mut line = serde_json::to_string(value).unwrap_or_default();
    if line.contains(steers) {
        let mut escaped = String::with_capacity(line.len());
        for c in line.chars() {
            if steers(c) { escaped += &format!("\\u{:04x}", u32::from(c)) } else { escaped.push(c) }
        }
        line = escaped;
    }
    line + "\n"
}
