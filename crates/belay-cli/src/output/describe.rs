//! Events and figures in a few plain words.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use belay::{EventKind, Job, Outcome, PodEvent, Reason, Status};
use serde_json::Value;

/// The start of `text`, on one line.
pub fn first_line(text: &str, max_chars: usize) -> String {
    let text = text.trim();
    let line = text.lines().next().unwrap_or_default();
    let kept: String = line.chars().take(max_chars).collect();
    if kept.len() < text.len() { kept + "…" } else { kept }
}

/// What a call works on.
pub fn subject(arguments: &Value) -> String {
    let named = ["command", "pattern", "path", "url", "name"].map(|key| arguments[key].as_str());
    named.into_iter().flatten().next().map_or_else(|| arguments.to_string(), Into::into)
}

/// A line or a few for people, about any event but the model's own text. Long output is cut to
/// its last `max_lines`.
pub fn describe(event: &EventKind, max_lines: usize) -> Option<String> {
    Some(match event {
        EventKind::User { text, .. } => quoted("> ", text, usize::MAX),
        EventKind::Notification { text, .. } => quoted("notification: ", text, max_lines.max(1)),
        EventKind::Note { text } => format!("note: {}", first_line(text, 200)),
        EventKind::ToolCall { name, arguments, .. } => {
            format!("• {name} {}", first_line(&subject(arguments), 160))
        }
        EventKind::ToolResult { outcome: Outcome::Ok, output, .. } => {
            Some(quoted("  ", output, max_lines)).filter(|lines| !lines.is_empty())?
        }
        EventKind::ToolResult { outcome, output, .. } => {
            format!("  {outcome}:\n{}", quoted("  ", output, max_lines.max(4)))
        }
        EventKind::Retry { attempt, delay_ms, cause } => {
            format!("retry {attempt} in {:.1} s: {cause}", *delay_ms as f64 / 1000.0)
        }
        EventKind::Approval(asked) => format!("question {}: {}", asked.id, asked.question),
        EventKind::Answered { id, allowed } => {
            format!("question {id}: {}", if *allowed { "allowed" } else { "denied" })
        }
        EventKind::Job(Job { id, label, ended, .. }) => {
            format!("job {id} ({}) {}", first_line(label, 80), ended.as_deref().unwrap_or("began"))
        }
        EventKind::Compaction { .. } => "earlier history was summarised".into(),
        EventKind::PodEvent { child, event: PodEvent::ScopeSubDelegated { to, scope } } => {
            let done = if scope.is_empty() { "given back" } else { "been given" };
            format!("{to} has {done} a part of the scope of {child}")
        }
        EventKind::Alert { text } => format!("warning: {text}"),
        EventKind::TurnEnd { turn, reason, cause } if *reason != Reason::Finished => {
            let because = cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
            format!("turn {turn} ended: {reason}{because}")
        }
        _ => return None,
    })
}

fn quoted(mark: &str, text: &str, max_lines: usize) -> String {
    let lines: Vec<_> = text.trim_end().lines().collect();
    let cut = lines.len().saturating_sub(max_lines);
    let note = (cut > 0 && max_lines > 0).then(|| format!("… {cut} more lines"));
    let shown = note.as_deref().into_iter().chain(lines[cut..].iter().copied());
    shown.map(|line| format!("{mark}{line}")).collect::<Vec<_>>().join("\n")
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// How full the model's context window is.
pub fn context(status: &Status) -> String {
    let used = tokens(status.context_tokens);
    match status.context_window {
        Some(size) => format!("{used} of {} tokens", tokens(size)),
        None => format!("{used} tokens"),
    }
}

pub fn tokens(count: u64) -> String {
    match count {
        0..10_000 => count.to_string(),
        10_000..1_000_000 => format!("{}k", count / 1000),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// An unknown price is never shown as zero.
pub fn cost(dollars: Option<f64>) -> String {
    match dollars {
        Some(dollars) if dollars > 0.0 && dollars < 0.1 => format!("${dollars:.4}"),
        Some(dollars) => format!("${dollars:.2}"),
        None => "?".into(),
    }
}

/// A time as the journal gives it.
pub fn time_at(time_ms: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(time_ms)
}

/// The time since `time_ms`, in its largest unit.
pub fn age(time_ms: u64) -> String {
    match time_at(time_ms).elapsed().unwrap_or_default().as_secs() {
        seconds @ 0..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m", seconds / 60),
        seconds @ 3600..86_400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
