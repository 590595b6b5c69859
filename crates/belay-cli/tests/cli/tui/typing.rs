//! The editor, attachments and commands.

use super::*;

fn last_prompt(rig: &Rig, request: usize) -> String {
    rig.model.request(request).texts("user").pop().unwrap()
}

#[test]
fn a_prompt_is_answered_and_the_pod_leaves_with_its_terminal() {
    let rig = Rig::new([Reply::text("Hello **there**")]);
    let mut tty = open(&rig, &[]);
    let host = rig.listed(&pod(&rig))["pid"].as_i64().unwrap() as i32;
    settles(tty.press("hi\r"), "┃ hi\n\n  Hello there");
    tty.press(&ctrl('d'));
    tty.exits(0).sees(&format!("belay attach {}", pod(&rig)));
    assert!(!tty.text().contains('─'), "{}", tty.text());
    assert!(crate::support::ended(host));
}

#[test]
fn readline_keys_edit_whole_characters() {
    let rig = Rig::new([]);
    let tty = open(&rig, &[]);
    tty.press("two 日本 👩‍👩‍👧\x7fjunk").press(&ctrl('w')).press("end");
    tty.press(&ctrl('a')).press("one ").sees("› one two 日本 end");
    tty.press("\x1bf\x1bf").press(&ctrl('k')).until("the kill", |screen| screen.contains("日本\n"));
    assert_eq!(tty.look(|screen| screen.cursor_position().1), 14);
    tty.press(&ctrl('j')).press(&ctrl('y')).press("\\\rlast\x1b\rgone").press(&ctrl('u'));
    tty.press("\x1f\r");
    assert_eq!(last_prompt(&rig, 0), "one two 日本\n end\nlast\ngone");
}

#[test]
fn a_paste_is_text_whatever_it_holds() {
    let rig = Rig::new([]);
    let tty = open(&rig, &[]);
    let long = "line\r\n".repeat(3000);
    tty.press(&format!("\x1b[200~{long}\ttab \x1b[2J\x03 end\x1b[201~")).sees("    tab ␛[2J␃ end");
    assert!(rig.model.requests().is_empty());
    settles(tty.press("\r"), "… 2981 more lines");
    assert_eq!(last_prompt(&rig, 0), long.replace('\r', "") + "\ttab \x1b[2J\x03 end");
}

#[test]
fn history_reaches_back_to_earlier_pods_here() {
    let rig = Rig::new([]);
    rig.ok(&["run", "an older prompt"]);
    let tty = open(&rig, &[]);
    settles(tty.press("newer\r"), "done");
    tty.press("draft").press(UP).sees("› newer").press(UP).sees("› an older prompt");
    tty.press(DOWN).press(DOWN).sees("› draft").press(&ctrl('u'));
    tty.press(&ctrl('r')).press("OLD\r\r");
    assert_eq!(last_prompt(&rig, 2), "an older prompt");
}

#[test]
fn files_are_completed_and_attached() {
    let rig = Rig::new([]);
    rig.write("docs/my notes.md", "\u{feff}the notes\n");
    rig.write("build/notes.o", b"\0\x01");
    rig.write(".gitignore", "build\n");
    let tty = open(&rig, &[]);
    tty.press("ask @bob, read @note").sees("› docs/my notes.md");
    assert!(!tty.text().contains("notes.o"));
    settles(tty.press("\t\r"), "┃ + docs/my notes.md");
    let attached = "<attached path=\"docs/my notes.md\">\nthe notes\n</attached>";
    assert_eq!(last_prompt(&rig, 0), format!("ask @bob, read @\"docs/my notes.md\"\n\n{attached}"));
    tty.press("@build/notes.o now\r")
        .sees("neither text nor an image")
        .sees("› @build/notes.o now");
}

#[test]
fn the_users_editor_and_pager_get_the_terminal() {
    let rig = Rig::new([Reply::bash("seq 101 140")]);
    rig.write("my editor", "read -r more; echo \" $more\" >> \"$1\"");
    let mut command = rig.command(&[]);
    command.env("EDITOR", "echo editing; sh './my editor'").env("PAGER", "cp -t ..");
    let tty = Tty::start(command, 80, 40);
    tty.sees("· mock ·").press("draft").press(&ctrl('g')).sees("editing");
    settles(tty.press("and more\r").sees("› draft and more").press("\r"), "35 earlier lines");
    tty.press(&ctrl('o')).press("back").sees("› back");
    let files = std::fs::read_dir(rig.root()).unwrap().flatten().filter(|it| it.path().is_file());
    let paged: String = files.map(|file| std::fs::read_to_string(file.path()).unwrap()).collect();
    assert!((101..=140).all(|line| paged.contains(&line.to_string())), "{paged}");
}

#[test]
fn typing_during_a_turn_steers_or_queues_and_can_be_taken_back() {
    let rig = Rig::new([blocked()]);
    let tty = open(&rig, &[]);
    tty.press("go\r").sees("│ waiting").sees("running ·");
    tty.press("later\t").sees("↳ queued later").press("left\r").sees("↳ steering left");
    let long = "x".repeat(1500) + " wrong";
    tty.press(&format!("\x1b[200~{long}\x1b[201~\r")).sees("↳ steering xxx");
    tty.press(UP).until("the whole text", |screen| {
        screen.contains(" wrong") && !screen.contains("steering x")
    });
    release(&rig);
    assert_eq!(rig.model.request(1).texts("user"), ["go", "left"]);
    assert_eq!(rig.model.request(2).texts("user"), ["go", "left", "later"]);
}

#[test]
fn commands_complete_and_take_effect() {
    let rig = Rig::new([]);
    let tty = open(&rig, &[]);
    let first = pod(&rig);
    tty.press("/he").sees("› /help").press("\r").sees("cancel one call");
    tty.press("/nonsense\r").sees("there is no command /nonsense").press(&ctrl('u'));
    tty.press("/model nonsense/x\r").sees("✗ unknown provider");
    tty.press("/mo\topenai-chat/other\r").sees("· other ·");
    settles(tty.press("/etc/hosts is odd\r"), "done");
    assert_eq!(rig.model.request(0).body["model"], "other");
    tty.press("/cost\r").sees("100 tokens, 0 cached");
    tty.press("/fork copy\r").sees("belay copy").sees("· copy");
    settles(tty.press("only here\r"), "┃ only here\n\n  done");
    assert_eq!(rig.model.request(1).texts("user"), ["/etc/hosts is odd", "only here"]);
    tty.press("/pods\r").sees(&format!("› {first}")).press("\r").sees(&format!("· {first}"));
    tty.press("/set --max-steps 1\r").sees("Set --max-steps 1");
    tty.press("more\r").sees("raise it to go on").sees("› more");
}

#[test]
fn it_says_what_is_missing() {
    let rig = Rig::new([]);
    rig.belay(&[]).exits(2).says("needs a terminal");
    Tty::start(rig.command(&["-c"]), 200, 24).exits(1).sees("no pod has worked in");
    Tty::start(rig.command(&["attach", "nobody"]), 80, 24).exits(1).sees("nobody");
    let mut command = rig.command(&[]);
    command.env_remove("BELAY_MODEL").env_remove("BELAY_BASE_URL");
    Tty::start(command, 80, 24).exits(2).sees("no model is set");
}

#[test]
fn no_mix_of_keys_and_markup_breaks_it() {
    const TEXTS: &str = "a,é,e\u{301},日本,👩‍👩‍👧,\u{200d}, , ,\t,\n,\n\n,\r,```,~~~,```py\n,\n|,|,\n|-|-|\n,*,`,\",\\,[,](,- ,> ,# ,1. ,/*,@,\u{202e}";
    const KEYS: &str = "\x01,\x02,\x05,\x06,\x0b,\x15,\x17,\x19,\x1f,\x7f,\n,\x1bb,\x1bf,\x1bd,\x1b[A,\x1b[B,\x1b[3~";
    let (texts, keys) = (Vec::from_iter(TEXTS.split(',')), Vec::from_iter(KEYS.split(',')));
    let mut random = fastrand::Rng::with_seed(8);
    let pieces = (0..5000).map(|_| *random.choice(&texts).unwrap());
    let rig = Rig::new([pieces.fold(Reply::default(), Reply::and_text).and_text("\n\nthe end")]);
    let tty = Tty::start(rig.command(&[]), 24, 12);
    settles(tty.sees("idle").press("go\r"), "the end");
    for _ in 0..1500 {
        match random.choice(&texts).filter(|_| random.bool()) {
            Some(text) => tty.press(&format!("\x1b[200~{text}\x1b[201~")),
            None => tty.press(random.choice(&keys).unwrap()),
        };
    }
    tty.press(" \nstill here").sees("still here");
    assert_eq!(tty.text().matches(&"─".repeat(24)).count(), 2);
}
