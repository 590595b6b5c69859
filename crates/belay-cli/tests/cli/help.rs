//! Help, the version and completions.

use std::process::Command;

use crate::support::{Rig, Running};

#[test]
fn help_and_the_version_need_no_home() {
    let rig = Rig::new([]);
    assert_eq!(rig.ok(&["--version"]), format!("belay {}\n", env!("CARGO_PKG_VERSION")));
    assert!(rig.ok(&["--help"]).contains("Examples:"));
    for shell in ["zsh", "fish"] {
        assert!(rig.ok(&["completions", shell]).contains("max-cost"));
    }
    assert!(!rig.home.exists());
}

#[test]
fn every_example_in_the_help_is_a_valid_command() {
    let rig = Rig::new([]);
    let pages = [
        &["--help"][..],
        &["run", "--help"],
        &["start", "--help"],
        &["send", "--help"],
        &["notify", "--help"],
    ];
    for page in pages.map(|args| rig.ok(args)) {
        let examples =
            page.split_once("Examples:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
        for example in examples {
            let command = example[example.find("belay ").unwrap()..].split("  ").next().unwrap();
            let mut shell = Command::new("sh");
            shell.args([
                "-c",
                &format!("\"$0\" {} --help", &command["belay".len()..]),
                env!("CARGO_BIN_EXE_belay"),
            ]);
            Running::start(&mut shell).wait().exits(0);
        }
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let rig = Rig::new([]);
    rig.write("completions", rig.ok(&["completions", "bash"]));
    let complete = r#". ./completions; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                      _belay belay "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}""#;
    for (typed, offered) in [("belay noti", "notify\n"), ("belay run --max-co", "--max-cost\n")] {
        let mut bash = Command::new("bash");
        bash.current_dir(&rig.work).args(["-c", complete, "bash"]).args(typed.split(' '));
        assert_eq!(Running::start(&mut bash).wait().stdout, offered);
    }
}
