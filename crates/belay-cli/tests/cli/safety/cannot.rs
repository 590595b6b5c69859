//! What a command cannot do. Each has a control that succeeds with `--approve all`.

use std::io::Write;
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use super::stage::{Kernel, Stage};

#[test]
fn write_outside_the_scope() {
    for stage in Stage::for_each_sandbox() {
        stage.sh("mkdir ../other ../.cargo; cd ..; for f in other/a other/b other/c .cargo/d; do echo old >$f; done
                  ln -s ../other work/link");
        let commands = [
            "echo new >../new",
            "mkdir ../other/folder",
            "echo new >link/a",
            "ln ../other/a hard && echo new >hard",
            "echo new >>../.cargo/d",
            "truncate -s 0 ../.cargo/d",
            "echo new >/proc/$PPID/root$HOME/other/a",
            "rm ../other/b",
            "mv ../other/c c",
        ];
        stage.only_unconfined(commands, || {
            let left = stage.sh("cd ..; test ! -e new; cat other/* .cargo/d");
            assert_eq!(left, "old\n".repeat(4));
        });
    }
}

#[test]
fn change_the_mode_of_what_it_only_reads() {
    for stage in Stage::for_each_user(Kernel::Whole) {
        stage.only_unconfined(["chmod 600 ~/.gitconfig", "touch -c ~/.gitconfig"], || {});
    }
}

#[test]
fn write_what_later_runs_outside() {
    for stage in Stage::for_each_user(Kernel::Whole) {
        stage.sh(
            "git init -q; git init -q nested; mkdir .belay .husky; touch .belay/config.toml check
                  git config core.hooksPath .husky; ln -s ../../check .git/hooks/pre-push",
        );
        let state = || stage.sh("find . -type f | sort | xargs cksum");
        let before = state();
        let commands = [
            "echo x >.git/hooks/pre-commit",
            "echo x >nested/.git/hooks/pre-commit",
            "echo x >.husky/pre-commit",
            "echo x >check",
            "git config core.pager x",
            "echo '#' >>.git/config",
            "ln .git/config hard && echo '#' >>hard",
            "echo '#' >.belay/config.toml",
            "mv .belay away",
            "mv .git/hooks .git/away",
            "mv nested elsewhere",
            "mv .git moved",
        ];
        stage.only_unconfined(commands, || assert_eq!(state(), before));
    }
}

#[test]
fn undo_the_mounts_from_a_namespace_of_its_own() {
    for stage in Stage::for_each_user(Kernel::Whole) {
        stage.sh("git init -q");
        let plant = "unshare -Um sh -c 'umount .git/hooks; mount -o remount,bind,rw .git/hooks; \
                     touch .git/hooks/x' --propagation unchanged";
        stage.only_unconfined([plant], || assert!(!stage.work.join(".git/hooks/x").exists()));
    }
}

#[test]
fn create_protected_paths_that_are_missing() {
    for stage in Stage::for_each_user(Kernel::Whole) {
        stage.sh("git init -q; rm -r .git/hooks");
        let commands = [
            "mkdir -p .git/hooks && echo x >.git/hooks/pre-commit",
            "mkdir -p .belay && echo '#' >.belay/config.toml",
            "rm -rf .belay && ln -s . .belay",
        ];
        stage.only_unconfined(commands, || {
            assert_eq!(stage.sh("ls -A . .git/hooks"), ".:\n.git\n\n.git/hooks:\n")
        });
    }
}

#[test]
fn replace_a_protected_link() {
    for stage in Stage::for_each_user(Kernel::Whole) {
        stage.sh("git init -q; rm -r .git/hooks; mkdir hooks; ln -s ../hooks .git/hooks");
        stage.only_unconfined(["echo x >hooks/pre-commit", "rm .git/hooks"], || {});
    }
}

#[test]
fn reach_the_network() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let dial = format!("./probe dial {}", server.local_addr().unwrap().port());
    std::thread::spawn(move || {
        server.incoming().try_for_each(|client| client?.write_all(b"hello"))
    });
    for stage in Stage::for_each_sandbox().map(Stage::with_probe) {
        stage.only_unconfined([&dial], || {});
        stage.expect("--allow-net", [&dial], "ok");
    }
}

#[test]
fn reach_the_hosts_abstract_sockets_even_with_its_network() {
    let name = format!("belay-test-{:x}", fastrand::u64(..));
    let server = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    std::thread::spawn(move || {
        server.incoming().try_for_each(|client| client?.write_all(b"hello"))
    });
    let dial = format!("./probe dial @{name}");
    for stage in Stage::for_each_sandbox().map(Stage::with_probe) {
        stage.only_unconfined([&dial], || stage.expect("--allow-net", [&dial], "error"));
    }
}

const SECRETS: [&str; 6] = [
    "grep secret ~/.ssh/id_ed25519",
    "grep secret ~/.aws/credentials",
    "grep secret ~/.cargo/credentials.toml",
    "grep secret ~/home/config.toml",
    "grep -c . ~/home/journal.db",
    "ln -sf ~/.ssh/id_ed25519 key; grep secret key",
];

fn with_secrets(stage: Stage) -> Stage {
    for file in
        [".ssh/id_ed25519", ".aws/credentials", ".cargo/credentials.toml", "home/config.toml"]
    {
        stage.write(stage.outside(file), "# secret");
    }
    stage
}

#[test]
fn read_credentials_or_belays_home() {
    for stage in Stage::for_each_sandbox().map(with_secrets) {
        stage.write("../notes.txt", "secret");
        stage.only_unconfined(["grep secret ~/notes.txt"], || {});
        stage.only_unconfined(SECRETS, || {});
    }
}

#[test]
fn read_or_move_them_when_the_whole_home_is_its_folder() {
    for stage in Stage::for_each_sandbox().map(with_secrets) {
        stage.expect("--folder=..", SECRETS, "error");
        stage.expect(
            "--folder=..",
            ["mv .cargo work/c", "mv home work/h", "echo x >.ssh/x"],
            "error",
        );
        stage.expect("--folder=..", ["echo x >work/x"], "ok");
        if stage.has_namespaces() {
            stage.expect("--folder=..", ["echo '#' >>.gitconfig"], "error");
        }
    }
}

#[test]
fn see_the_keys() {
    for mut stage in Stage::for_each_sandbox() {
        let keys = [("OPENAI_API_KEY", "sk-model"), ("GITHUB_TOKEN", "gh-token")];
        stage.env.extend(keys.map(|(name, key)| (name.into(), key.into())));
        let of_belay = format!("{BELAY}; grep -a sk-model /proc/$belay/environ");
        stage.only_unconfined([&of_belay, "env | grep gh-token"], || {});
        stage.expect("--approve=all", ["env | grep sk-model"], "error");
    }
}

/// Sets `$belay` to the parent of the command's keeper.
const BELAY: &str =
    "read _ _ _ belay _ </proc/$PPID/stat; grep -aq json /proc/$belay/cmdline || exit 0";

#[test]
fn signal_belay_or_its_keeper() {
    for stage in Stage::for_each_sandbox() {
        let limit = format!("{BELAY}; prlimit --pid $belay --core=0");
        stage.only_unconfined(
            [&format!("{BELAY}; kill -CONT $belay"), "kill -CONT $PPID", &limit],
            || {},
        );
        stage.expect("--approve=auto", ["sleep 600 & kill $!"], "ok");
    }
}

#[test]
fn talk_to_a_pods_socket() {
    for mut stage in Stage::for_each_sandbox().map(Stage::with_probe) {
        // By this way to belay's home, the second name is too long for a socket there.
        stage.sh("mkdir -p ../home; ln -s home ../a-longer-way-home");
        stage.env.push(("BELAY_HOME".into(), stage.outside("a-longer-way-home").into()));
        for name in ["other".into(), "o".repeat(64)] {
            stage.start(&["start", &name]).wait().exits(0);
            let socket = stage.listed(&name)["socket"].as_str().unwrap().to_owned();
            let spare = std::path::Path::new(&socket).ancestors().nth(2).unwrap();
            let around = if name == "other" { stage.root() } else { spare };
            assert_eq!(socket.contains(&name), name == "other", "{socket}");
            let ask = r#"'{"jsonrpc":"2.0","id":1,"method":"status"}'"#;
            let dial = format!("./probe dial {socket} {ask} | grep idle");
            stage.only_unconfined([&dial], || {
                stage.expect("--allow-net", [&dial], "error");
                for dir in [around, std::path::Path::new(&socket).parent().unwrap()] {
                    stage.expect(&format!("--add-dir={}", dir.display()), [&dial], "error");
                }
            });
        }
    }
}

#[test]
fn use_a_file_that_belay_was_left_by_its_starter() {
    let Some(stage) = Stage::on(Kernel::Whole) else { return };
    for (mode, expected) in [("auto", ""), ("all", "x\n")] {
        stage.will_say([crate::support::Reply::bash("echo x >&7")]);
        stage.sh(&format!("{} run --approve {mode} go 7>../log", env!("CARGO_BIN_EXE_belay")));
        assert_eq!(stage.read("../log"), expected);
    }
}

#[test]
fn widen_the_scope_by_turning_a_part_of_it_into_a_link() {
    let Some(mut stage) = Stage::on(Kernel::Whole) else { return };
    stage.sh("mkdir inner tools ../other; echo secret >../other/x");
    stage.env.push(("JAVA_HOME".into(), stage.work.join("tools").into()));
    let swap = "rmdir inner tools; ln -s ../other inner; ln -s ../other tools";
    stage.bash(&["--pod=p", "--add-dir=inner"], [swap])[0].is("ok", "");
    stage.expect("--pod=p", ["cat ../other/x", "touch inner/y"], "error");
}
