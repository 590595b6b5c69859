//! A file's text as the model sees it, the same in every tool: UTF-8, with no byte order mark,
//! and `\n` for each line end. A byte that is not UTF-8 is shown as in Windows-1252.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::LazyLock;

use encoding_rs::{Encoding, WINDOWS_1252};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use memchr::memchr;

/// A NUL this near its start makes a file binary, as it does for git.
pub const SNIFFED: usize = 8000;
/// The most of one line that is shown.
pub const MAX_LINE: usize = 2000;

/// How the bytes from 0x80 up are shown.
static HIGH_BYTES: LazyLock<Vec<String>> = LazyLock::new(|| {
    (0x80..=0xff).map(|byte| WINDOWS_1252.decode_without_bom_handling(&[byte]).0.into()).collect()
});

/// The byte that is shown as `character`, in a file that is not UTF-8.
pub fn legacy_byte(character: &str) -> Option<u8> {
    (0x80..=0xff).zip(&*HIGH_BYTES).find(|(_, shown)| *shown == character).map(|(byte, _)| byte)
}

pub fn is_binary(bytes: &[u8]) -> bool {
    memchr(0, &bytes[..bytes.len().min(SNIFFED)]).is_some()
}

pub fn binary_error() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is binary, or UTF-16 with no byte order mark")
}

/// Some bytes of a file, and how they are shown: as they are, or else as one character.
#[derive(Clone, Copy, Default)]
pub struct Piece<'a> {
    pub stored: &'a [u8],
    pub shown: &'a str,
}

impl Piece<'_> {
    pub fn is_legacy(&self) -> bool {
        matches!(self.stored, [0x80..=0xff])
    }
}

pub fn pieces(mut rest: &[u8]) -> impl Iterator<Item = Piece<'_>> {
    let mut valid = "";
    std::iter::from_fn(move || {
        if valid.is_empty() {
            valid = str::from_utf8(rest)
                .or_else(|error| str::from_utf8(&rest[..error.valid_up_to()]))
                .unwrap_or_default();
        }
        let (length, shown) = match (valid.as_bytes(), rest.first()?) {
            ([], byte) => (1, HIGH_BYTES[usize::from(byte & 0x7f)].as_str()),
            ([b'\r', b'\n', ..], _) => (2, "\n"),
            ([b'\r', ..], _) => (1, "\n"),
            (bytes, _) => {
                let length = memchr(b'\r', bytes).unwrap_or(bytes.len());
                (length, &valid[..length])
            }
        };
        let stored;
        (stored, rest) = rest.split_at(length);
        valid = valid.get(length..).unwrap_or_default();
        Some(Piece { stored, shown })
    })
}

pub fn shown(bytes: &[u8]) -> Cow<'_, str> {
    let mut pieces = pieces(bytes).map(|piece| piece.shown);
    let mut text = Cow::Borrowed(pieces.next().unwrap_or_default());
    pieces.for_each(|piece| text.to_mut().push_str(piece));
    text
}

/// Streams a file as it is shown. Fails with [`io::ErrorKind::InvalidData`] if it is binary.
pub struct TextReader<R> {
    source: DecodeReaderBytes<R, Vec<u8>>,
    /// How much of the file's start is still to be checked for a NUL.
    unsniffed: usize,
    /// The end of the last read, if the next one may complete its character or line end.
    held: Vec<u8>,
    ready: VecDeque<u8>,
    pub met_legacy_bytes: bool,
    pub met_returns: bool,
}

impl<R: Read> TextReader<R> {
    pub fn new(file: R) -> Self {
        let source =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let (held, ready) = Default::default();
        Self {
            source,
            unsniffed: SNIFFED,
            held,
            ready,
            met_legacy_bytes: false,
            met_returns: false,
        }
    }
}

impl<R: Read> Read for TextReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // In less room than a character takes, the decoder loses the end of the file's last one.
        let mut room = [0; 4];
        if buffer.len() < room.len() {
            let length = self.read(&mut room)?;
            room[..length].iter().rev().for_each(|byte| self.ready.push_front(*byte));
            return self.ready.read(buffer);
        }
        while self.ready.is_empty() {
            let length = self.source.read(buffer)?;
            let bytes = &buffer[..length];
            let sniffed = self.unsniffed.min(length);
            if is_binary(&bytes[..sniffed]) {
                return Err(binary_error());
            }
            self.unsniffed -= sniffed;
            let is_plain =
                memchr(b'\r', bytes).is_none() && Encoding::utf8_valid_up_to(bytes) == length;
            if is_plain && self.held.is_empty() {
                return Ok(length);
            }
            self.held.extend(bytes);
            let complete = self.held.len()
                - match self.held[..] {
                    _ if length == 0 => 0,
                    [.., b'\r' | 0xc0..=0xff] => 1,
                    [.., 0xe0..=0xff, 0x80..=0xbf] => 2,
                    [.., 0xf0..=0xff, 0x80..=0xbf, 0x80..=0xbf] => 3,
                    _ => 0,
                };
            for piece in pieces(&self.held[..complete]) {
                self.met_legacy_bytes |= piece.is_legacy();
                self.met_returns |= piece.stored.starts_with(b"\r");
                self.ready.extend(piece.shown.as_bytes());
            }
            self.held.drain(..complete);
        }
        self.ready.read(buffer)
    }
}

/// The line ends in `bytes`, which are text as it is shown.
pub fn count_lines(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}
