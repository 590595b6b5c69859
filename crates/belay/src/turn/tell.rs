//! What the model is told of each way that a call can end.

use belay_call::{Cause, Outcome as Ended, Report};
use belay_model::Part;

use crate::event::Outcome;
use crate::pen::NOT_STARTED;
use crate::tool::{Excerpt, Output};

/// The most text in one part of a result. Tools should stay far below it.
const MAX_TEXT: usize = 1 << 20;

/// `printed` is what the call passed to `Cx::output`.
pub(super) fn tell(report: Report<Output>, printed: &Excerpt) -> (Outcome, Output) {
    let why = match report.interrupt {
        Some(Cause::Timeout(limit)) => {
            format!("timed out after {}", humantime::format_duration(limit))
        }
        _ => "was interrupted".into(),
    };
    let stopped = |how: &str, last_words: Option<String>| {
        let output = last_words.unwrap_or_else(|| printed.to_string());
        let heading = if output.is_empty() { "" } else { " Its output so far:\n" };
        format!("This call {why}{how}. It had started, and may have had effects.{heading}{output}")
            .into()
    };
    match report.outcome {
        Ended::Ok(output) => (Outcome::Ok, output),
        Ended::Error(error) => (Outcome::Error, format!("{error:#}").into()),
        Ended::Denied(reason) => (Outcome::Denied, reason.into()),
        Ended::NotStarted if matches!(report.interrupt, Some(Cause::Timeout(_))) => {
            (Outcome::NotStarted, format!("This call {why}, before it did anything.").into())
        }
        Ended::NotStarted => (Outcome::NotStarted, NOT_STARTED.into()),
        Ended::Interrupted(words) => (Outcome::Interrupted, stopped("", words)),
        Ended::Killed(words) => {
            (Outcome::Killed, stopped(", would not stop, and was killed", words))
        }
        Ended::Abandoned(words) => {
            (Outcome::Abandoned, stopped(", would not stop, and may still be running", words))
        }
    }
}

pub(super) fn bounded(Output(mut content): Output) -> Vec<Part> {
    for part in &mut content {
        if let Part::Text(text) = part
            && text.len() > MAX_TEXT
        {
            *text = Excerpt::of(text, MAX_TEXT);
        }
    }
    content
}
