//! One table: strategy × moment of the interrupt × kind of tool.
//!
//! In each cell a waiter, itself a call, runs the subject and a sibling as a group, while another
//! thread interrupts the subject.

mod expected;
mod tools;

use std::sync::Arc;
use std::time::Duration;
use std::{process, thread};

use belay_call::{Group, Handle, HookRun, Keepers, Label, Report, Strategy, Task, Verdict};
use libtest_mimic::Trial;
use tokio::sync::oneshot;

use self::expected::{Ending, Story};
pub use self::tools::workers;
use self::tools::{Probe, Script, Tool, here};
use crate::spans;
use crate::support::{LONG, SHORT, real_time, trial, two_threads, value};

const RACES_PER_CELL: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum On {
    Inline,
    Task,
    Thread,
    Process,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Moment {
    BeforeSpawn,
    NotOpen,
    Running,
    Racing,
    After,
}

impl Moment {
    fn is_early(self) -> bool {
        matches!(self, Self::BeforeSpawn | Self::NotOpen)
    }
}

#[derive(Clone, Copy, Debug)]
struct Cell {
    on: On,
    moment: Moment,
    tool: Tool,
}

pub fn trials() -> Vec<Trial> {
    use {Moment::*, Tool::*};
    let mut trials = Vec::new();
    for on in [On::Inline, On::Task, On::Thread, On::Process] {
        for moment in [BeforeSpawn, NotOpen, Running, Racing, After] {
            for tool in [Plain, Cooperates, Handles, Ignores, NeverYields, Panics, HookFails] {
                let cell = Cell { on, moment, tool };
                let rounds = if moment == Racing { RACES_PER_CELL } else { 1 };
                let name = format!("conformance::{on:?}::{moment:?}::{tool:?}");
                trials.push(trial(name, move || (0..rounds).for_each(|seed| cell.check(seed))));
            }
        }
    }
    trials
}

/// What the waiter saw.
#[derive(Debug)]
struct Waited {
    place: String,
    subject: Report<String>,
    alive: bool,
    late: Option<Report<String>>,
    sibling: Report<String>,
}

impl Cell {
    fn is_stubborn(self) -> bool {
        matches!(self.tool, Tool::Ignores | Tool::NeverYields)
    }

    fn outlasts_grace(self) -> bool {
        self.is_stubborn() && !matches!(self.moment, Moment::Racing | Moment::After)
    }

    fn task(self, script: &Script) -> Task<String> {
        let (work, hook, plain) = (script.clone(), script.clone(), script.tool == Tool::Plain);
        let strategy = match self.on {
            On::Inline => Strategy::Inline,
            On::Task => Strategy::Task,
            On::Thread => Strategy::Thread,
            On::Process => {
                let name = if plain { "plain" } else { "cooperative" };
                return Task::process(&Keepers::default(), name, script).grace(LONG);
            }
        };
        let task = match plain {
            true => Task::plain(work.plain()),
            false => Task::cooperative(|cx| work.cooperative(cx)),
        };
        task.strategy(strategy).on_interrupt(|| hook.hook()).grace(LONG)
    }

    fn check(self, seed: u64) {
        let blocks_runtime = (self.on, self.tool) == (On::Task, Tool::NeverYields);
        let runtime = if blocks_runtime { two_threads() } else { real_time() };
        let probe = Arc::new(Probe::new(self.tool));
        let sibling_probe = Arc::new(Probe::new(Tool::Cooperates));
        let id = format!("{self:?} {seed}");
        let mut subject = self.task(&probe.script).label(Label {
            id: id.as_str().into(),
            name: "probe".into(),
            arguments: Some(Arc::new(serde_json::json!([1]))),
            model: Some("m".into()),
        });
        let (handle, (allow, allowed)) = (subject.handle(), oneshot::channel());
        match self.moment {
            Moment::BeforeSpawn => handle.cancel(),
            Moment::NotOpen => {
                let script = probe.script.clone();
                subject = subject.guard(async move |_| {
                    script.note("guard");
                    Ok(allowed.await.map(|()| Verdict::Allow)?)
                });
            }
            Moment::Running if self.is_stubborn() => subject = subject.grace(SHORT),
            _ => {}
        }
        assert_eq!(spans::history(&id), [""; 0], "a span opens at spawn");

        let director = thread::spawn({
            let (probe, handle) = (probe.clone(), handle.clone());
            move || self.direct(&probe, &handle, allow, seed)
        });
        let waiter = self.waiter(subject, probe.clone(), sibling_probe.clone());
        let waiter = runtime.block_on(waiter.join());
        assert_eq!((waiter.interrupt, waiter.committed), (None, true), "the waiter is untouched");
        let waited = value(waiter);
        let mut events = Vec::from_iter(director.join().unwrap());
        events.extend(probe.rest());
        let (events, places): (Vec<_>, Vec<_>) = events.into_iter().unzip();

        let ending = Ending::of(&waited.subject);
        let expected = expected::story(self, &ending);
        assert_eq!(Story { ending, late: waited.late.as_ref().map(Ending::of), events }, expected);
        assert_eq!(handle.interrupted(), expected.ending.interrupted);
        assert!(handle.started_at().unwrap() <= handle.finished_at().unwrap());
        assert!(!handle.is_alive());
        if self.tool == Tool::NeverYields {
            assert_eq!(waited.alive, expected.late.is_some(), "only the abandoned run on");
        }
        self.check_places(&places, &waited.place);
        let span = [
            r#"open name="probe" arguments=[1] model="m""#.into(),
            format!("outcome={:?}", waited.subject.outcome.name()),
            format!("interrupted={}", expected.ending.interrupted),
            "close".into(),
        ];
        assert_eq!(spans::history(&id), span);

        let (outcome, hook) = ("done", HookRun::NotDue);
        let calm = Ending { outcome, interrupted: false, observed: false, committed: true, hook };
        assert_eq!(Ending::of(&waited.sibling), calm, "the sibling is untouched");
        assert_eq!(Vec::from_iter(sibling_probe.rest().iter().map(|(event, _)| event)), ["effect"]);
    }

    /// Interrupts at the cell's moment, and gives the tool's first event if it had to read that.
    fn direct(
        self,
        probe: &Probe,
        subject: &Handle,
        allow: oneshot::Sender<()>,
        seed: u64,
    ) -> Option<(String, String)> {
        if self.moment == Moment::NotOpen {
            assert_eq!(probe.next().unwrap().0, "guard");
            assert!(subject.is_alive() && subject.started_at().is_none());
            subject.cancel();
            allow.send(()).unwrap();
        }
        let first = probe.next();
        match self.moment {
            // A short grace could end before a worker has started, so a second cancel ends it.
            Moment::BeforeSpawn | Moment::NotOpen if self.is_stubborn() => subject.cancel(),
            Moment::BeforeSpawn | Moment::NotOpen => {}
            Moment::Running => subject.cancel(),
            Moment::Racing => {
                probe.release();
                thread::sleep(Duration::from_micros(
                    fastrand::Rng::with_seed(seed).u64(..1 << seed),
                ));
                subject.cancel();
            }
            Moment::After => {
                probe.release();
                pollster::block_on(subject.ended());
                subject.cancel();
            }
        }
        // Nothing can stop this one: the promise is that it keeps its real result.
        if (self.on, self.tool) == (On::Inline, Tool::NeverYields) {
            probe.release();
        }
        first
    }

    fn waiter(self, subject: Task<String>, probe: Arc<Probe>, other: Arc<Probe>) -> Task<Waited> {
        let waiter = Task::cooperative(async move |cx| {
            let (mut group, handle) = (Group::new(2), subject.handle());
            group.push(self.task(&other.script));
            group.push(subject);
            let (_, mut subject) = group.next().await.unwrap();
            let alive = handle.is_alive();
            probe.release();
            other.release();
            let late = match subject.late.take() {
                Some(late) => late.wait().await,
                None => None,
            };
            let (_, sibling) = group.next().await.unwrap();
            cx.commit()?;
            Ok(Waited { place: here(), subject, alive, late, sibling })
        });
        waiter.strategy(Strategy::Inline)
    }

    /// The tool, its cleanup and its hook ran in one place, and that is the strategy's.
    fn check_places(self, places: &[String], waiter: &str) {
        let place = &places[0];
        assert!(places.iter().all(|other| other == place), "{places:?}");
        let on = match place.split_once(' ').unwrap() {
            _ if place == waiter => On::Inline,
            (pid, _) if pid != process::id().to_string() => On::Process,
            (_, within) if within.starts_with("task") => On::Task,
            _ => On::Thread,
        };
        assert_eq!(on, self.on);
    }
}
