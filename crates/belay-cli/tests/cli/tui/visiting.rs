//! Detaching, attaching, resizing and `belay top`.

use super::*;

#[test]
fn a_late_terminal_sees_everything_and_both_go_on_together() {
    let rig = Rig::new([Reply::text("one"), blocked(), Reply::text("in flight").and_stall()]);
    let mut first = open(&rig, &[]);
    settles(first.press("first\r"), "one");
    first
        .press("second\r")
        .sees("│ waiting")
        .sees("running ·")
        .press(&ctrl('d'))
        .sees("Detach")
        .press("d");
    first.exits(0);
    let name = pod(&rig);
    let second = open(&rig, &["attach", &name]);
    second.sees("┃ first\n\n  one\n\n┃ second").sees("bash mkfifo gate");
    release(&rig);
    second.sees("in flight");
    let third = open(&rig, &["-c"]);
    third.sees("│ released\n\n  in flight").press(ESC);
    for tty in [&second, &third] {
        settles(tty, "■ Cancelled");
        assert_eq!(tty.text().matches("in flight").count(), 1);
    }
}

#[test]
fn attaching_shows_the_end_of_a_long_history() {
    let rig = Rig::new((100..180).map(|step| Reply::bash(&format!("echo {step}"))));
    rig.ok(&["run", "--pod", "p", "the beginning"]);
    let tty = open(&rig, &["attach", "p"]);
    let text = tty.sees("echo 179").text();
    assert!(
        text.contains("ctrl-o shows what came before") && !text.contains("the beginning"),
        "{text}"
    );
}

#[test]
fn a_resize_wraps_the_screen_anew_and_repeats_nothing() {
    let words = "alpha bravo charlie delta echo foxtrot golf hotel india juliet kilo lima";
    let rig = Rig::new([Reply::text(words)]);
    let tty = open(&rig, &[]);
    settles(tty.press("go\r"), words);
    tty.press("a draft that is longer than the forty columns").sees("forty columns");
    tty.resize(40, 40).sees("foxtrot\n  golf").sees("\n  forty");
    tty.resize(100, 30).sees(words).press("!").sees("than the forty columns!");
    let text = tty.text();
    for (part, times) in [("alpha", 1), ("lima", 1), ("a draft", 1), ("idle", 1), ("─", 200)] {
        assert_eq!(text.matches(part).count(), times, "{part} in:\n{text}");
    }
}

#[test]
fn a_flood_reaches_the_scrollback_whole_and_once() {
    let lines = Vec::from_iter((0..2000).map(|number| format!("line {number} 日本語")));
    let letters = Vec::from_iter(lines.join("\n").chars());
    let pieces = letters.chunks(7).map(String::from_iter);
    let rig = Rig::new([pieces.fold(Reply::default(), |reply, piece| reply.and_text(&piece))]);
    let tty = Tty::start(rig.command(&[]), 40, 10);
    settles(tty.sees("mock").press("go\r"), "line 1999");
    let text = tty.text();
    assert_eq!(
        Vec::from_iter(text.lines().map(str::trim).filter(|row| row.starts_with("line"))),
        lines
    );
}

#[test]
fn the_smallest_terminal_still_works() {
    let rig = Rig::new([blocked(), Reply::text("| 日本 | b |\n|-|-|\n| 1 | 2 |\n\n---\n- 語")]);
    let mut tty = Tty::start(rig.command(&[]), 3, 2);
    tty.sees("id").press("日本\r");
    rig.model.request(0);
    tty.resize(60, 30).sees("│ waiting").resize(3, 2);
    release(&rig);
    rig.ok(&["wait", &pod(&rig)]);
    tty.sees("id").press(&ctrl('d'));
    tty.exits(0);
}

#[test]
fn top_watches_pauses_approves_and_attaches() {
    let rig = Rig::new([Reply::text("").and_stall(), Reply::bash("touch made")]);
    rig.ok(&["start", "p", "--approve", "ask"]);
    let mut top = Tty::start(rig.command(&["top"]), 100, 20);
    top.sees("› p     idle");
    rig.ok(&["send", "p", "go"]);
    rig.model.request(0);
    top.sees("› p     running").press("p").sees("› p     paused").press("r");
    top.sees("1 asking").sees("  touch made").sees("[y] Yes").press("y").sees("› p     idle");
    assert!(rig.work.join("made").exists());
    rig.ok(&["start", "q"]);
    top.sees("2 pods").press(UP).sees("› q").press("s").sees("q     stopped").press(UP).sees("› p");
    settles(top.press("\r"), "✓ bash touch made");
    top.press(&ctrl('d')).sees("belay top").press("q");
    top.exits(0);
}
