use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use belay::hooks::OnCall;
use belay::model::scripted::Step;
use belay::{EventKind, Outcome};
use belay_tools::{Coding, Rights};
use fastrand::Rng;
use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::support::{Rig, as_saved, assert_has};

pub fn trials() -> Vec<Trial> {
    trials![
        write_makes_folders_and_leaves_no_draft,
        mode_and_links_are_kept,
        what_cannot_be_changed_is_left_alone,
        a_change_that_the_pod_has_not_seen_is_never_overwritten,
        an_edit_keeps_the_way_that_a_file_was_saved,
        an_edit_keeps_mixed_line_ends_and_stray_bytes,
        random_edits_change_the_text_as_asked_and_no_other_byte,
        a_miss_or_an_ambiguous_match_says_how_to_mend_the_call,
        calls_on_one_file_run_in_order,
        a_cancel_during_a_hook_writes_nothing,
    ]
}

fn edit(old: &str, new: &str) -> Value {
    json!({"path": "f", "old": old, "new": new})
}

/// What an edit makes of a file that the pod has not seen.
async fn edited(rig: &mut Rig, before: &[u8], old: &str, new: &str) -> Vec<u8> {
    let path = rig.put(format!("{:x}", fastrand::u64(..)), before);
    rig.ok("edit", json!({"path": path, "old": old, "new": new})).await;
    fs::read(path).unwrap()
}

async fn write_makes_folders_and_leaves_no_draft() {
    let mut rig = Rig::new().await;
    let write = |content| json!({"path": "a/b c/é.txt", "content": content});
    assert_eq!(rig.ok("write", write("one\r\n")).await, "Created a/b c/é.txt (5 bytes).");
    assert_eq!(rig.get("a/b c/é.txt"), "one\r\n");
    assert_eq!(rig.ok("write", write("")).await, "Replaced a/b c/é.txt (0 bytes).");
    assert_eq!(fs::read_dir(rig.folder.join("a/b c")).unwrap().count(), 1);
    rig.ok("write", json!({"path": "n".repeat(255), "content": ""})).await;
}

async fn mode_and_links_are_kept() {
    let mut rig = Rig::new().await;
    let real = rig.put("real", "one");
    fs::set_permissions(&real, Permissions::from_mode(0o751)).unwrap();
    symlink("real", rig.folder.join("f")).unwrap();
    rig.ok("edit", edit("one", "three")).await;
    assert!(rig.folder.join("f").is_symlink());
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o751);
    fs::hard_link(&real, rig.folder.join("twin")).unwrap();
    for content in ["longer than before", "short"] {
        rig.ok("write", json!({"path": "f", "content": content})).await;
        assert_eq!(rig.get("twin"), content);
    }
}

async fn what_cannot_be_changed_is_left_alone() {
    let mut rig = Rig::new().await;
    fs::set_permissions(rig.put("dir/locked", "a"), Permissions::from_mode(0o444)).unwrap();
    rig.pipe("pipe");
    for (path, cause) in [
        ("dir/locked", "read-only"),
        ("dir", "folder"),
        ("new/", "folder"),
        ("pipe", "pipe"),
        ("dir/locked/under", "Not a directory"),
    ] {
        assert_has(rig.error("write", json!({"path": path, "content": "b"})).await, cause);
    }
    assert_eq!(rig.get("dir/locked"), "a");
    assert_has(rig.error("edit", edit("a", "b")).await, "No such file");
    let append = json!({"path": "f", "content": "b", "append": true});
    assert_has(rig.error("write", append).await, "unknown field `append`");
    rig.put("f", "a\0");
    assert_has(rig.error("edit", edit("a", "b")).await, "binary");
    rig.put("f", b"caf\xe9");
    assert_has(rig.error("edit", edit("caf", "😀")).await, "Windows-1252 has no");
    assert_eq!(fs::read(rig.folder.join("f")).unwrap(), b"caf\xe9");
}

async fn a_change_that_the_pod_has_not_seen_is_never_overwritten() {
    let mut rig = Rig::new().await;
    rig.put("f", "one");
    rig.ok("read", json!({"path": "f"})).await;
    rig.put("f", "two");
    rig.restart().await;
    assert_has(rig.error("write", json!({"path": "./f", "content": ""})).await, "read it again");
    assert_has(rig.error("edit", edit("two", "three")).await, "read it again");
    rig.ok("read", json!({"path": "f"})).await;
    // Saving it unchanged is no change.
    rig.put("f", "two");
    rig.ok("edit", edit("two", "three")).await;
    rig.ok("edit", edit("three", "four")).await;
    assert_eq!(rig.get("f"), "four");
}

async fn an_edit_keeps_the_way_that_a_file_was_saved() {
    let mut rig = Rig::new().await;
    for (before, after) in as_saved("é\na\nb\nc").into_iter().zip(as_saved("é\nA\n€\nb\nc")) {
        assert_eq!(edited(&mut rig, &before, "a\nb", "A\n€\nb").await, after);
        assert_eq!(edited(&mut rig, &before, "a\r\nb", "A\r\n€\r\nb").await, after);
    }
}

async fn an_edit_keeps_mixed_line_ends_and_stray_bytes() {
    let mut rig = Rig::new().await;
    let after = edited(&mut rig, b"a\r\n\xff\nc\rd\n", "a\nÿ\nc\nd", "A\nÿ\nc\nD").await;
    assert_eq!(after, b"A\r\n\xff\nc\rD\n");
    // Shift JIS, whose bytes mean nothing in Windows-1252.
    let after = edited(&mut rig, b"// \x93\xfa\x96\x7b\x8c\xea\x81\x8d\nx", "x", "y").await;
    assert_eq!(after, b"// \x93\xfa\x96\x7b\x8c\xea\x81\x8d\ny");
    let two_marks = edited(&mut rig, b"\xff\xfe\xff\xfea\0", "a", "b").await;
    assert_eq!(two_marks, b"\xff\xfe\xff\xfeb\0");
    assert_eq!(edited(&mut rig, b"", "", "first").await, b"first");
}

async fn random_edits_change_the_text_as_asked_and_no_other_byte() {
    let spellings: [(&[u8], &str); 7] = [
        (b"a", "a"),
        (b"b", "b"),
        (b"\n", "\n"),
        (b"\r\n", "\n"),
        (b"\r ", "\n "),
        (b"\xe9", "é"),
        (b"\xc3\xa9", "é"),
    ];
    let mut rig = Rig::new().await;
    for seed in 0..150 {
        let mut rng = Rng::with_seed(seed);
        let mut random = || -> (Vec<u8>, String) {
            let parts: Vec<_> = (0..rng.u8(..6)).map(|_| rng.choice(spellings).unwrap()).collect();
            (
                parts.iter().flat_map(|it| it.0.to_vec()).collect(),
                parts.iter().map(|it| it.1).collect(),
            )
        };
        let (head, old, new, tail) = (random(), random(), random(), random());
        let before = [&head.0, &old.0, &b"!"[..], &tail.0].concat();
        let after = edited(&mut rig, &before, &(old.1 + "!"), &format!("{}?", new.1)).await;
        let middle = after.strip_prefix(&head.0[..]).and_then(|it| it.strip_suffix(&tail.0[..]));
        let shown = String::from_utf8_lossy(middle.unwrap()).replace('\u{fffd}', "é");
        assert_eq!(shown.replace("\r\n", "\n").replace('\r', "\n"), new.1 + "?", "seed {seed}");
    }
}

async fn a_miss_or_an_ambiguous_match_says_how_to_mend_the_call() {
    let mut rig = Rig::new().await;
    let text =
        "fn main() {\n\tlet total = 1;\n\tprint(total);\n}\naaa\nthe cafe\u{301}\u{a0}is open\n";
    rig.put("f", text);
    for (old, hint) in [
        ("total", "matches 2 times, at lines 2, 3"),
        ("aa", "matches 2 times, at lines 5, 5"),
        ("    let total = 1;", "only in white space"),
        ("\tlet total = 2;\n\tprint(total);", "first line that differs is `\tlet total = 2;`"),
        ("let total = 2;", "\n2\t\tlet total = 1;"),
        ("2\t\tlet total = 1;", "Leave out the line numbers"),
        ("the café is open", "only looks the same"),
        ("zebra crossing", "Nothing is close"),
        ("", "`old` is empty"),
        ("sum", "the same"),
    ] {
        assert_has(rig.error("edit", edit(old, "sum")).await, hint);
    }
    assert_eq!(rig.get("f"), text);
    let all = json!({"path": "f", "old": "total", "new": "$0 total", "all": true});
    assert_eq!(rig.ok("edit", all).await, "Edited f in 2 places.");
    assert_eq!(rig.get("f"), text.replace("total", "$0 total"));
    assert_eq!(rig.ok("edit", edit("aaa", "")).await, "Edited f at line 5.");
}

async fn calls_on_one_file_run_in_order() {
    let mut rig = Rig::new().await;
    let first = Step::call("write", json!({"path": "./f", "content": "0"}));
    let next =
        |step: Step, n: u8| step.and_call("edit", edit(&n.to_string(), &(n + 1).to_string()));
    rig.begin((0..20).fold(first, next).and_call("grep", json!({"pattern": "."}))).await;
    assert_eq!(rig.results().await.pop().unwrap(), (Outcome::Ok, "f:1:20".into()));
}

async fn a_cancel_during_a_hook_writes_nothing() {
    let mut rig = Rig::with(|pod, folder| {
        let rights = Rights::new(folder);
        Coding::new(move |_| rights.clone()).install(pod).before_call(|call| async move {
            if call.arguments["path"] == "second" {
                call.pod.alert("in the hook");
                std::future::pending::<()>().await;
            }
            Ok(OnCall::Allow)
        })
    })
    .await;
    let write = |path| json!({"path": path, "content": ""});
    rig.begin(Step::call("write", write("dir/first")).and_call("write", write("second"))).await;
    rig.until(|event| matches!(event, EventKind::Alert { .. }).then_some(())).await;
    rig.pod.cancel().await.unwrap();
    let outcomes: Vec<_> = rig.results().await.into_iter().map(|result| result.0).collect();
    assert_eq!(outcomes, [Outcome::NotStarted; 2]);
    assert_eq!(fs::read_dir(&rig.folder).unwrap().count(), 0);
}
