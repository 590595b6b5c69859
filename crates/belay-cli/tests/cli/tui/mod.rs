//! The terminal UI, on a real pseudo-terminal.

mod asking;
mod looks;
mod stopping;
mod tty;
mod typing;
mod visiting;

use self::tty::Tty;
use crate::support::{Reply, Rig};

const ESC: &str = "\x1b";
const UP: &str = "\x1b[A";
const DOWN: &str = "\x1b[B";

fn ctrl(letter: char) -> String {
    char::from(letter as u8 & 0x1f).into()
}

/// `belay ARGS`, once it has reached its pod.
#[track_caller]
fn open(rig: &Rig, args: &[&str]) -> Tty {
    let tty = Tty::start(rig.command(args), 80, 40);
    tty.sees("· mock ·");
    tty
}

/// The only pod's name.
fn pod(rig: &Rig) -> String {
    rig.json(&["ls", "--json"])[0]["name"].as_str().unwrap().into()
}

/// A command that prints `waiting`, and ends when [`release`] is called.
fn blocked() -> Reply {
    Reply::bash("mkfifo gate; echo wait''ing; cat gate")
}

fn release(rig: &Rig) {
    rig.write("gate", "released\n");
}

/// Waits until `text` is shown and the pod is idle.
#[track_caller]
fn settles(tty: &Tty, text: &str) {
    tty.until(text, |screen| {
        screen.contains(text) && screen.contains("\nidle ·") && !screen.contains('↳')
    });
}
