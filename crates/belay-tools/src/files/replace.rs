//! Replaces text, as it is shown, in a file's bytes, and leaves every other byte as it was.

use std::collections::{BTreeMap, VecDeque};
use std::iter::{self, Peekable};

use anyhow::{Context, Result, bail, ensure};
use belay::Cx;
use memchr::memmem::Finder;
use memchr::{memchr2, memrchr2};

use super::hints;
use super::text::{self, Piece, count_lines, legacy_byte, pieces, shown};
use crate::wording::plural;

/// The largest file that is edited, since an edit holds it in memory.
pub const MAX_EDITED: u64 = 256 << 20;

pub struct Replacement<'a> {
    pub old: &'a str,
    pub new: &'a str,
    pub all: bool,
}

pub struct Edited {
    pub bytes: Vec<u8>,
    /// Such as "at line 3".
    pub whereabouts: String,
}

impl Replacement<'_> {
    pub fn apply(&self, file: &[u8], cx: &Cx) -> Result<Edited> {
        match file {
            [0xff, 0xfe, ..] => self.in_utf16(file, u16::from_le_bytes, u16::to_le_bytes, cx),
            [0xfe, 0xff, ..] => self.in_utf16(file, u16::from_be_bytes, u16::to_be_bytes, cx),
            _ => self.in_bytes(file, cx),
        }
    }

    fn in_utf16(
        &self,
        file: &[u8],
        unit_of: fn([u8; 2]) -> u16,
        bytes_of: fn(u16) -> [u8; 2],
        cx: &Cx,
    ) -> Result<Edited> {
        let (units, odd_byte) = file.as_chunks();
        let text: String = char::decode_utf16(units.iter().copied().map(unit_of))
            .collect::<Result<_, _>>()
            .context("it is damaged UTF-16, which an edit could not keep as it is")?;
        let Edited { bytes, whereabouts } = self.in_bytes(text.as_bytes(), cx)?;
        let units = str::from_utf8(&bytes)?.encode_utf16();
        Ok(Edited {
            bytes: units.flat_map(bytes_of).chain(odd_byte.to_vec()).collect(),
            whereabouts,
        })
    }

    fn in_bytes(&self, file: &[u8], cx: &Cx) -> Result<Edited> {
        ensure!(!text::is_binary(file), text::binary_error());
        let body = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file);
        let (text, old, new) =
            (shown(body), shown(self.old.as_bytes()), shown(self.new.as_bytes()));
        ensure!(old != new, "`old` and `new` are the same, so there is nothing to change");
        ensure!(!old.is_empty() || text.is_empty(), "`old` is empty: give the text to replace");
        cx.check()?;

        let finder = Finder::new(old.as_bytes());
        let Some(first) = finder.find(text.as_bytes()) else {
            bail!(hints::miss(&text, &old, cx)?)
        };
        let later = text.as_bytes().get(first + 1..);
        if !self.all && later.is_some_and(|later| finder.find(later).is_some()) {
            bail!(hints::ambiguity(&text, &finder));
        }

        let kept_before = common_length(old.chars(), new.chars());
        let (removed, added) = (&old[kept_before..], &new[kept_before..]);
        let kept_after = common_length(removed.chars().rev(), added.chars().rev());
        let (removed, added) = (removed.len() - kept_after, &added[..added.len() - kept_after]);

        let bom = &file[..file.len() - body.len()];
        let mut splice = Splice::new(bom, body, pieces(body), !added.is_ascii() && is_legacy(body));
        let mut count = 0;
        for start in finder.find_iter(text.as_bytes()) {
            cx.check()?;
            splice.keep_up_to(start + kept_before);
            splice.replace(removed, added)?;
            let limit = MAX_EDITED >> 20;
            ensure!(splice.out.len() as u64 <= MAX_EDITED, "it would grow past {limit} MiB");
            count += 1;
        }
        let whereabouts = match count {
            1 => format!("at line {}", 1 + count_lines(&text.as_bytes()[..first + kept_before])),
            _ => format!("in {}", plural(count, "place")),
        };
        Ok(Edited { bytes: splice.finish(), whereabouts })
    }
}

fn common_length(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
}

/// Whether most of what is not ASCII is not UTF-8 either: a stray byte does not count.
fn is_legacy(body: &[u8]) -> bool {
    let vote = |piece: Piece| match piece.is_legacy() {
        true => 1,
        false => -(piece.stored.iter().filter(|byte| **byte >= 0xc0).count() as i64),
    };
    pieces(body).map(vote).sum::<i64>() > 0
}

/// Walks a file's bytes and its shown text in step, and builds the edited file.
struct Splice<'a, P: Iterator<Item = Piece<'a>>> {
    body: &'a [u8],
    pieces: Peekable<P>,
    is_legacy: bool,
    stored_at: usize,
    shown_at: usize,
    /// Where the last line end that was looked up is, and its bytes.
    line_end: Option<(usize, &'a [u8])>,
    out: Vec<u8>,
}

impl<'a, P: Iterator<Item = Piece<'a>>> Splice<'a, P> {
    fn new(bom: &[u8], body: &'a [u8], pieces: P, is_legacy: bool) -> Self {
        let (pieces, out) = (pieces.peekable(), bom.to_vec());
        Self { body, pieces, is_legacy, stored_at: 0, shown_at: 0, line_end: None, out }
    }

    /// Passes `length` bytes of shown text, and gives the bytes that it is stored as.
    fn pass(&mut self, mut length: usize) -> &'a [u8] {
        let start = self.stored_at;
        self.shown_at += length;
        while let Some(piece) = self.pieces.next_if(|piece| piece.shown.len() <= length) {
            length -= piece.shown.len();
            self.stored_at += piece.stored.len();
        }
        // Lengths are whole characters, so only a piece that is shown as it is can be split.
        if let Some(piece) = self.pieces.peek_mut() {
            *piece = Piece { stored: &piece.stored[length..], shown: &piece.shown[length..] };
            self.stored_at += length;
        }
        &self.body[start..self.stored_at]
    }

    fn push(&mut self, bytes: &[u8]) {
        // Side by side, a CR and an LF would turn from two line ends into one.
        if self.out.ends_with(b"\r") && bytes.starts_with(b"\n") {
            self.out.push(b'\r');
        }
        self.out.extend_from_slice(bytes);
    }

    fn keep_up_to(&mut self, shown_at: usize) {
        let kept = self.pass(shown_at - self.shown_at);
        self.push(kept);
    }

    /// A character that was in the removed text keeps the bytes that it had there, so that the
    /// untouched lines between two changes keep their own line ends and encoding.
    fn replace(&mut self, removed: usize, added: &str) -> Result<()> {
        let mut spellings = BTreeMap::<&str, VecDeque<&[u8]>>::new();
        for Piece { stored, shown } in pieces(self.pass(removed)) {
            let is_verbatim = stored == shown.as_bytes();
            for character in characters(shown).filter(|c| *c == "\n" || !c.is_ascii()) {
                let spelling = if is_verbatim { character.as_bytes() } else { stored };
                spellings.entry(character).or_default().push_back(spelling);
            }
        }
        for character in characters(added) {
            match spellings.get_mut(character).and_then(VecDeque::pop_front) {
                Some(spelling) => self.push(spelling),
                None if character == "\n" => {
                    let line_end = self.line_end();
                    self.push(line_end);
                }
                None if character.is_ascii() || !self.is_legacy => self.push(character.as_bytes()),
                None => self.out.push(legacy_byte(character).with_context(|| {
                    format!(
                        "it is not UTF-8, and Windows-1252 has no `{character}`: convert it first"
                    )
                })?),
            }
        }
        Ok(())
    }

    /// The end of the current line or, where the last has none, of the line before it.
    fn line_end(&mut self) -> &'a [u8] {
        if let Some((at, line_end)) = self.line_end
            && at >= self.stored_at
        {
            return line_end;
        }
        let next =
            memchr2(b'\r', b'\n', &self.body[self.stored_at..]).map(|at| self.stored_at + at);
        let at = next.or_else(|| memrchr2(b'\r', b'\n', self.body));
        let line_end: &[u8] = match at.map(|at| self.body.split_at(at)) {
            Some((_, [b'\r', b'\n', ..]) | ([.., b'\r'], [b'\n', ..])) => b"\r\n",
            Some((_, [b'\r', ..])) => b"\r",
            _ => b"\n",
        };
        self.line_end = Some((next.unwrap_or(usize::MAX), line_end));
        line_end
    }

    fn finish(mut self) -> Vec<u8> {
        self.push(&self.body[self.stored_at..]);
        self.out
    }
}

fn characters(mut text: &str) -> impl Iterator<Item = &str> {
    iter::from_fn(move || {
        let character;
        (character, text) = text.split_at(text.chars().next()?.len_utf8());
        Some(character)
    })
}
