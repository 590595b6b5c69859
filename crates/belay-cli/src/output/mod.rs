//! What commands print.

mod describe;
mod inert;

use std::io::Write;

pub use self::describe::{
    age, context, cost, count, describe, first_line, subject, time_at, tokens,
};
pub use self::inert::{inert, json_line};
use crate::failure::Result;

/// Prints `text` and a line end. It blocks, so it is not for a process that hosts pods.
pub fn say(text: impl AsRef<str>) -> Result {
    Ok(writeln!(std::io::stdout(), "{}", inert(text.as_ref()))?)
}

/// Says on stderr what went wrong, and did not stop the command.
pub fn warn(text: impl AsRef<str>) {
    let _ = writeln!(std::io::stderr(), "belay: warning: {}", inert(text.as_ref()));
}

/// Lines up `rows` in columns. The last column is free to be long, and to have several lines.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths = Vec::from_iter((0..N - 1).map(|column| width(column).unwrap_or(0) + 2));
    let next_line = format!("\n{}", " ".repeat(widths.iter().sum()));
    let line = |row: &[String; N]| {
        let padded = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}"));
        let line = padded.collect::<String>() + &row[N - 1].replace('\n', &next_line);
        line.trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
