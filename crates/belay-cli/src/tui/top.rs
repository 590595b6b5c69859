//! `belay top`: the live tree of pods.

use std::cmp::Reverse;
use std::time::Duration;

use belay::{Method, State};
use crossterm::event::KeyCode::{Char, Down, Enter, Esc, Up};
use crossterm::event::{KeyEvent, KeyModifiers};
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::question::Question;
use super::render::Line;
use super::render::style::{ACCENT, BAD, BOLD, DIM, GOOD, PLAIN, WARN};
use super::session::converse;
use super::term::{Frame, Input, Terminal};
use crate::config::Options;
use crate::failure::Result;
use crate::home::{Listed, Store};
use crate::output::{age, cost, count, first_line, tokens};

/// Pods come and go in other processes, and the journal has no event for that.
const REFRESH: Duration = Duration::from_millis(500);
const KEYS: &str = "enter attach · p pause · r resume · c cancel · s stop · q quit";
/// A narrower terminal does without steps, tokens and age.
const WIDE: usize = 80;

#[derive(Default)]
struct Top {
    pods: Vec<Listed>,
    selected: String,
    /// The selected pod's question.
    question: Option<(Question, Vec<Line>)>,
    failure: Option<String>,
}

enum Action {
    Attach,
    Send(Method),
    Quit,
}

pub async fn top(store: &Store, terminal: &mut Terminal) -> Result {
    let mut top = Top::default();
    let mut orders = FuturesUnordered::new();
    let mut clock = interval(REFRESH);
    clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
    terminal.fill(true)?;
    loop {
        let (width, height) = (terminal.width(), terminal.height());
        tokio::select! {
            biased;
            input = terminal.next() => {
                let action = match input? {
                    Input::Key(key) => top.on_key(key, width, height),
                    Input::Paste(_) | Input::Resized => None,
                };
                let name = top.selected.clone();
                match action {
                    Some(Action::Quit) => return Ok(()),
                    Some(Action::Send(method)) => orders.push(order(store, name, method)),
                    Some(Action::Attach) => {
                        terminal.fill(false)?;
                        let left = converse(store, terminal, name, Options::default());
                        top.failure = left.await.err().map(|failure| failure.message);
                        terminal.fill(true)?;
                    }
                    None => {}
                }
                clock.reset_immediately();
            }
            Some(done) = orders.next() => {
                top.failure = done.err().map(|failure| failure.message);
                clock.reset_immediately();
            }
            _ = clock.tick() => top.refresh(store).await?,
        }
        if terminal.is_steady() {
            terminal.draw(Vec::new(), top.view(terminal.width(), terminal.height()))?;
        }
    }
}

async fn order(store: &Store, name: String, method: Method) -> Result {
    match method {
        Method::Resume {} => store.resume(&name, &Options::default()).await,
        Method::Shutdown {} => store.stop(&name).await.map(drop),
        method => store.tell(&name, method).await,
    }
}

/// The id of the question that it waits on: its own, or a descendant's.
fn awaited_question(pod: &Listed) -> Option<&str> {
    let waiting_on = pod.waiting_on.as_ref().filter(|_| pod.status != State::Stopped)?;
    Some(waiting_on.strip_prefix("question ")?.split_once(": ")?.0)
}

fn is_asking(pod: &Listed) -> bool {
    awaited_question(pod)
        .is_some_and(|id| belay::asker_of(id).is_none_or(|asker| asker == pod.name))
}

impl Top {
    /// Trees that are up come first, and then the newest.
    async fn refresh(&mut self, store: &Store) -> Result {
        let mut trees: Vec<Vec<Listed>> = Vec::new();
        for pod in store.list().await? {
            match trees.last_mut().filter(|_| pod.parent.is_some()) {
                Some(tree) => tree.push(pod),
                None => trees.push(vec![pod]),
            }
        }
        trees.sort_by_key(|tree| (tree[0].status == State::Stopped, Reverse(tree[0].created_ms)));
        self.pods = trees.into_iter().flatten().collect();
        let pod = self.pods.get(self.place());
        self.selected = pod.map(|pod| pod.name.clone()).unwrap_or_default();
        self.question = match pod.filter(|pod| awaited_question(pod).is_some()) {
            Some(pod) => timeout(REFRESH, question_of(store, &pod.name)).await.ok().flatten(),
            None => None,
        };
        Ok(())
    }

    fn place(&self) -> usize {
        self.pods.iter().position(|pod| pod.name == self.selected).unwrap_or(0)
    }

    fn on_key(&mut self, key: KeyEvent, width: usize, height: usize) -> Option<Action> {
        self.failure = None;
        if key.modifiers == KeyModifiers::CONTROL {
            return matches!(key.code, Char('c' | 'd')).then_some(Action::Quit);
        }
        let method = match key.code {
            Char('q') | Esc => return Some(Action::Quit),
            _ if self.pods.is_empty() => return None,
            Enter => return Some(Action::Attach),
            Up | Char('k') => return self.select(self.place().saturating_sub(1)),
            Down | Char('j') => return self.select(self.place() + 1),
            Char('p') => Method::Pause { gentle: false },
            Char('r') => Method::Resume {},
            Char('c') => Method::Cancel { turn: None, call: None },
            Char('s') => Method::Shutdown {},
            // What cannot be seen in full cannot be answered here.
            Char(letter) if self.question_rows(width).len() <= height / 2 => {
                let choices = self.question.as_ref()?.0.choices();
                choices.into_iter().find(|choice| choice.key == Some(letter))?.value
            }
            _ => return None,
        };
        Some(Action::Send(method))
    }

    fn select(&mut self, place: usize) -> Option<Action> {
        (self.selected, self.question) = (self.pods.get(place)?.name.clone(), None);
        None
    }

    fn question_rows(&self, width: usize) -> Vec<Line> {
        let Some((question, lines)) = &self.question else { return Vec::new() };
        let keys =
            question.choices().into_iter().fold(Line::marked("  ", PLAIN), |line, choice| {
                let note = if choice.note.is_empty() {
                    choice.note
                } else {
                    format!(" ({})", first_line(&choice.note, 60))
                };
                let key = format!("[{}] ", choice.key.unwrap_or(' '));
                line.and(key, ACCENT).and(choice.label, PLAIN).and(note + "  ", DIM)
            });
        lines.iter().chain([&keys]).flat_map(|line| line.wrap(width)).collect()
    }

    fn view(&self, width: usize, height: usize) -> Frame {
        let mut foot = self.question_rows(width);
        if foot.len() > height / 2 {
            foot.truncate(height / 2);
            foot.push(Line::new("  … too long to answer here: enter attaches", WARN));
        }
        foot.push(Line::new("─".repeat(width), DIM));
        let last_line = match &self.failure {
            Some(failure) => Line::new(failure, BAD),
            None => Line::new(KEYS, DIM),
        };
        foot.extend(last_line.wrap(width));

        let longest = self.pods.iter().map(|pod| label(pod).chars().count()).max().unwrap_or(0);
        let names = longest.min(width / 3).max(4);
        let titles = figures(["STEPS", "TOKENS", "COST", "LAST"], width);
        let titles = Line::new(format!("  {:names$}  STATE  {titles}DOING", "NAME"), DIM);
        let mut rows = vec![self.totals(), Line::default(), titles];
        let room = height.saturating_sub(rows.len() + foot.len());
        let shown = self.pods.iter().skip((self.place() + 1).saturating_sub(room)).take(room);
        rows.extend(shown.map(|pod| self.row(pod, names, width)));
        rows.resize(height.saturating_sub(foot.len()), Line::default());
        rows.extend(foot);
        Frame { rows, cursor: None }
    }

    /// `names` is the width of the first column.
    fn row(&self, pod: &Listed, names: usize, width: usize) -> Line {
        let (mark, style) =
            if pod.name == self.selected { ("› ", ACCENT.bold()) } else { ("  ", PLAIN) };
        let name = Line::new(format!("{:names$}", label(pod)), style).clip(names);
        let (state, state_style) = match pod.status {
            _ if is_asking(pod) => ("asking".into(), WARN.bold()),
            State::Running => (pod.status.to_string(), GOOD),
            State::Paused => (pod.status.to_string(), WARN),
            State::Idle => (pod.status.to_string(), PLAIN),
            State::Stopped => (pod.status.to_string(), DIM),
        };
        let (steps, cost) = (pod.tree_spend.steps.to_string(), cost(pod.tree_spend.cost));
        let doing = pod.waiting_on.as_deref().unwrap_or_default().replace('\n', " ");
        Line::new(mark, style)
            .join(&name)
            .and(format!("  {state:7}"), state_style)
            .and(
                figures([&steps, &tokens(pod.tokens()), &cost, &age(pod.updated_ms)], width),
                PLAIN,
            )
            .and(doing, DIM)
    }

    fn totals(&self) -> Line {
        let running = self.pods.iter().filter(|pod| pod.status == State::Running).count();
        let line = Line::new("belay top", BOLD)
            .and(format!(" · {} · {running} running", count(self.pods.len(), "pod")), DIM);
        match self.pods.iter().filter(|pod| is_asking(pod)).count() {
            0 => line,
            asking => line.and(" · ", DIM).and(format!("{asking} asking"), WARN.bold()),
        }
    }
}

/// A child goes by its own name, under its parent.
fn label(pod: &Listed) -> String {
    match pod.name.rsplit_once('/') {
        Some((parent, own)) => format!("{}└ {own}", "  ".repeat(parent.matches('/').count())),
        None => pod.name.clone(),
    }
}

fn figures([steps, tokens, cost, idle]: [&str; 4], width: usize) -> String {
    match width {
        WIDE.. => format!("{steps:>6}{tokens:>8}{cost:>9}{idle:>6}  "),
        _ => format!("{cost:>7}  "),
    }
}

async fn question_of(store: &Store, name: &str) -> Option<(Question, Vec<Line>)> {
    let status = store.connect(name).await.ok()??.status().await.ok()?;
    let question = Question::new(name, status.approvals.into_iter().next()?);
    let lines = question.lines(store, name).await;
    Some((question, lines))
}
