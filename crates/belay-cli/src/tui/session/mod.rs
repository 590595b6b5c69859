//! The UI on one pod: one loop over keys, the pod's messages and a clock.

mod asking;
mod commands;
mod complete;
mod keys;
mod pod;
mod view;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use belay::{InboxItem, Method, State, Status};
use futures_util::future::OptionFuture;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use self::pod::Sent;
use super::editor::Editor;
use super::menu::Menu;
use super::question::Question;
use super::records::{self, Tail};
use super::render::style::{BAD, BOLD, DIM};
use super::render::{Line, TICK, Transcript};
use super::term::{Frame, Input, Terminal};
use super::wire::Wire;
use crate::config::Options;
use crate::failure::Result;
use crate::home::Store;

/// What the pod sends is drawn no more often than this, unless `MAX_UNDRAWN` lines wait.
const FRAME: Duration = Duration::from_millis(12);
const MAX_UNDRAWN: usize = 64;

/// `flags` are for the pod `name`, and for those that the user starts from it.
pub async fn converse(
    store: &Store,
    terminal: &mut Terminal,
    mut name: String,
    flags: Options,
) -> Result {
    let mut given = flags.clone();
    loop {
        let is_new = !store.has(&name).await?;
        let exit = Session::open(store, terminal, name.clone(), &given).await?.run().await?;
        if is_new {
            store.remove_if_unused(&name).await?;
        }
        (name, given) = match exit {
            Exit::Leave => return Ok(()),
            Exit::Switch(other) => (other, Options::default()),
            Exit::New(folder) => {
                (store.new_name(&folder).await?, Options { folder: Some(folder), ..flags.clone() })
            }
        };
    }
}

#[derive(Clone)]
enum Exit {
    Leave,
    Switch(String),
    /// To a new pod in this folder.
    New(PathBuf),
}

/// What a menu's choice does.
#[derive(Clone)]
enum Pick {
    Command(&'static str),
    Path(String),
    Recall(String),
    Send(Method),
    Exit(Exit),
    Stop,
    Explain,
    Nothing,
}

/// A menu that takes the editor's place.
struct Dialog {
    title: String,
    menu: Menu<Pick>,
}

/// What the keyboard does about the first open question.
enum Asking {
    /// Nothing yet: a key that was on its way must not answer it.
    From(Instant),
    Choosing(Menu<Pick>),
    /// The editor holds the reason for a refusal.
    Explaining,
    /// The user is writing something else.
    Deferred,
}

struct Session<'a> {
    store: &'a Store,
    terminal: &'a mut Terminal,
    name: String,
    folder: PathBuf,

    /// `None` while the pod is stopped.
    wire: Option<Wire<Sent>>,
    last_seq: u64,
    status: Option<Status>,
    status_is_stale: bool,
    transcript: Transcript,
    questions: VecDeque<Question>,
    /// The question that has been put.
    asking: Option<(Question, Asking)>,
    /// The prompt that a cancel may bring back.
    last_prompt: Option<u64>,

    editor: Editor,
    completions: Option<Menu<Pick>>,
    is_searching: bool,
    has_earlier_prompts: bool,
    files: Option<Vec<String>>,
    listing: Option<JoinHandle<Vec<String>>>,
    dialog: Option<Dialog>,
    /// Shown until the next key.
    hint: Option<&'static str>,
    exit: Option<Exit>,
}

impl<'a> Session<'a> {
    /// Shows the end of the pod's transcript, and then starts or reaches its host.
    async fn open(
        store: &'a Store,
        terminal: &'a mut Terminal,
        name: String,
        flags: &Options,
    ) -> Result<Self> {
        let tail = if store.has(&name).await? {
            records::tail(store, &name).await?
        } else {
            Tail::default()
        };
        let mut session = Self {
            transcript: Transcript::folded(terminal.width()),
            store,
            terminal,
            name,
            folder: PathBuf::new(),
            wire: None,
            last_seq: 0,
            status: None,
            status_is_stale: false,
            questions: VecDeque::new(),
            asking: None,
            last_prompt: None,
            editor: Editor::default(),
            completions: None,
            is_searching: false,
            has_earlier_prompts: false,
            files: None,
            listing: None,
            dialog: None,
            hint: None,
            exit: None,
        };
        let title = Line::new("belay ", BOLD).and(format!("{} · /help", session.name), DIM);
        let cut = tail.is_cut.then(|| Line::new("… ctrl-o shows what came before", DIM));
        session.transcript.aside([title].into_iter().chain(cut).collect());
        tail.events.into_iter().for_each(|event| session.on_event(event));
        session.last_seq = tail.last_seq;
        session.draw()?;
        session.connect(flags).await?;
        Ok(session)
    }

    async fn run(mut self) -> Result<Exit> {
        let (mut drawn, mut due) = (Instant::now(), Some(Instant::now()));
        loop {
            if let Some(exit) = self.exit.clone().filter(|_| !self.must_wait()) {
                return self.say_goodbye().map(|()| exit);
            }
            let is_due = due.is_some_and(|due| due <= Instant::now());
            if is_due || self.transcript.done_len() >= MAX_UNDRAWN {
                self.refresh_status();
                self.put_question().await?;
                self.draw()?;
                drawn = Instant::now();
                due = self.is_animated().then(|| drawn + TICK);
            }
            let is_steady = self.terminal.is_steady();
            tokio::select! {
                biased;
                input = self.terminal.next() => {
                    self.on_input(input?).await;
                    due = Some(drawn);
                }
                Some(files) = OptionFuture::from(self.listing.as_mut()) => {
                    (self.files, self.listing) = (Some(files.unwrap_or_default()), None);
                    self.complete();
                    due = Some(drawn);
                }
                Some(heard) = OptionFuture::from(self.wire.as_mut().map(Wire::next)), if is_steady => {
                    self.on_heard(heard)?;
                    due = Some(drawn + FRAME);
                }
                Some(()) = OptionFuture::from(due.map(sleep_until)) => {}
            }
        }
    }

    async fn on_input(&mut self, input: Input) {
        let done = match input {
            Input::Key(key) => self.on_key(key).await,
            Input::Paste(text) => {
                self.on_paste(&text);
                Ok(())
            }
            Input::Resized => Ok(()),
        };
        if let Err(failure) = done {
            self.transcript.tell("✗", &failure.message, BAD);
        }
        self.transcript.width = self.terminal.width();
    }

    fn draw(&mut self) -> Result {
        if !self.terminal.is_steady() {
            return Ok(());
        }
        let frame = self.view();
        self.terminal.draw(self.transcript.take_done(), frame)
    }

    fn state(&self) -> State {
        self.status
            .as_ref()
            .filter(|_| self.wire.is_some())
            .map_or(State::Stopped, |it| it.summary.status)
    }

    /// Whether there is something to cancel.
    fn is_at_work(&self) -> bool {
        let is_waiting = self.wire.is_some() && self.status.as_ref().is_some_and(|it| !it.quiet);
        self.state() == State::Running
            || is_waiting
            || self.awaits(|sent| matches!(sent, Sent::Prompt { .. }))
    }

    /// Whether the screen changes with time alone. Otherwise no timer is set.
    fn is_animated(&self) -> bool {
        match &self.asking {
            Some((_, asking)) => matches!(asking, Asking::From(_)),
            None => self.state() == State::Running,
        }
    }

    /// Leaving waits until the pod has what was typed, or has stopped as it was asked to.
    fn must_wait(&self) -> bool {
        self.awaits(|sent| matches!(sent, Sent::Prompt { .. } | Sent::Stop))
    }

    fn say_goodbye(&mut self) -> Result {
        self.transcript.end_reply();
        let name = &self.name;
        let words = if self.has_work() {
            format!("{name} goes on. `belay attach {name}` returns to it.")
        } else {
            format!("`belay attach {name}` continues this conversation.")
        };
        if self.status.as_ref().is_some_and(|it| it.summary.turn > 0) || self.has_work() {
            self.transcript.aside(vec![Line::new(words, DIM)]);
        }
        self.terminal.draw(self.transcript.take_done(), Frame::default())
    }
}

/// Whether the user wrote it, and so can take it back to edit.
fn is_prompt(item: &InboxItem) -> bool {
    !matches!(&*item.kind, "notification" | "compact")
}
