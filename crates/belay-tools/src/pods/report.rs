//! What `read_pod` and `list_pods` say.

use std::fmt::Write;

use anyhow::Result;
use belay::{Child, Children, EventKind, Excerpt, Stall, State};

/// How many entries of a child's journal are read, and how much of them is shown.
const RECENT: u64 = 80;
const MAX_SHOWN: usize = 32 << 10;
const MAX_DETAIL: usize = 400;
const MAX_STOPPED: usize = 32;

pub(super) fn list(children: &Children) -> String {
    let stopped = children.stopped();
    let all = children.list().into_iter().chain(stopped.iter().take(MAX_STOPPED).cloned());
    let mut lines = Vec::from_iter(all.map(|child| line(&child)));
    if let Some(more @ 1..) = stopped.len().checked_sub(MAX_STOPPED) {
        lines.push(format!("[{more} more are stopped.]"));
    }
    if lines.is_empty() { "You have no pods.".into() } else { lines.join("\n") }
}

fn line(Child { name, open, scope, standing, .. }: &Child) -> String {
    let state = match standing.status {
        State::Idle if standing.busy => "waiting".into(),
        State::Stopped if *open => "starting".into(),
        state => state.to_string(),
    };
    let mut line = format!("{name}: {state}, {} steps", standing.spend.steps);
    for path in scope.iter().filter(|_| *open) {
        let _ = write!(line, ", writes {}", path.display());
    }
    if let Some(Stall { pod, cause: Some(cause), .. }) = &standing.stalled {
        let _ = write!(line, " ({pod}: {cause})");
    }
    line
}

pub(super) async fn read(children: Children, name: String) -> Result<String> {
    let mut story = String::new();
    for event in children.recent(&name, RECENT).await? {
        let brief = |text: &str| Excerpt::of(text, MAX_DETAIL);
        story += &match event.kind {
            EventKind::User { text, .. } => format!("\nwas told: {}", brief(&text)),
            EventKind::Notification { text, .. } => format!("\nwas notified: {}", brief(&text)),
            EventKind::Text { text } => format!("\nsaid: {text}"),
            EventKind::ToolCall { name, arguments, .. } => {
                format!("\ncalled {name} {}", brief(&arguments.to_string()))
            }
            EventKind::ToolResult { outcome, output, .. } => {
                format!("\ngot ({outcome}): {}", brief(&output))
            }
            EventKind::Approval(asked) => format!("\nasked the user: {}", brief(&asked.question)),
            EventKind::TurnEnd { reason, .. } => format!("\nended its turn: {reason}"),
            _ => continue,
        };
    }
    Ok(line(&children.get(&name)?) + &Excerpt::of(&story, MAX_SHOWN))
}
