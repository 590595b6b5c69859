//! Parses JSON from outside in bounded memory: `0,` is two bytes, and some seventy as a value.

use serde::Deserialize;
use serde::de::Error as _;

const MAX_VALUES: usize = 250_000;

/// As [`serde_json::from_str`], but refuses more than 250,000 values.
pub fn parse_json<'a, T: Deserialize<'a>>(json: &'a str) -> serde_json::Result<T> {
    if json.len() > MAX_VALUES && count_values(json) > MAX_VALUES {
        return Err(serde_json::Error::custom(format!("it holds over {MAX_VALUES} values")));
    }
    serde_json::from_str(json)
}

/// About how many values are in arrays and objects.
pub(crate) fn count_values(json: &str) -> usize {
    let (mut bytes, mut in_string, mut count) = (json.bytes(), false, 0);
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b',' | b'[' | b'{', false) => count += 1,
            _ => {}
        }
    }
    count
}
