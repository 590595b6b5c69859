use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use belay::model::scripted::Step;
use belay::{EventKind, Outcome};
use libtest_mimic::Trial;
use serde_json::json;

use crate::support::{PIXEL, Rig, as_saved, assert_has};

pub fn trials() -> Vec<Trial> {
    trials![
        pages_say_where_to_go_on,
        a_page_and_a_line_are_bounded,
        text_is_the_same_however_it_was_saved,
        characters_and_line_ends_survive_the_ends_of_buffers,
        an_image_is_shown_unless_a_provider_would_refuse_it,
        text_that_starts_like_an_image_is_text,
        what_is_no_text_is_named,
        a_cancel_stops_a_long_read,
    ]
}

async fn pages_say_where_to_go_on() {
    let mut rig = Rig::new().await;
    rig.put("f", "a\nb\n\nd");
    assert_eq!(rig.ok("read", json!({"path": "f"})).await, "1\ta\n2\tb\n3\t\n4\td");
    let page = rig.ok("read", json!({"path": "f", "offset": 2, "limit": 1})).await;
    assert_eq!(page, "2\tb\n[Lines 2-2 of 4. Go on with offset=3.]");
    let zeros = rig.ok("read", json!({"path": "f", "offset": 0, "limit": 0})).await;
    assert_eq!(zeros.lines().count(), 4);
    let last = rig.ok("read", json!({"path": "f", "offset": 4, "limit": u64::MAX})).await;
    assert_eq!(last, "4\td");
    assert_has(rig.error("read", json!({"path": "f", "offset": u64::MAX})).await, "it has 4 lines");
    rig.put("empty", "");
    assert_eq!(rig.ok("read", json!({"path": "empty"})).await, "[The file is empty.]");
}

async fn a_page_and_a_line_are_bounded() {
    let mut rig = Rig::new().await;
    rig.put("many", "x\n".repeat(5000));
    assert_has(rig.ok("read", json!({"path": "many"})).await, "[Lines 1-2000 of 5000.");
    rig.put("wide", format!("{}\n", "x".repeat(1000)).repeat(1000));
    assert!(rig.ok("read", json!({"path": "wide"})).await.len() < 53 << 10);
    rig.put("long", format!("a{}\nnext", "é".repeat(500_000)));
    let page = rig.ok("read", json!({"path": "long"})).await;
    let kept = "é".repeat(999);
    assert_eq!(page, format!("1\ta{kept}… [cut: the line has about 1000002 bytes]\n2\tnext"));
}

async fn text_is_the_same_however_it_was_saved() {
    let mut rig = Rig::new().await;
    for saved in as_saved("café\n\t€5\n") {
        rig.put("f", &saved);
        let page = rig.ok("read", json!({"path": "f"})).await;
        let lines: Vec<_> = page.lines().filter(|line| !line.starts_with('[')).collect();
        assert_eq!(lines, ["1\tcafé", "2\t\t€5"], "{saved:?}");
        assert_eq!(page.contains("CRLF"), saved.contains(&b'\r'), "{page}");
        assert_eq!(rig.ok("grep", json!({"pattern": "€5$"})).await, "f:2:\t€5", "{saved:?}");
    }
}

async fn characters_and_line_ends_survive_the_ends_of_buffers() {
    let mut rig = Rig::new().await;
    // Eleven bytes a line, so the ends of buffers fall on each of them in turn.
    rig.put("f", "é€😀\r\n".repeat(70_000));
    assert_has(rig.ok("grep", json!({"pattern": "^(.?.?|.{4,})$"})).await, "No lines match");
    let page = rig.ok("read", json!({"path": "f", "offset": 70_000})).await;
    assert!(page.starts_with("70000\té€😀\n[Lines end in CRLF"), "{page}");
}

async fn an_image_is_shown_unless_a_provider_would_refuse_it() {
    let (mut rig, png) = (Rig::new().await, STANDARD.decode(PIXEL).unwrap());
    let mut wide = png.clone();
    wide[16..20].copy_from_slice(&9000u32.to_be_bytes());
    let heavy = [&png[..], &vec![0; 4 << 20]].concat();
    for (file, fault) in [(&png[..40], "damaged"), (&wide, "8000 pixels"), (&heavy, "3.75 MiB")] {
        rig.put("bad.png", file);
        assert_has(rig.ok("read", json!({"path": "bad.png"})).await, fault);
    }
    assert_eq!(rig.images().await, 0);
    rig.put("no-extension", png);
    rig.ok("read", json!({"path": "no-extension"})).await;
    assert_eq!(rig.images().await, 1);
}

async fn text_that_starts_like_an_image_is_text() {
    let mut rig = Rig::new().await;
    rig.put("f", "GIF89a is a format\n");
    assert_eq!(rig.ok("read", json!({"path": "f"})).await, "1\tGIF89a is a format");
}

async fn what_is_no_text_is_named() {
    let mut rig = Rig::new().await;
    rig.put("dir/a.out", b"\x7fELF\0\0\0secret");
    let named = rig.ok("read", json!({"path": "dir/a.out"})).await;
    assert!(named.starts_with("[dir/a.out (13 bytes) is not shown: it is binary"), "{named}");
    rig.pipe("pipe");
    for (path, cause) in [("dir", "folder"), ("pipe", "pipe"), ("gone", "No such file")] {
        assert_has(rig.error("read", json!({ "path": path })).await, cause);
    }
}

async fn a_cancel_stops_a_long_read() {
    let mut rig = Rig::new().await;
    // Text at its start, then a hole that takes minutes to read.
    let file = std::fs::File::options().write(true).open(rig.put("huge", "x\n".repeat(5000)));
    file.unwrap().set_len(1 << 40).unwrap();
    let read = Step::call("read", json!({"path": "huge", "offset": 6000}));
    rig.begin(read.and_call("glob", json!({"pattern": "*"}))).await;
    rig.until(|event| matches!(event, EventKind::ToolResult { .. }).then_some(())).await;
    rig.pod.cancel().await.unwrap();
    assert_eq!(rig.results().await[0].0, Outcome::NotStarted);
}
