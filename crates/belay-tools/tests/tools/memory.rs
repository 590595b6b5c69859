use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use belay::Outcome;
use belay::model::scripted::Step;
use belay_tools::{Approve, Memory, Rights};
use futures_util::future::join_all;
use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::support::{Rig, as_saved, assert_has, utf16};

pub fn trials() -> Vec<Trial> {
    trials![
        notes_are_written_read_edited_and_forgotten,
        names_stay_in_the_folder_and_notes_stay_small,
        search_ranks_rare_words_and_names_first,
        search_follows_what_people_do_to_the_folder,
        notes_are_the_same_however_they_were_saved,
        a_pod_keeps_the_list_that_it_was_born_with,
        concurrent_writers_lose_nothing,
        changes_follow_the_pods_rights,
    ]
}

/// Its notes are in its folder.
async fn rig() -> Rig {
    Rig::with(|pod, folder| Memory::new(folder).install(pod)).await
}

/// It shares nothing with other pods but the folder, as if it were in another process.
async fn beside(folder: &Path) -> Rig {
    let memory = Memory::new(folder);
    Rig::with(move |pod, _| memory.clone().install(pod.system("Be brief."))).await
}

fn act(action: &str, name: &str, text: &str) -> Value {
    json!({"action": action, "name": name, "text": text})
}

async fn search(rig: &mut Rig, query: &str) -> String {
    rig.ok("memory", json!({"action": "search", "text": query})).await
}

async fn notes_are_written_read_edited_and_forgotten() {
    let mut rig = Rig::with(|pod, folder| Memory::new(folder.join("new")).install(pod)).await;
    assert_eq!(search(&mut rig, "make").await, "No notes match.");
    rig.ok("memory", act("write", "build", "Use make")).await;
    rig.ok("memory", json!({"action": "edit", "name": "build.md", "old": "make", "text": "just"}))
        .await;
    assert_eq!(rig.get("new/build.md"), "Use just");
    assert_eq!(rig.ok("memory", act("read", "build", "")).await, "Use just");
    assert_eq!(search(&mut rig, "just").await, "build: Use just");
    rig.ok("memory", act("forget", "build", "")).await;
    assert_has(rig.error("memory", act("read", "build", "")).await, "none of that name");
    assert_eq!(search(&mut rig, "just").await, "No notes match.");
}

async fn names_stay_in_the_folder_and_notes_stay_small() {
    let mut rig = rig().await;
    for name in ["../up", "/abs", ".lock", "", "a\nb", &"n".repeat(300)] {
        assert_has(rig.error("memory", act("write", name, "x")).await, "short file name");
    }
    assert_has(rig.error("memory", act("write", "big", &"x".repeat(70_000))).await, "64 KiB");
    std::os::unix::fs::symlink(rig.put("../secret", "key"), rig.folder.join("link.md")).unwrap();
    rig.pipe("pipe.md");
    rig.error("memory", act("read", "link", "")).await;
    rig.error("memory", act("read", "pipe", "")).await;
    assert_eq!(search(&mut rig, "").await, "No notes match.");
}

async fn search_ranks_rare_words_and_names_first() {
    let mut rig = rig().await;
    (0..20).for_each(|n| drop(rig.put(format!("n{n}.md"), "The tests are slow")));
    rig.put("ci.md", "# CI\nThe tests deploy with retry_policy.rs\n東京のサーバー");
    rig.put("deploying.md", "# Releases\nTag it, then push it.");
    let found = search(&mut rig, "TESTING deployed").await;
    assert!(found.starts_with("deploying: Releases\nci: The tests deploy with"), "{found}");
    assert!(found.ends_with("[The best 10 of 22.]"), "{found}");
    assert_has(search(&mut rig, "policy").await, "ci: The tests");
    assert_eq!(search(&mut rig, "東京").await, "ci: 東京のサーバー");
}

async fn search_follows_what_people_do_to_the_folder() {
    let mut rig = rig().await;
    let path = rig.put("a.md", "apple");
    assert_eq!(search(&mut rig, "apple").await, "a: apple");
    rig.put("a.md", "lemon");
    assert_eq!(search(&mut rig, "lemon").await, "a: lemon");
    fs::rename(path, rig.folder.join("b.md")).unwrap();
    assert_eq!(search(&mut rig, "lemon").await, "b: lemon");
    fs::remove_dir_all(&rig.folder).unwrap();
    rig.put("c.md", "lemon");
    assert_eq!(search(&mut rig, "lemon").await, "c: lemon");
}

async fn notes_are_the_same_however_they_were_saved() {
    let mut rig = rig().await;
    for saved in as_saved("---\ntags: x\n---\n# Café\nhours\n") {
        rig.put("n.md", saved);
        assert_eq!(search(&mut rig, "").await, "n: Café");
        assert_eq!(search(&mut rig, "CAFÉ").await, "n: # Café");
        assert_has(rig.ok("memory", act("read", "n", "")).await, "# Café\nhours\n");
    }
    for length in 0..70 {
        let text = "a".repeat(length);
        rig.put("n.md", [utf16(&text, u16::to_le_bytes), vec![b'b']].concat());
        assert_eq!(rig.ok("memory", act("read", "n", "")).await, text + "\u{fffd}", "cut short");
    }
    rig.put("n.md", "Cafe\u{301}");
    for query in ["café", "cafe"] {
        assert_eq!(search(&mut rig, query).await, "n: Cafe\u{301}");
    }
    rig.put("n.md", "a\0b\0");
    assert_has(search(&mut rig, "").await, "n: [Not shown: it is binary");
    assert_has(rig.error("memory", act("write", "m", "a\0")).await, "could not be read back");
}

async fn a_pod_keeps_the_list_that_it_was_born_with() {
    let notes = rig().await;
    let mut first = beside(&notes.folder).await;
    first.ok("memory", act("write", "build", "# Use make\nNot cmake.")).await;
    let mut second = beside(&notes.folder).await;
    (0..20).for_each(|n| drop(notes.put(format!("n{n}.md"), "More")));
    for _ in 0..2 {
        assert_eq!(first.request().await.system(), "Be brief.");
        let listed = "Be brief.\n\nNotes in your memory:\n- build: Use make";
        assert_eq!(second.request().await.system(), listed);
        first.restart().await;
        second.restart().await;
    }
    assert_has(beside(&notes.folder).await.request().await.system(), "Search finds 9 more.");
}

async fn concurrent_writers_lose_nothing() {
    let notes = rig().await;
    notes.put("list.md", "END");
    let write = async |pod: usize| {
        let mut rig = beside(&notes.folder).await;
        let (claimed, _) = rig.call("memory", act("write", "owner", &pod.to_string())).await;
        for n in 0..10 {
            let text = format!("{pod}-{n}\nEND");
            rig.ok("memory", json!({"action": "edit", "name": "list", "old": "END", "text": text}))
                .await;
        }
        assert_has(rig.error("memory", act("write", "list", "")).await, "read it first");
        (claimed == Outcome::Ok).then(|| pod.to_string())
    };
    let owners: Vec<_> = join_all((0..6).map(write)).await.into_iter().flatten().collect();
    assert_eq!(owners, [notes.get("owner.md")]);
    assert_eq!(notes.get("list.md").lines().count(), 61);
}

async fn changes_follow_the_pods_rights() {
    let read_only = Arc::new(AtomicBool::new(false));
    let shared = read_only.clone();
    let mut rig = Rig::with(move |pod, folder| {
        let (shared, asks) =
            (shared.clone(), Rights { approve: Approve::Ask, ..Rights::new(folder) });
        let rights =
            move |_: &_| Rights { read_only: shared.load(Ordering::SeqCst), ..asks.clone() };
        Memory::new(folder).rights(rights).install(pod)
    })
    .await;
    rig.begin(Step::call("memory", act("write", "n", "kept"))).await;
    let id = rig.question().await;
    rig.pod.approve(id).await.unwrap();
    rig.results().await;
    read_only.store(true, Ordering::SeqCst);
    for action in ["write", "edit", "forget"] {
        assert_has(rig.ends(Outcome::Denied, "memory", act(action, "n", "x")).await, "read-only");
    }
    assert_eq!(rig.ok("memory", act("read", "n", "")).await, "kept");
}
