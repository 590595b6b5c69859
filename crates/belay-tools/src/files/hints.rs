//! Tells the model how to mend an edit whose `old` matched nowhere, or more than once.

use std::collections::VecDeque;
use std::fmt::Write;
use std::ops::Range;

use belay::{Cx, Interrupted};
use memchr::memmem::Finder;
use unicode_normalization::UnicodeNormalization;

use super::text::{MAX_LINE, count_lines};
use crate::wording::clip;

const MAX_LISTED: usize = 20;
const MAX_QUOTED: usize = 4 << 10;

pub fn ambiguity(text: &str, old: &Finder) -> String {
    let text = text.as_bytes();
    let (mut lines, mut line, mut from) = (Vec::new(), 1, 0);
    // Matches may overlap.
    while let Some(distance) = old.find(&text[from..]).filter(|_| lines.len() < MAX_LISTED) {
        lines.push((line + count_lines(&text[from..from + distance])).to_string());
        line += count_lines(&text[from..=from + distance]);
        from += distance + 1;
    }
    let more = old.find_iter(&text[from..]).count();
    format!(
        "`old` matches {} times, at lines {}{}. Add text from around the one that you mean, or \
         set `all` to true to replace each.",
        lines.len() + more,
        lines.join(", "),
        if more > 0 { ", …" } else { "" },
    )
}

pub fn miss(text: &str, old: &str, cx: &Cx) -> Result<String, Interrupted> {
    let mut message = String::from("`old` was not found.");
    let is_numbered = |line: &str| {
        line.split_once('\t').is_some_and(|(number, _)| number.trim().parse::<u64>().is_ok())
    };
    if old.lines().all(is_numbered) {
        message += " Leave out the line numbers, and the tab after each.";
    }
    let Some(near) = nearest(text, old, cx)? else {
        return Ok(message + " Nothing is close to it. Read the text, and copy from that exactly.");
    };

    let start = text[..near.start].rfind('\n').map_or(0, |at| at + 1);
    let end = text[near.end..].find('\n').map_or(text.len(), |at| near.end + at);
    let lines = &text[start..end];
    let letters = |text| non_blank(text).map(|(_, byte)| byte);
    if letters(&text[near.clone()]).eq(letters(old)) {
        message += " It differs only in white space from the text below.";
    } else if lines.len() < MAX_QUOTED && folded(lines).contains(&folded(old)) {
        message += " The text below only looks the same: it spells an accent or a space in \
                    another way. Leave that out of `old`.";
    } else if old.contains('\n')
        && let Some(absent) = old.lines().take(500).find(|line| !lines.contains(line))
    {
        let _ = write!(message, " Its first line that differs is `{}`.", clip(absent, 0, 200));
    }
    message += " The nearest match:";
    let mut focus = near.start - start;
    for (number, line) in (1 + count_lines(&text.as_bytes()[..start])..).zip(lines.lines()) {
        if message.len() > MAX_QUOTED {
            return Ok(message + "\n…");
        }
        let _ = write!(message, "\n{number}\t{}", clip(line, std::mem::take(&mut focus), MAX_LINE));
    }
    Ok(message)
}

fn folded(text: &str) -> String {
    text.nfkd().collect()
}

fn non_blank(text: &str) -> impl DoubleEndedIterator<Item = (usize, u8)> {
    text.bytes().enumerate().filter(|(_, byte)| !byte.is_ascii_whitespace())
}

/// Each place in `text`, with a hash of the three bytes that end there, white space aside.
fn trigrams(text: &str) -> impl Iterator<Item = (usize, usize)> {
    non_blank(text).scan(0u32, |recent, (at, byte)| {
        *recent = (*recent << 8 | u32::from(byte)) & 0xff_ffff;
        Some((at, (recent.wrapping_mul(0x9e37_79b1) >> 16) as usize))
    })
}

/// The stretch of `text` that shares most trigrams with `old`, if that is a third of them. One
/// pass of a sliding window, where an edit distance would take the product of their lengths.
fn nearest(text: &str, old: &str, cx: &Cx) -> Result<Option<Range<usize>>, Interrupted> {
    let mut missing = vec![0i32; 1 << 16];
    // The first two reach back out of `old`.
    trigrams(old).skip(2).for_each(|(_, trigram)| missing[trigram] += 1);
    let width = trigrams(old).skip(2).count();
    let mut window = VecDeque::new();
    let (mut shared, mut most_shared, mut end) = (0, width / 3, None);
    for (step, (at, trigram)) in trigrams(text).enumerate() {
        if step % (1 << 20) == 0 {
            cx.check()?;
        }
        window.push_back(trigram);
        shared += usize::from(missing[trigram] > 0);
        missing[trigram] -= 1;
        if window.len() > width
            && let Some(left) = window.pop_front()
        {
            missing[left] += 1;
            shared -= usize::from(missing[left] > 0);
        }
        if shared > most_shared {
            (most_shared, end) = (shared, Some(text.ceil_char_boundary(at + 1)));
        }
    }
    Ok(end.map(|end| {
        let start = non_blank(&text[..end]).nth_back(width + 1).map_or(0, |(at, _)| at);
        text.floor_char_boundary(start)..end
    }))
}
