//! What each cell of the table must come to.

use belay_call::{HookRun, Outcome, Report};

use super::tools::Tool;
use super::{Cell, Moment, On};

#[derive(Debug, PartialEq, Eq)]
pub struct Ending {
    pub outcome: &'static str,
    pub interrupted: bool,
    pub observed: bool,
    pub committed: bool,
    pub hook: HookRun,
}

impl Ending {
    pub fn of(report: &Report<String>) -> Self {
        let outcome = match &report.outcome {
            Outcome::Ok(value) if value == "done" => "done",
            Outcome::Ok(value) if value == "partial" => "partial",
            Outcome::Error(error) => match format!("{error:#}") {
                text if text.starts_with("panicked: the tool broke") => "panic",
                text if text == "on_interrupt failed: the hook broke" => "hook error",
                text => panic!("{text}"),
            },
            other => other.name(),
        };
        let Report { observed, committed, hook, .. } = *report;
        Self { outcome, interrupted: report.interrupt.is_some(), observed, committed, hook }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Story {
    pub ending: Ending,
    /// What an abandoned call came to.
    pub late: Option<Ending>,
    pub events: Vec<String>,
}

/// A race may go either way, so there the report says who won, and all else must agree with it.
pub fn story(cell: Cell, reported: &Ending) -> Story {
    let Cell { on, moment, tool } = cell;
    let (interrupted, observed) = match moment {
        Moment::BeforeSpawn | Moment::NotOpen => (true, true),
        Moment::Running => (true, !cell.is_stubborn()),
        Moment::Racing => (reported.interrupted, reported.interrupted && reported.observed),
        Moment::After => (false, false),
    };
    let committed = !moment.is_early();
    let stops = observed && !cell.is_stubborn();
    let forced = if committed { "killed" } else { "not_started" };
    let outcome = match tool {
        Tool::Panics => "panic",
        Tool::HookFails if interrupted => "hook error",
        Tool::Handles if stops => "partial",
        _ if stops && committed => "interrupted",
        _ if stops => "not_started",
        Tool::Ignores if cell.outlasts_grace() => forced,
        Tool::NeverYields if cell.outlasts_grace() && on == On::Process => forced,
        _ => "done",
    };
    let hook = match tool {
        _ if !interrupted => HookRun::NotDue,
        _ if cell.outlasts_grace() && on == On::Process => HookRun::Skipped,
        Tool::HookFails => HookRun::Failed,
        _ => HookRun::Ran,
    };
    let ending = Ending { outcome, interrupted, observed, committed, hook };

    let entered = committed || tool != Tool::Plain;
    let events = [
        (entered, if committed { "effect" } else { "refused" }),
        (entered && stops, "cleanup"),
        (matches!(hook, HookRun::Ran | HookRun::Failed), "hook"),
    ];
    let events =
        events.iter().filter(|(due, _)| *due).map(|(_, event)| event.to_string()).collect();

    let abandoned = match (on, tool) {
        (On::Task | On::Thread, Tool::NeverYields) => cell.outlasts_grace(),
        // Its thread drops it, unless the machine is too busy to run that thread in time.
        (On::Thread, Tool::Ignores) => cell.outlasts_grace() && reported.hook == HookRun::Late,
        _ => false,
    };
    match abandoned {
        true => {
            let first = Ending { outcome: "abandoned", hook: HookRun::Late, ..ending };
            Story { ending: first, late: Some(ending), events }
        }
        false => Story { ending, late: None, events },
    }
}
