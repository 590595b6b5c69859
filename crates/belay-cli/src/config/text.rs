//! Reads the files that people write or hand over, each up to a stated size.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use belay::MAX_INPUT_BYTES;

use crate::failure::{Failure, Result};

const MAX_FILE_BYTES: u64 = 1 << 20;

pub struct Text {
    /// With no byte order mark, and with `\n` at the end of lines.
    pub text: String,
    /// Whether some bytes were neither UTF-8 nor marked UTF-16, and were replaced.
    pub lossy: bool,
}

/// `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<Text>> {
    let wrong = |why: &dyn std::fmt::Display| Failure::usage(format!("{}: {why}", path.display()));
    match path.metadata() {
        Ok(found) if found.is_file() => {}
        // Opening a FIFO would wait for ever.
        Ok(_) => return Err(wrong(&"it is not a file")),
        Err(error) => match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => return Ok(None),
            _ => return Err(wrong(&error)),
        },
    }
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| wrong(&error))? as u64 > MAX_FILE_BYTES {
        return Err(wrong(&"it is over 1 MiB"));
    }
    let (text, _, lossy) = encoding_rs::UTF_8.decode(&bytes);
    if text.contains('\0') {
        return Err(wrong(&"it is not text: save it as UTF-8"));
    }
    Ok(Some(Text { text: text.replace("\r\n", "\n").replace('\r', "\n"), lossy }))
}

/// As [`read_text`], for files where a replaced byte could change the meaning.
pub fn read_exact_text(path: &Path) -> Result<Option<String>> {
    match read_text(path)? {
        Some(Text { lossy: true, .. }) => {
            Err(Failure::usage(format!("{}: it is not UTF-8: save it as that", path.display())))
        }
        found => Ok(found.map(|found| found.text)),
    }
}

/// A part of a prompt. `what` names it in errors.
pub fn read_capped(source: impl Read, what: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = source.take(MAX_INPUT_BYTES as u64 + 1).read_to_end(&mut bytes);
    match read.map_err(|error| Failure::usage(format!("{what}: {error}")))? {
        ..=MAX_INPUT_BYTES => Ok(bytes),
        _ => Err(Failure::usage(format!("{what} is over {} MiB", MAX_INPUT_BYTES >> 20))),
    }
}
