//! The user's terminal: its modes, its keys and its size.

mod screen;

use std::collections::VecDeque;
use std::io::{IsTerminal, Write};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use crossterm::event::{Event, EventStream, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use crossterm::terminal::{disable_raw_mode, enable_raw_mode, is_raw_mode_enabled};
use futures_util::StreamExt;
use tokio::process::Command;
use tokio::time::{Instant, sleep_until};

pub use self::screen::Frame;
use self::screen::Screen;
use super::render::Line;
use crate::failure::{Failure, Result};

/// Bracketed paste, and keys that tell Shift-Enter from Enter where the terminal can.
const ENTER: &str = "\x1b[?2004h\x1b[>1u";
const LEAVE: &str = "\x1b[<u\x1b[?2004l\x1b[?7h\x1b[?2026l\x1b[0m\x1b[?25h";
const ENTER_FULL: &str = "\x1b[?1049h";
const LEAVE_FULL: &str = "\x1b[?1049l";
/// Nothing is drawn until the size has held this long. tmux reports a drag only every 250 ms, and
/// in between its true size is unknown.
const RESIZE_SETTLES: Duration = Duration::from_millis(300);
const MAX_AHEAD: usize = 4096;

pub enum Input {
    Key(KeyEvent),
    Paste(String),
    Resized,
}

/// Dropping it gives the terminal back as it was.
pub struct Terminal {
    screen: Screen,
    /// Made when it is first read, and dropped while another program reads.
    input: Option<EventStream>,
    ahead: VecDeque<Input>,
    /// A new size, and when it will have held long enough.
    settles: Option<((usize, usize), Instant)>,
    is_full: bool,
}

impl Terminal {
    pub fn open() -> Result<Self> {
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let kind = std::env::var("TERM").unwrap_or_default();
        if !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() || kind == "dumb" {
            return Err(Failure::usage(
                "this needs a terminal. Without one, use `belay run PROMPT` or `belay log`",
            ));
        }
        let is_xterm = is_set("XTERM_VERSION") && kind.starts_with("xterm");
        let screen = Screen::new(!is_set("NO_COLOR"), !is_xterm && kind != "linux");
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            // Below the live rows, and with no last erasing on the way out, the message stays.
            let _ = (write(&format!("{LEAVE_FULL}\x1b[999B\r\n")), restore());
            report(panic);
        }));
        let mut terminal =
            Self { screen, input: None, ahead: VecDeque::new(), settles: None, is_full: false };
        terminal.take()?;
        Ok(terminal)
    }

    fn take(&mut self) -> Result {
        enable_raw_mode()?;
        (self.screen.width, self.screen.height) = size();
        Ok(write(ENTER)?)
    }

    fn give_back(&mut self) -> Result {
        self.input = None;
        let erased = write(&self.screen.release());
        Ok(restore().and(erased)?)
    }

    pub fn width(&self) -> usize {
        self.screen.width
    }

    pub fn height(&self) -> usize {
        self.screen.height
    }

    pub fn has_colour(&self) -> bool {
        self.screen.colour
    }

    /// Whether a frame can be drawn. If not, an [`Input::Resized`] will come.
    pub fn is_steady(&mut self) -> bool {
        if self.settles.is_none() && size() != (self.width(), self.height()) {
            self.await_size();
        }
        self.settles.is_none()
    }

    /// The reader goes now: were it still ending when the cursor's place is asked for, it could
    /// swallow the answer.
    fn await_size(&mut self) {
        (self.input, self.settles) = (None, Some((size(), Instant::now() + RESIZE_SETTLES)));
    }

    pub fn draw(&mut self, done: Vec<Line>, frame: Frame) -> Result {
        Ok(write(&self.screen.draw(done, frame))?)
    }

    pub fn bell(&self) -> Result {
        Ok(write("\x07")?)
    }

    pub fn clear(&mut self) -> Result {
        Ok(write(self.screen.clear())?)
    }

    /// Goes to the alternate screen, or back.
    pub fn fill(&mut self, is_full: bool) -> Result {
        write(&self.screen.release())?;
        if std::mem::replace(&mut self.is_full, is_full) != is_full {
            // Each of the two screens has key modes of its own.
            write(&format!("{LEAVE}{}{ENTER}", if is_full { ENTER_FULL } else { LEAVE_FULL }))?;
        }
        if is_full { self.clear() } else { Ok(()) }
    }

    /// Waits for `work`, unless the user presses Ctrl-C. Other input is kept for later.
    pub async fn unless_interrupted<T>(
        &mut self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                done = &mut work => return done,
                input = self.read(), if self.ahead.len() < MAX_AHEAD => match input? {
                    Input::Key(KeyEvent { code: KeyCode::Char('c'), modifiers: KeyModifiers::CONTROL, .. }) => {
                        return Err(Failure { status: 130, message: "gave up waiting".into() });
                    }
                    input => self.ahead.push_back(input),
                },
            }
        }
    }

    /// Cancel safe.
    pub async fn next(&mut self) -> Result<Input> {
        match self.ahead.pop_front() {
            Some(input) => Ok(input),
            None => self.read().await,
        }
    }

    async fn read(&mut self) -> Result<Input> {
        loop {
            while let Some((new, due)) = self.settles {
                sleep_until(due).await;
                if size() == new {
                    return self.resize();
                }
                self.await_size();
            }
            let event = self.input.get_or_insert_default().next().await;
            match event.ok_or_else(|| Failure::failed("the terminal has gone"))?? {
                Event::Key(key) if key.kind != KeyEventKind::Release => return Ok(Input::Key(key)),
                Event::Paste(text) => return Ok(Input::Paste(text)),
                Event::Resize(..) => self.await_size(),
                _ => {}
            }
        }
    }

    fn resize(&mut self) -> Result<Input> {
        self.settles = None;
        let (width, height) = size();
        // Dropping the reader may have left a wake-up, which would end the wait for the answer.
        crossterm::event::poll(Duration::from_millis(1))?;
        let cursor_row = crossterm::cursor::position().map_or(0, |(_, row)| row.into());
        self.screen.resize(width, height, cursor_row);
        if self.is_full {
            self.clear()?;
        }
        Ok(Input::Resized)
    }

    /// Lets `program` have the terminal until it ends.
    pub async fn lend(&mut self, program: &mut Command) -> Result<std::io::Result<ExitStatus>> {
        self.give_back()?;
        let status = program.stdin(Stdio::inherit()).status().await;
        self.take().map(|()| status)
    }

    /// Stops this process until its shell continues it.
    pub fn suspend(&mut self) -> Result {
        self.give_back()?;
        let _ =
            rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::TSTP);
        self.take()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if !is_lent() {
            let _ = (self.fill(false), self.give_back());
        }
    }
}

/// Whether the terminal is in its usual mode, where Ctrl-C is a signal.
pub fn is_lent() -> bool {
    !is_raw_mode_enabled().unwrap_or(true)
}

fn restore() -> std::io::Result<()> {
    let written = write(LEAVE);
    disable_raw_mode().and(written)
}

/// A terminal that reports no size is taken for the classic one.
fn size() -> (usize, usize) {
    match rustix::termios::tcgetwinsize(std::io::stdout()) {
        Ok(size) if size.ws_col > 0 && size.ws_row > 0 => (size.ws_col.into(), size.ws_row.into()),
        _ => (80, 24),
    }
}

fn write(bytes: &str) -> std::io::Result<()> {
    let mut out = std::io::stdout().lock();
    out.write_all(bytes.as_bytes())?;
    out.flush()
}
