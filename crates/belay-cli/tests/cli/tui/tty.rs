//! A command on a real pseudo-terminal, and the screen that it paints.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::os::fd::AsFd;
use std::process::{Child, Command};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use pty_process::Size;
use pty_process::blocking::Pty;
use rustix::process::{Pid, Signal, kill_process};
use rustix::termios::{LocalModes, tcgetattr};
use vt100::{Callbacks, Parser, Screen};

/// Only a hang lasts this long.
const PATIENCE: Duration = Duration::from_secs(60);
const SCROLLBACK: usize = 5000;

struct Emulator {
    pty: Arc<Pty>,
    bells: usize,
    in_mid_frame: bool,
    has_closed: bool,
}

impl Callbacks for Emulator {
    fn audible_bell(&mut self, _: &mut Screen) {
        self.bells += 1;
    }

    fn unhandled_csi(
        &mut self,
        screen: &mut Screen,
        _: Option<u8>,
        _: Option<u8>,
        numbers: &[&[u16]],
        c: char,
    ) {
        let (row, column) = screen.cursor_position();
        match (numbers, c) {
            ([[6]], 'n') => {
                _ = self
                    .pty
                    .as_ref()
                    .write_all(format!("\x1b[{};{}R", row + 1, column + 1).as_bytes())
            }
            ([[2026]], _) => self.in_mid_frame = c == 'h',
            _ => {}
        }
    }
}

pub struct Tty {
    child: Child,
    pty: Arc<Pty>,
    painted: Arc<(Mutex<Parser<Emulator>>, Condvar)>,
}

fn nonzero(size: u16) -> NonZeroU16 {
    size.try_into().unwrap()
}

/// The length of what a terminal would show by now: it holds a frame back until its end.
fn whole_frames(bytes: &[u8]) -> usize {
    let last_mark = bytes.windows(8).rposition(|mark| mark.starts_with(b"\x1b[?2026"));
    last_mark.filter(|&at| bytes[at + 7] == b'h').unwrap_or(bytes.len())
}

impl Tty {
    pub fn start(mut command: Command, columns: u16, rows: u16) -> Self {
        let (pty, pts) = pty_process::blocking::open().unwrap();
        pty.resize(Size::new(rows, columns)).unwrap();
        // Like xterm, this emulator cuts rows when it gets narrower.
        command.env("TERM", "xterm-256color").env("XTERM_VERSION", "1");
        let input = pts.as_fd().try_clone_to_owned().unwrap();
        let child = pty_process::blocking::Command::from(command).stdin(input).spawn(pts).unwrap();
        let pty = Arc::new(pty);
        let emulator =
            Emulator { pty: pty.clone(), bells: 0, in_mid_frame: false, has_closed: false };
        let parser =
            Parser::new_with_callbacks(nonzero(rows), nonzero(columns), SCROLLBACK, emulator);
        let painted = Arc::new((Mutex::new(parser), Condvar::new()));
        let (source, shared) = (pty.clone(), painted.clone());
        std::thread::spawn(move || {
            let (mut bytes, mut held) = (vec![0; 1 << 16], Vec::new());
            while let Ok(count @ 1..) = source.as_ref().read(&mut bytes) {
                held.extend_from_slice(&bytes[..count]);
                let whole = held.drain(..whole_frames(&held));
                shared.0.lock().unwrap().process(whole.as_slice());
                shared.1.notify_all();
            }
            shared.0.lock().unwrap().callbacks_mut().has_closed = true;
            shared.1.notify_all();
        });
        Self { child, pty, painted }
    }

    pub fn press(&self, keys: &str) -> &Self {
        self.pty.as_ref().write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Waits for a whole frame whose visible text passes `test`.
    #[track_caller]
    pub fn until(&self, what: &str, test: impl Fn(&str) -> bool) -> &Self {
        let passes =
            |it: &Parser<Emulator>| !it.callbacks().in_mid_frame && test(&it.screen().contents());
        let (parser, changed) = &*self.painted;
        let waits = |it: &mut Parser<Emulator>| !passes(it) && !it.callbacks().has_closed;
        let parser = changed.wait_timeout_while(parser.lock().unwrap(), PATIENCE, waits).unwrap().0;
        let (passed, screen) = (passes(&parser), parser.screen().contents());
        drop(parser);
        assert!(passed, "waited for {what:?} on this screen:\n{screen}");
        self
    }

    #[track_caller]
    pub fn sees(&self, text: &str) -> &Self {
        self.until(text, |screen| screen.contains(text))
    }

    /// Looks at the screen between two frames.
    pub fn look<T>(&self, look: impl FnOnce(&mut Screen) -> T) -> T {
        let (parser, changed) = &*self.painted;
        let waits =
            |it: &mut Parser<Emulator>| it.callbacks().in_mid_frame && !it.callbacks().has_closed;
        look(changed.wait_while(parser.lock().unwrap(), waits).unwrap().screen_mut())
    }

    /// What `read` makes of each row, those in the scrollback first.
    pub fn rows(&self, read: impl Fn(&Screen, u16) -> String) -> Vec<String> {
        self.look(|screen| {
            let mut rows = Vec::new();
            for back in (1..=screen.scrollback_len()).rev() {
                screen.set_scrollback(back);
                rows.push(read(screen, 0));
            }
            screen.set_scrollback(0);
            rows.extend((0..screen.size().0.get()).map(|row| read(screen, row)));
            rows
        })
    }

    /// The scrollback and the screen.
    pub fn text(&self) -> String {
        self.rows(|screen, row| screen.rows(0, u16::MAX).nth(row.into()).unwrap()).join("\n")
    }

    pub fn bells(&self) -> usize {
        self.painted.0.lock().unwrap().callbacks().bells
    }

    pub fn resize(&self, columns: u16, rows: u16) -> &Self {
        self.look(|screen| screen.set_size(nonzero(rows), nonzero(columns)));
        self.pty.resize(Size::new(rows, columns)).unwrap();
        self
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Waits for its end, and checks that it left the terminal as it found it.
    #[track_caller]
    pub fn exits(&mut self, code: i32) -> &Self {
        let (parser, changed) = &*self.painted;
        let waited = changed
            .wait_timeout_while(parser.lock().unwrap(), PATIENCE, |it| !it.callbacks().has_closed);
        let timed_out = waited.unwrap().1.timed_out();
        assert!(!timed_out, "it does not exit:\n{}", self.text());
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "{}", self.text());
        let modes = tcgetattr(&*self.pty).unwrap().local_modes;
        assert!(modes.contains(LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG));
        let odd = self.look(|it| [it.hide_cursor(), it.bracketed_paste(), it.alternate_screen()]);
        assert_eq!(odd, [false; 3]);
        self
    }
}

impl Drop for Tty {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
