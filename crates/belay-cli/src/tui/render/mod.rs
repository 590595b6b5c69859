//! From events to styled lines. No I/O.

pub mod blocks;
mod highlight;
mod inline;
mod line;
mod markdown;
mod table;
mod transcript;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub use self::line::{Line, cells, rows};
pub use self::transcript::Transcript;

/// Only the terminal's own palette, and no background, so that any theme stays readable.
pub mod style {
    use anstyle::{AnsiColor, Style};

    pub const PLAIN: Style = Style::new();
    pub const BOLD: Style = PLAIN.bold();
    pub const DIM: Style = PLAIN.dimmed();
    pub const ACCENT: Style = AnsiColor::Cyan.on_default();
    pub const GOOD: Style = AnsiColor::Green.on_default();
    pub const BAD: Style = AnsiColor::Red.on_default();
    pub const WARN: Style = AnsiColor::Yellow.on_default();
    pub const SPECIAL: Style = AnsiColor::Magenta.on_default();
}

/// How often a spinner moves.
pub const TICK: Duration = Duration::from_millis(100);

/// The clock of events: milliseconds since 1970.
pub fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

pub fn spinner(now_ms: u64) -> &'static str {
    const FRAMES: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
    FRAMES[(u128::from(now_ms) / TICK.as_millis()) as usize % FRAMES.len()]
}

pub fn duration(ms: u64) -> String {
    match ms / 1000 {
        seconds @ 0..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
    }
}
