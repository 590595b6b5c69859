//! One page of a text file, with numbered lines, in flat memory.

use std::fmt::Write;
use std::io::{self, BufRead, BufReader, Read};

use super::text::{MAX_LINE, TextReader, count_lines};
use crate::wording::plural;

const MAX_LINES: usize = 2000;
const MAX_BYTES: usize = 50 << 10;
/// How far past a page the lines are counted, to tell how many the file has.
const COUNTED_BYTES: u64 = 8 << 20;

pub fn page(file: impl Read, offset: Option<usize>, limit: Option<usize>) -> io::Result<String> {
    let mut text = BufReader::with_capacity(64 << 10, TextReader::new(file));
    let first = offset.unwrap_or(1).max(1);
    // Models that must fill in every argument send 0 for none.
    let limit = limit.filter(|limit| *limit > 0).map_or(MAX_LINES, |limit| limit.min(MAX_LINES));

    let mut passed = 0;
    while passed + 1 < first && text.skip_until(b'\n')? > 0 {
        passed += 1;
    }
    if text.fill_buf()?.is_empty() {
        let lines = plural(passed, "line");
        return match passed {
            0 => Ok("[The file is empty.]".into()),
            _ => {
                Err(io::Error::other(format!("it has {lines}, so offset {first} is past its end")))
            }
        };
    }

    let mut page = String::new();
    while passed + 1 - first < limit && page.len() < MAX_BYTES && !text.fill_buf()?.is_empty() {
        passed += 1;
        let _ = writeln!(page, "{passed}\t{}", next_line(&mut text)?);
    }
    if text.get_ref().met_legacy_bytes {
        page += "[Bytes that are not UTF-8 are shown as Windows-1252.]\n";
    }
    if text.get_ref().met_returns {
        page +=
            "[Lines end in CRLF or CR. `edit` keeps that; `write` stores just what you give.]\n";
    }
    if !text.fill_buf()?.is_empty() {
        let total = lines_left(text)?.map(|left| format!(" of {}", passed + left));
        let (total, next) = (total.unwrap_or_default(), passed + 1);
        let _ = writeln!(page, "[Lines {first}-{passed}{total}. Go on with offset={next}.]");
    }
    page.pop();
    Ok(page)
}

fn next_line(text: &mut impl BufRead) -> io::Result<String> {
    let mut line = Vec::new();
    text.take(MAX_LINE as u64 + 1).read_until(b'\n', &mut line)?;
    let is_whole = line.pop_if(|byte| *byte == b'\n').is_some() || line.len() <= MAX_LINE;
    // Only a cut can have broken a character.
    let kept = line.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    if is_whole {
        return Ok(kept.into());
    }
    let kept = &kept[..kept.floor_char_boundary(MAX_LINE)];
    let length = line.len() + text.skip_until(b'\n')?;
    Ok(format!("{kept}… [cut: the line has about {length} bytes]"))
}

fn lines_left(text: impl BufRead) -> io::Result<Option<usize>> {
    let mut text = text.take(COUNTED_BYTES);
    let (mut lines, mut is_unended) = (0, false);
    while let bytes @ [.., last] = text.fill_buf()? {
        (lines, is_unended) = (lines + count_lines(bytes), *last != b'\n');
        let length = bytes.len();
        text.consume(length);
    }
    Ok((text.limit() > 0).then_some(lines + usize::from(is_unended)))
}
