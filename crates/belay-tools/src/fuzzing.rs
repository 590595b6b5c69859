//! The parsers with no pod around them, for the targets in `fuzz/`. This is no stable API.

use std::io::{self, Read};

use crate::files::{Replacement, TextReader};
use crate::rules;

pub fn edit(
    file: &[u8],
    old: &str,
    new: &str,
    all: bool,
    cx: &belay::Cx,
) -> anyhow::Result<Vec<u8>> {
    Ok(Replacement { old, new, all }.apply(file, cx)?.bytes)
}

pub fn shown(file: impl Read) -> io::Result<String> {
    io::read_to_string(TextReader::new(file))
}

pub fn is_allowed(rule: &str, line: &str) -> bool {
    rules::allow(&[rule.into()], line)
}

pub fn is_denied(rule: &str, line: &str) -> bool {
    rules::denying(&[rule.into()], line).is_some()
}
