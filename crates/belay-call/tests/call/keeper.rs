//! Commands under a keeper.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use belay_call::{Child, Command, Cx, Exit, Interrupted, Keepers, Outcome, Result, Stdio, Task};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe;

use crate::support::{
    LONG, SHORT, deaf, error, eventually, exists, first_line, kill_descendant, open,
    state_and_parent, value,
};

/// Prints the ids of a shell and of four descendants, once each is where it means to hide: in the
/// shell's group, in a session of its own, orphaned by a double fork, and both.
pub const FAMILY: &str = r#"
    hide='echo $$; exec sleep 300 >/dev/null'
    sleep 300 & plain=$!
    { setsid sh -c "$hide" & (sh -c "$hide" &); (setsid sh -c "$hide" &); exec >&-; wait; } |
        { read a; read b; read c; echo $$ $plain $a $b $c; }
"#;

pub fn trials() -> Vec<libtest_mimic::Trial> {
    trials! {
        real_time: [
            a_command_gives_its_status_and_output,
            a_command_gets_exactly_its_environment_and_folder,
            a_command_inherits_no_descriptor_from_its_keeper,
            a_command_that_cannot_start_is_an_error_every_time,
            an_early_cancel_spawns_nothing,
            an_interrupted_command_reports_its_output_so_far,
            term_reaches_every_descendant,
            what_ignores_term_is_killed_after_the_grace,
            a_second_cancel_kills_at_once,
            a_suspended_command_gets_to_act_on_term,
            a_trap_runs_to_its_end,
            a_command_that_had_finished_keeps_its_result,
            leftovers_stay_until_another_call_ends_them,
            dropping_a_child_ends_its_descendants,
            a_finished_command_does_not_lengthen_the_grace,
            a_killed_keeper_is_an_error_that_says_so,
            a_keeper_is_reused_and_replaced_if_it_died,
            a_missing_helper_is_named,
        ],
    }
}

/// Keepers that no other test shares.
fn own_keepers() -> Keepers {
    Keepers::with_helper(env!("CARGO_BIN_EXE_belay-keeper"))
}

fn sh(script: &str) -> Command {
    Command::new("sh", ["-c", script])
}

pub fn shell(keepers: &Keepers, script: &str) -> Task<(Exit, String)> {
    run(keepers, sh(script))
}

/// Runs `command` as a shell tool would, passing its lines on as they come.
fn run(keepers: &Keepers, command: Command) -> Task<(Exit, String)> {
    let keepers = keepers.clone();
    let task = Task::cooperative(async move |cx| {
        let (stdio, printed) = Stdio::captured()?;
        let mut child = keepers.spawn(&cx, command, stdio).await?;
        match tokio::join!(child.wait(&cx), pass_on(&cx, printed)) {
            (Ok(exit), output) => Ok((exit, output?)),
            (Err(error), output) => {
                Err(error.downcast::<Interrupted>()?.with_output(output?).into())
            }
        }
    });
    task.grace(LONG)
}

async fn pass_on(cx: &Cx, printed: pipe::Receiver) -> Result<String> {
    let (mut lines, mut output) = (BufReader::new(printed).lines(), String::new());
    while let Some(line) = lines.next_line().await? {
        let line = line + "\n";
        cx.output(&line);
        output += &line;
    }
    Ok(output)
}

/// Starts `script` in a call that ends at once, and gives the child with its first line.
async fn detach(script: &'static str) -> (Child, String) {
    let task = Task::cooperative(async move |cx| {
        let (stdio, printed) = Stdio::captured()?;
        let child = Keepers::default().spawn(&cx, sh(script), stdio).await?;
        Ok((child, BufReader::new(printed).lines().next_line().await?.unwrap()))
    });
    value(task.grace(SHORT).join().await)
}

pub fn survivors(pids: &str) -> Vec<&str> {
    pids.split(' ').filter(|pid| exists(pid)).collect()
}

async fn a_command_gives_its_status_and_output() {
    let script = "echo out; echo err >&2; exit 3";
    let (exit, output) = value(shell(&Keepers::default(), script).join().await);
    assert_eq!((exit.status.code(), exit.leftovers, &*output), (Some(3), false, "out\nerr\n"));
    let (exit, _) = value(shell(&Keepers::default(), "kill -TERM $$").join().await);
    assert_eq!(exit.status.signal(), Some(15));
}

async fn a_command_gets_exactly_its_environment_and_folder() {
    let mut command = Command::new("/bin/sh", ["-c", "echo ${#A} ${#C} ${HOME-none} $(pwd)"]);
    // More than a socket's buffer holds.
    command.env = ["A", "B", "C"].map(|name| (name.into(), "x".repeat(100_000).into())).into();
    command.dir = "/".into();
    assert_eq!(value(run(&Keepers::default(), command).join().await).1, "100000 100000 none /\n");
}

async fn a_command_inherits_no_descriptor_from_its_keeper() {
    let direct = std::process::Command::new("ls").arg("/proc/self/fd").output().unwrap();
    let (_, kept) = value(shell(&Keepers::default(), "exec ls /proc/self/fd").join().await);
    assert_eq!(kept, String::from_utf8(direct.stdout).unwrap());
}

async fn a_command_that_cannot_start_is_an_error_every_time() {
    let task = Task::cooperative(async |cx| {
        let command = Command::new("/no/such/program", [""; 0]);
        let mut child = Keepers::default().spawn(&cx, command, Stdio::captured()?.0).await?;
        child.wait(&cx).await.unwrap_err();
        child.wait(&cx).await
    });
    assert!(error(&task.join().await).starts_with("cannot start /no/such/program in "));
}

async fn an_early_cancel_spawns_nothing() {
    // Even a keeper would fail to start, and make this an error.
    let task = shell(&Keepers::with_helper("/no/such/helper"), "true");
    task.handle().cancel();
    assert_eq!(task.join().await.outcome.name(), "not_started");
}

async fn an_interrupted_command_reports_its_output_so_far() {
    let (task, _) = first_line(shell(&Keepers::default(), "echo made; exec sleep 300")).await;
    task.handle().cancel();
    let report = task.join().await;
    assert!(report.committed);
    assert!(matches!(report.outcome, Outcome::Interrupted(Some(output)) if output == "made\n"));
}

async fn term_reaches_every_descendant() {
    let (task, pids) = first_line(shell(&Keepers::default(), FAMILY)).await;
    assert_eq!(survivors(&pids).len(), 5);
    task.handle().cancel();
    assert_eq!(task.join().await.outcome.name(), "interrupted");
    assert_eq!(survivors(&pids), [""; 0]);
}

async fn what_ignores_term_is_killed_after_the_grace() {
    let task = shell(&Keepers::default(), &format!("trap '' TERM; {FAMILY}"));
    let (task, pids) = first_line(task.grace(SHORT)).await;
    task.handle().cancel();
    assert!(matches!(task.join().await.outcome, Outcome::Killed(Some(_))));
    assert_eq!(survivors(&pids), [""; 0]);
}

async fn a_second_cancel_kills_at_once() {
    let task = shell(&Keepers::default(), &format!("trap '' TERM; {FAMILY}"));
    let (task, pids) = first_line(task).await;
    task.handle().cancel();
    task.handle().cancel();
    assert!(matches!(task.join().await.outcome, Outcome::Killed(Some(_))));
    assert_eq!(survivors(&pids), [""; 0]);
}

async fn a_suspended_command_gets_to_act_on_term() {
    let script = "trap 'echo woke; exit' TERM; echo $$; kill -STOP $$";
    let (task, pid) = first_line(shell(&Keepers::default(), script)).await;
    eventually(|| state_and_parent(&pid).unwrap().0 == "T").await;
    task.handle().cancel();
    let outcome = task.join().await.outcome;
    assert!(matches!(outcome, Outcome::Interrupted(Some(output)) if output.ends_with("woke\n")));
}

async fn a_trap_runs_to_its_end() {
    let folder = TempDir::new().unwrap();
    let script = "trap 'sleep 0.05 && touch cleaned; exit' TERM
        sh -c 'echo ready; exec sleep 300'
        touch went-on";
    let command = Command { dir: folder.path().into(), ..sh(script) };
    let (task, _) = first_line(run(&Keepers::default(), command)).await;
    task.handle().cancel();
    assert_eq!(task.join().await.outcome.name(), "interrupted");
    let files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(Vec::from_iter(files), ["cleaned"]);
}

async fn a_command_that_had_finished_keeps_its_result() {
    let (mut child, pid) = detach("echo $$; exit 3").await;
    eventually(|| !exists(&pid)).await;
    let task = Task::cooperative(async move |cx| child.wait(&cx).await).grace(LONG);
    task.handle().cancel();
    assert_eq!(value(task.join().await).status.code(), Some(3));
}

async fn leftovers_stay_until_another_call_ends_them() {
    let (mut child, pid) = detach("sh -c 'echo $$; exec sleep 300' &").await;
    let task = Task::cooperative(async move |cx| Ok((child.wait(&cx).await?, child)));
    let (exit, mut child) = value(task.join().await);
    assert!(exit.status.success() && exit.leftovers && exists(&pid));

    let job = Task::cooperative(async move |cx| {
        cx.commit()?;
        child.wait_all(&cx).await
    });
    assert_eq!(job.grace(LONG).timeout(SHORT).join().await.outcome.name(), "interrupted");
    assert!(!exists(&pid));
}

async fn dropping_a_child_ends_its_descendants() {
    let (child, pids) = detach("trap '' TERM; setsid sleep 300 & echo $$ $! $PPID; wait").await;
    assert_eq!(survivors(&pids).len(), 3);
    drop(child);
    eventually(|| survivors(&pids).is_empty()).await;
}

async fn a_finished_command_does_not_lengthen_the_grace() {
    let task = Task::<()>::cooperative(async |cx| {
        Keepers::default().spawn(&cx, sh("true"), Stdio::captured()?.0).await?.wait(&cx).await?;
        cx.output("ran\n");
        deaf(cx).await
    });
    let (task, _) = first_line(task.grace(SHORT)).await;
    tokio::time::pause();
    task.handle().cancel();
    let report = tokio::time::timeout(SHORT * 2, task.join()).await.unwrap();
    assert_eq!(report.outcome.name(), "killed");
}

async fn a_killed_keeper_is_an_error_that_says_so() {
    // The orphan reads this pipe, so closing it ends the orphan without a signal.
    let (stdin, feed) = std::io::pipe().unwrap();
    let (stdio, mut printed) = Stdio::captured().unwrap();
    let mut task = Task::cooperative(async move |cx| {
        let stdio = Stdio { stdin: stdin.into(), ..stdio };
        let command = sh("echo $PPID; read line; echo outlived");
        own_keepers().spawn(&cx, command, stdio).await?.wait(&cx).await
    });
    open(&mut task).await;
    let keeper = BufReader::new(&mut printed).lines().next_line().await.unwrap().unwrap();
    kill_descendant(&keeper);
    assert!(error(task.wait().await).contains("the command may still be running"));

    drop(feed);
    let mut rest = String::new();
    printed.read_to_string(&mut rest).await.unwrap();
    assert_eq!(rest, "outlived\n");
}

async fn a_keeper_is_reused_and_replaced_if_it_died() {
    let keepers = own_keepers();
    let keeper = async || value(shell(&keepers, "echo $PPID").join().await).1.trim().to_owned();
    keepers.warm_up().unwrap();
    let first = keeper().await;
    let (task, _) = first_line(shell(&keepers, "echo ready; exec sleep 300")).await;
    task.handle().cancel();
    task.join().await;
    assert_eq!(keeper().await, first);

    kill_descendant(&first);
    eventually(|| state_and_parent(&first).is_none_or(|(state, _)| state == "Z")).await;
    assert_ne!(keeper().await, first);
    eventually(|| !exists(&first)).await;
}

async fn a_missing_helper_is_named() {
    let report = shell(&Keepers::with_helper("/no/such/helper"), "true").join().await;
    assert!(error(&report).starts_with("cannot start /no/such/helper as a keeper"));
    assert!(!report.committed);
}
