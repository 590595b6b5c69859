//! Crashes, rival hosts, forks, and journals that are full, damaged or foreign.

use std::fs;
use std::path::PathBuf;

use belay::journal::{Journal, Memory};
use belay::model::scripted::{Script, Step};
use belay::{
    Error, ErrorKind, EventKind, Limits, Method, Outcome, Pod, PodHandle, Reason, Sqlite, State,
    StoredPod,
};
use rusqlite::Connection;
use tempfile::TempDir;

use crate::disk::Health;
use crate::support::*;

#[tokio::test]
async fn the_journal_in_memory_conforms() {
    crate::conformance::check(Memory::default()).await;
}

#[tokio::test]
async fn the_journal_on_sqlite_conforms() {
    let home = TempDir::new().unwrap();
    crate::conformance::check(Sqlite::open(home.path().join("pods.db")).unwrap()).await;
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_results_stand_and_nothing_runs_twice() {
    let calls = call("work", "a").then("hang", "b", 0).then("work", "c", 0);
    let mut rig = Rig::with([calls, ok()], |pod, _| pod.parallel_calls(1)).await;
    rig.run("go").await.unwrap();
    rig.log.has("b").await;
    rig.crash().await;
    a_day().await;
    assert_eq!((rig.state(), rig.reasons().await), (State::Paused, vec![Reason::Error]));
    assert_eq!(rig.resumed().await.answer, "ok");
    assert_eq!(rig.outcomes().await, [Outcome::Ok, Outcome::Unknown, Outcome::Ok]);
    assert_has(&rig.sent()[2], "check before repeating it");
    assert_eq!(rig.log.all(), ["a", "b", "c"]);
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_carries_on_resumes_after_a_hand_over_and_not_after_a_shutdown() {
    let steps = [call("hang", "a"), call("hang", "b"), ok()];
    let (script, log, journal) = (Script::new(steps), Log::default(), Memory::default());
    let open = || log.pod(script.model(), journal.clone()).carrying_on().spawn();
    let pod = open().await.unwrap();
    pod.run("go").await.unwrap();
    log.has("a").await;
    pod.hand_over().await.unwrap();
    let pod = open().await.unwrap();
    log.has("b").await;
    pod.shutdown().await.unwrap();
    let status = open().await.unwrap().quiet().await;
    assert_eq!((status.summary.status, script.request_count()), (State::Paused, 2));
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_only_ever_loses_its_host_is_left_paused() {
    let mut rig = Rig::with(vec![Step::stall(); 30], |pod, _| pod.carrying_on()).await;
    rig.run("go").await.unwrap();
    for _ in 0..25 {
        settle().await;
        rig.crash().await;
    }
    assert_eq!((rig.state(), rig.script.request_count()), (State::Paused, 21));
}

#[tokio::test(start_paused = true)]
async fn a_crash_does_not_undo_a_cancel() {
    let calls = call("cling", "a").then("work", "b", 0);
    let mut rig = Rig::with([calls], |pod, _| pod.parallel_calls(1)).await;
    rig.run("go").await.unwrap();
    rig.log.has("a").await;
    drop(rig.submit(Method::Cancel { turn: None, call: None }).await);
    settle().await;
    rig.crash().await;
    rig.resumed().await;
    assert_eq!(rig.outcomes().await, [Outcome::Unknown, Outcome::NotStarted]);
}

#[tokio::test(start_paused = true)]
async fn a_full_disk_pauses_the_pod_and_resume_works_once_there_is_room() {
    let rig = Rig::new([Step::default().and_wait(GRACE).then("work", "a", 0), ok()]).await;
    rig.run("go").await.unwrap();
    rig.script.requested(1).await;
    settle().await;
    rig.disk.set(Health::Full);
    tokio::time::sleep(60 * GRACE).await;
    assert_eq!((rig.state(), rig.log.all()), (State::Paused, vec![]));
    let alert = soon(rig.events().next()).await.unwrap().unwrap().kind;
    assert_eq!(alert, EventKind::Alert { text: "the disk is full; the pod pauses".into() });
    assert_has(rig.notify("refused").await.unwrap_err(), "the disk is full");
    assert_has(rig.resume().await.unwrap_err(), "the disk is full");
    settle().await;

    rig.disk.set(Health::Good);
    // It adds no entry, and must not be answered with the failure that is over.
    rig.request(Method::Collect {}).await.unwrap();
    assert_eq!(rig.resumed().await.answer, "ok");
    assert_eq!((rig.sent().pop().unwrap(), rig.log.all()), ("= did a".into(), vec!["a".into()]));
}

struct File {
    path: PathBuf,
    _home: TempDir,
}

impl File {
    /// A closed journal with a pod that has had two turns.
    async fn new() -> Self {
        let home = TempDir::new().unwrap();
        let file = Self { path: home.path().join("pods.db"), _home: home };
        let journal = Sqlite::open(&file.path).unwrap();
        let pod = open(&journal, NAME, &agreeable()).await.unwrap();
        finish(&pod, "one").await;
        finish(&pod, "two").await;
        pod.shutdown().await.unwrap();
        journal.close().await;
        file
    }

    fn journal(&self) -> Sqlite {
        Sqlite::open(&self.path).unwrap()
    }

    fn execute(&self, sql: &str) {
        Connection::open(&self.path).unwrap().execute_batch(sql).unwrap();
    }

    async fn assert_refused(&self, cause: &str) {
        let opened = async { open(&Sqlite::open(&self.path)?, NAME, &agreeable()).await };
        let error = opened.await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Storage);
        assert_has(&error, self.path.to_str().unwrap());
        assert_has(&error, cause);
    }
}

async fn open(journal: &Sqlite, name: &str, script: &Script) -> Result<PodHandle, Error> {
    Pod::builder(name, script.model()).journal(journal.clone()).spawn().await
}

async fn history_of(journal: &Sqlite, name: &str) -> Vec<String> {
    let script = agreeable();
    finish(&open(journal, name, &script).await.unwrap(), "next").await;
    lines(&script.requests()[0])
}

#[tokio::test]
async fn a_write_that_sqlite_refuses_is_not_acknowledged_and_never_turns_up() {
    let (file, script) = (File::new().await, agreeable());
    let pod = open(&file.journal(), NAME, &script).await.unwrap();
    file.execute(
        "CREATE TRIGGER no_room BEFORE UPDATE ON pods BEGIN SELECT raise(FAIL, 'no room'); END",
    );
    assert_has(pod.run("refused").await.unwrap_err(), "no room");
    assert_eq!(soon(pod.quiet()).await.summary.status, State::Paused);
    file.execute("DROP TRIGGER no_room");
    finish(&pod, "three").await;
    pod.shutdown().await.unwrap();
    assert_eq!(history_of(&file.journal(), NAME).await[4..], ["three", "< ok", "next"]);
}

#[tokio::test]
async fn a_damaged_journal_is_named_and_never_read_as_a_shorter_one() {
    let faults = [
        ("UPDATE entries SET body = replace(body, 'two', 'too')", "damaged at entry"),
        ("DELETE FROM entries WHERE key = (SELECT min(key) + 3 FROM entries)", "entry 4"),
        ("DELETE FROM entries WHERE key = (SELECT max(key) FROM entries)", "is missing"),
    ];
    for (fault, cause) in faults {
        let file = File::new().await;
        file.execute(fault);
        file.assert_refused(cause).await;
    }
    let file = File::new().await;
    let whole = fs::read(&file.path).unwrap();
    for (bytes, cause) in
        [(&whole[..whole.len() / 2], "malformed"), (&whole[7..], "not a database")]
    {
        fs::write(&file.path, bytes).unwrap();
        file.assert_refused(cause).await;
    }
}

#[tokio::test]
async fn a_newer_or_foreign_database_is_refused_untouched() {
    let changes =
        [("PRAGMA user_version = 99", "a newer belay"), ("PRAGMA application_id = 1", "other")];
    for (change, cause) in changes {
        let file = File::new().await;
        file.execute(change);
        let before = fs::read(&file.path).unwrap();
        file.assert_refused(cause).await;
        assert!(fs::read(&file.path).unwrap() == before);
    }
}

#[tokio::test]
async fn a_host_that_was_replaced_stops_and_starts_no_call() {
    let (file, log) = (File::new().await, Log::default());
    let script = Script::new([call("work", "a")]);
    let old = log.pod(script.model(), file.journal()).spawn().await.unwrap();
    let _new = open(&file.journal(), NAME, &agreeable()).await.unwrap();
    assert_eq!(old.run("stale").await.unwrap_err().kind(), ErrorKind::Owned);
    assert_eq!(soon(old.stopped()).await.unwrap_err().kind(), ErrorKind::Owned);
    assert_eq!((script.request_count(), log.all()), (0, vec![]));
    assert_eq!(history_of(&file.journal(), NAME).await, ["one", "< ok", "two", "< ok", "next"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_pod_that_is_started_twice_at_once_has_one_owner() {
    let home = TempDir::new().unwrap();
    let hosts = [(); 2].map(|()| {
        let path = home.path().join("pods.db");
        tokio::spawn(async move { open(&Sqlite::open(path)?, NAME, &agreeable()).await })
    });
    let mut refusals = Vec::new();
    for host in futures_util::future::join_all(hosts).await {
        let tried = async { host.unwrap()?.pause().await };
        refusals.extend(tried.await.err().map(|error| error.kind()));
    }
    assert_eq!(refusals, [ErrorKind::Owned]);
}

#[tokio::test]
async fn the_host_of_a_removed_pod_cannot_write_to_its_namesake() {
    let (file, script) = (File::new().await, agreeable());
    let journal = file.journal();
    let old = open(&journal, NAME, &script).await.unwrap();
    journal.remove(NAME).await.unwrap();
    journal.shrink().await.unwrap();
    assert_eq!(journal.list().await.unwrap(), []);
    assert_eq!(history_of(&journal, NAME).await, ["next"]);
    assert_eq!(old.notify("stale").await.unwrap_err().kind(), ErrorKind::Owned);
}

#[tokio::test]
async fn a_fork_begins_at_an_earlier_turn_and_leaves_the_old_pod_untouched() {
    let file = File::new().await;
    let journal = file.journal();
    let stored = StoredPod::open(journal.clone(), NAME).await.unwrap();
    stored.fork("early", Some(1)).await.unwrap();
    stored.fork("late", None).await.unwrap();
    assert_eq!(history_of(&journal, "early").await, ["one", "< ok", "next"]);
    assert_eq!(history_of(&journal, "late").await, ["one", "< ok", "two", "< ok", "next"]);
    assert_eq!(journal.head(NAME).await.unwrap().as_ref(), Some(stored.head()));
    assert_has(stored.fork("late", None).await.unwrap_err(), "already");
    assert_has(stored.fork("never", Some(3)).await.unwrap_err(), "no turn 3");
}

#[tokio::test(start_paused = true)]
async fn a_fork_of_a_paused_pod_is_idle_with_its_settings_and_none_of_its_work() {
    let limits = Limits { max_steps: Some(9), ..Limits::default() };
    let calls = call("hang", "a").then("work", "b", 0);
    let rig = Rig::with([calls], move |pod, _| pod.parallel_calls(1).limits(limits)).await;
    rig.run("go").await.unwrap();
    rig.log.has("a").await;
    rig.run("queued").await.unwrap();
    rig.pause().await.unwrap();
    StoredPod::open(rig.disk.clone(), NAME).await.unwrap().fork("f", None).await.unwrap();

    let fork = Pod::builder("f", agreeable().model()).journal(rig.disk.clone()).spawn();
    let fork = fork.await.unwrap();
    let summary = fork.status().summary;
    assert_eq!((summary.status, summary.inbox_items, summary.spend.steps), (State::Idle, 0, 0));
    assert_eq!(summary.settings.limits, limits);
    assert_eq!(finish(&fork, "next").await.answer, "ok");
}

#[tokio::test]
async fn an_unknown_pod_and_an_odd_name_get_clear_errors() {
    let file = File::new().await;
    let journal = file.journal();
    assert_has(StoredPod::open(journal.clone(), "q").await.err().unwrap(), "no pod named `q`");
    for name in ["", "..", "a/../b", "/a", "-a", "a b", "é", "a\n", &"a".repeat(65)] {
        assert_has(open(&journal, name, &agreeable()).await.unwrap_err(), "is not a pod name");
    }
    assert_eq!(journal.list().await.unwrap().len(), 1);
}
