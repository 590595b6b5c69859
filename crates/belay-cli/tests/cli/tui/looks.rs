//! Snapshots of each kind of block. `BELAY_UPDATE_SNAPSHOTS=1` rewrites them.

use std::path::Path;

use serde_json::json;
use vt100::{Cell, Color, Screen};

use super::*;

const MARKDOWN: &str = "# Title\n\nSome **bold**, *italic* and `code`, with a [link](https://example.com) \
and <b>tags</b>, in a line that is long enough to be wrapped at any width.\n\n\
## 日本語\n日本語の長い文章は、単語の間に空白がなくても正しく折り返されます。🎉 絵文字も。\n\n\
- one\n  - nested, and also long enough to be wrapped below its own text\n- [x] done\n\n2. second\n\n> quoted\n\n\
```rust\nfn main() {\n\t// says *hi*\n    println!(\"hi {}\", 42);\n}\n```\n\n    indented __code__\n\n---\n\
| Name | Size |\n|---|--:|\n| 日本 | 1 |\n| a cell with more words than fit in a narrow terminal | 200 |\n\n\
[ref]: https://example.com/a/very/long/address/that/has/no/space/in/it\n\x1b]0;title\x07 stays text";

fn style_of(cell: &Cell) -> String {
    let colour = match cell.fgcolor() {
        Color::Idx(index) => {
            ["black", "red", "green", "yellow", "blue", "magenta", "cyan"][usize::from(index)]
        }
        _ => "",
    };
    let effects = [
        (cell.bold(), "bold"),
        (cell.dim(), "dim"),
        (cell.italic(), "italic"),
        (cell.underline(), "underline"),
    ];
    let names = effects.into_iter().filter(|(is_on, _)| *is_on).map(|(_, name)| name);
    Vec::from_iter(names.chain([colour]).filter(|name| !name.is_empty())).join(" ")
}

/// A row with its styles spelled out, as `‹bold:text›`.
fn styled(screen: &Screen, row: u16) -> String {
    let cells = (0..screen.size().1.get()).filter_map(|column| screen.cell(row, column));
    let cells = Vec::from_iter(cells.filter(|cell| cell.has_contents()));
    let span = |cells: &[&Cell]| {
        let (style, text) =
            (style_of(cells[0]), String::from_iter(cells.iter().map(|it| it.contents())));
        if style.is_empty() { text } else { format!("‹{style}:{text}›") }
    };
    cells.chunk_by(|a, b| style_of(a) == style_of(b)).map(span).collect()
}

/// How long something took is no part of a snapshot.
fn timeless(row: &str) -> String {
    let is_time =
        |part: &&str| part.strip_suffix("s›").is_some_and(|number| number.parse::<u32>().is_ok());
    match row.rsplit_once(" · ").filter(|(_, last)| is_time(last)) {
        Some((rest, _)) => {
            rest.strip_suffix("‹dim:").map_or_else(|| format!("{rest}›"), Into::into)
        }
        None => row.into(),
    }
}

#[track_caller]
fn assert_snapshot(name: &str, rig: &Rig, tty: &Tty) {
    let rows = Vec::from_iter(tty.rows(styled).iter().map(|row| timeless(row)));
    let shown =
        rows.join("\n").replace(rig.work.to_str().unwrap(), "WORK").trim().to_owned() + "\n";
    let path =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/cli/tui/snapshots/{name}.txt"));
    if std::env::var_os("BELAY_UPDATE_SNAPSHOTS").is_some() {
        std::fs::write(&path, &shown).unwrap();
    }
    assert!(
        shown == std::fs::read_to_string(&path).unwrap(),
        "{name} now looks like this:\n{shown}"
    );
}

/// What stays on the terminal of a visit to the pod `p`, in which `act` happens.
fn visit(rig: &Rig, columns: u16, variables: &[(&str, &str)], act: impl FnOnce(&Tty)) -> Tty {
    rig.ok(&["start", "p"]);
    let mut command = rig.command(&["attach", "p"]);
    command.envs(variables.iter().copied());
    let mut tty = Tty::start(command, columns, 70);
    act(tty.sees("· mock ·"));
    tty.press("/detach\r");
    tty.exits(0);
    tty
}

#[test]
fn markdown_wide_narrow_and_without_colour() {
    for (name, columns, no_colour) in [("markdown", 80, ""), ("markdown-40-no-colour", 40, "1")] {
        let thought = json!({"reasoning_content": "**Planning**\n\nFirst this, then that."});
        let rig = Rig::new([Reply::default().and_delta(thought).and_text(MARKDOWN)]);
        let tty = visit(&rig, columns, &[("NO_COLOR", no_colour)], |tty| {
            settles(tty.press("show\r"), "stays text")
        });
        assert_snapshot(name, &rig, &tty);
    }
}

#[test]
fn calls_and_their_outcomes() {
    let rig = Rig::new([
        Reply::call("write", json!({"path": "a.py", "content": "def f():\n    return 1  # one\n"})),
        Reply::call("read", json!({"path": "a.py"})),
        Reply::call("grep", json!({"pattern": "return"})),
        Reply::call(
            "edit",
            json!({"path": "a.py", "old": "def f():\n    return 1", "new": "def f():\n    return 2"}),
        ),
        Reply::bash("seq 9; printf '\\033[31m10%%\\r100%%\\033[0m\\n'"),
        Reply::bash("echo no >&2\nexit 3"),
        Reply::call("read", json!({"path": "missing"})),
        Reply::call("bash", json!({"command": "sleep 600", "timeout_s": 0.5})),
        Reply::bash("echo be''gun; sleep 600")
            .and_call("write", json!({"path": "b", "content": ""})),
    ]);
    let tty = visit(&rig, 80, &[], |tty| {
        settles(tty.press("work\r").sees("│ begun").press(ESC), "Cancelled")
    });
    assert_snapshot("calls", &rig, &tty);
}

#[test]
fn questions_notices_and_failures() {
    let rig = Rig::new([
        Reply::call("write", json!({"path": "a.sh", "content": "echo 'hi'"})),
        Reply::refusal(503, "overloaded"),
        Reply::text("Understood."),
        Reply::refusal(401, "wrong key"),
    ]);
    let tty = visit(&rig, 200, &[], |tty| {
        tty.press("/set --approve ask\r").sees("Set --approve ask");
        settles(tty.press("work\r").sees("[n] No").press("n"), "Understood.");
        rig.ok(&["notify", "p", "CI failed"]);
        tty.sees("ctrl-s resumes").sees("✗ Failed");
    });
    assert_snapshot("notices", &rig, &tty);
}

#[test]
fn a_job_and_a_compaction() {
    let long = "A long answer.\n".repeat(3);
    let rig = Rig::new([
        Reply::call("bash", json!({"command": "cat gate", "background": true})),
        Reply::text("Waiting."),
        Reply::text(&long),
        Reply::text("The summary."),
    ]);
    assert!(
        std::process::Command::new("mkfifo").arg(rig.work.join("gate")).status().unwrap().success()
    );
    let tty = visit(&rig, 100, &[], |tty| {
        tty.press("work\r").sees("Waiting for job 1");
        release(&rig);
        settles(tty, "A long answer.");
        settles(tty.press("/compact\r"), "The summary.");
    });
    assert_snapshot("job-and-compaction", &rig, &tty);
}

#[test]
fn the_live_rows_of_a_paused_pod() {
    let rig = Rig::new([blocked().and_call("write", json!({"path": "b", "content": ""}))]);
    rig.ok(&["start", "p"]);
    let tty = open(&rig, &["attach", "p"]);
    tty.press("work\r").sees("│ waiting").sees("running ·").press("next\t").sees("↳ queued");
    tty.press(&ctrl('s')).sees("ctrl-s resumes").sees("‖ Paused\n").press("/p").sees("/pause");
    assert_snapshot("live", &rig, &tty);
}
