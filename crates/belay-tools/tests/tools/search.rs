use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use libtest_mimic::Trial;
use serde_json::json;

use crate::support::{Rig, assert_has};

pub fn trials() -> Vec<Trial> {
    trials![
        globs_match_names_paths_and_folders,
        grep_picks_files_with_the_same_globs,
        what_git_ignores_is_left_out_unless_it_is_named,
        links_pipes_and_binaries_are_passed_over,
        long_results_are_cut_the_same_way_each_time,
        a_long_line_is_shown_around_its_match,
        mistakes_are_explained,
    ]
}

async fn tree() -> Rig {
    let rig = Rig::new().await;
    for path in ["a.rs", "b.c", ".env.rs", "src/m.rs", "src/deep/d.rs", "app/[id]/page.ts"] {
        rig.put(path, "hit\n");
    }
    rig
}

async fn globs_match_names_paths_and_folders() {
    let mut rig = tree().await;
    let absolute = format!("{}/src/*.rs", rig.folder.display());
    for (pattern, paths) in [
        ("*.rs", ".env.rs a.rs src/deep/d.rs src/m.rs"),
        ("**/*.{c,ts}", "app/[id]/page.ts b.c"),
        ("src/**/*.rs", "src/deep/d.rs src/m.rs"),
        ("src/*", "src/deep/ src/m.rs"),
        ("./*.rs", ".env.rs a.rs"),
        ("*/*.rs", "src/m.rs"),
        ("{src,app}/*/", "app/[id]/ src/deep/"),
        ("src/m.rs", "src/m.rs"),
        ("app/[id]/*", "app/[id]/page.ts"),
        (&absolute, "src/m.rs"),
    ] {
        let found = rig.ok("glob", json!({ "pattern": pattern })).await;
        assert_eq!(found.replace('\n', " "), paths, "{pattern}");
    }
    assert_eq!(rig.ok("glob", json!({"pattern": "*", "path": "src/deep"})).await, "src/deep/d.rs");
    assert_has(rig.ok("glob", json!({"pattern": "gone/*"})).await, "No paths match");
}

async fn grep_picks_files_with_the_same_globs() {
    let mut rig = tree().await;
    let absolute = format!("{}/src/*.rs", rig.folder.display());
    for (path, glob, paths) in [
        (".", "*.{c,ts}", "app/[id]/page.ts b.c"),
        (".", "src/*", "src/m.rs"),
        (".", "src/", "src/deep/d.rs src/m.rs"),
        (".", "!*.rs", "app/[id]/page.ts b.c"),
        (".", "!src/**", ".env.rs a.rs app/[id]/page.ts b.c"),
        (".", "!src/", ".env.rs a.rs app/[id]/page.ts b.c"),
        (".", "app/[id]/*", "app/[id]/page.ts"),
        (".", &absolute, "src/m.rs"),
        ("src", "deep/*", "src/deep/d.rs"),
        ("src", "src/**/*.rs", "src/deep/d.rs src/m.rs"),
        ("b.c", "", "b.c"),
    ] {
        let found =
            rig.ok("grep", json!({"pattern": "(?i)^HIT$", "path": path, "glob": glob})).await;
        assert_eq!(found.replace(":1:hit", "").replace('\n', " "), paths, "{glob} in {path}");
    }
}

async fn what_git_ignores_is_left_out_unless_it_is_named() {
    let mut rig = Rig::new().await;
    rig.put(".gitignore", "\u{feff}target/\r\n*.log\r\n");
    for path in ["kept", "target/out", "sub/x.log"] {
        rig.put(path, "hit");
    }
    assert_eq!(rig.ok("grep", json!({"pattern": "hit"})).await, "kept:1:hit");
    rig.put(".git/HEAD", "hit");
    assert_eq!(rig.ok("glob", json!({"pattern": "*"})).await, ".gitignore\nkept\nsub/");
    assert_has(rig.ok("grep", json!({"pattern": "hit", "path": "sub"})).await, "No lines");
    assert_eq!(
        rig.ok("grep", json!({"pattern": "hit", "path": "target"})).await,
        "target/out:1:hit"
    );
    assert_eq!(rig.ok("glob", json!({"pattern": "target/*"})).await, "target/out");
}

async fn links_pipes_and_binaries_are_passed_over() {
    let mut rig = Rig::new().await;
    let outside = rig.put("../outside/secret", "hit");
    symlink(&outside, rig.folder.join("file-link")).unwrap();
    symlink(outside.parent().unwrap(), rig.folder.join("folder-link")).unwrap();
    symlink(".", rig.folder.join("loop")).unwrap();
    rig.put("binary", "hit\n\0");
    rig.put(OsStr::from_bytes(b"odd/caf\xe9"), "hit");
    rig.pipe("pipe");
    assert_eq!(rig.ok("grep", json!({"pattern": "hit"})).await, "odd/caf\u{fffd}:1:hit");
    assert_has(rig.ok("glob", json!({"pattern": "**/secret"})).await, "No paths");
    for pattern in ["folder-link/*", "../outside/*"] {
        assert_has(rig.error("glob", json!({ "pattern": pattern })).await, "outside");
        assert_has(rig.error("grep", json!({"pattern": "hit", "glob": pattern})).await, "outside");
    }
    rig.pipe("odd/.gitignore");
    assert_has(rig.ok("grep", json!({"pattern": "hit"})).await, "[1 path could not be read.]");
}

async fn long_results_are_cut_the_same_way_each_time() {
    let mut rig = Rig::new().await;
    (0..300).for_each(|n| drop(rig.put(format!("d{}/{n:03}.x", n / 30), "hit\nhit\n")));
    rig.put("z.x", "");
    let found = rig.ok("grep", json!({"pattern": "hit"})).await;
    let lines = (0..200).map(|n| format!("d{}/{:03}.x:{}:hit\n", n / 60, n / 2, n % 2 + 1));
    let note = "[The first 200 matches, by path. There are more: narrow the search.]";
    assert_eq!(found, lines.collect::<String>() + note);
    let found = rig.ok("glob", json!({"pattern": "*.x"})).await;
    assert_has(found, "d6/198.x\nz.x\n[The 200 least deep of 301.");
}

async fn a_long_line_is_shown_around_its_match() {
    let mut rig = Rig::new().await;
    rig.put("min.js", format!("{0}needle{0}", "é".repeat(200_000)));
    let found = rig.ok("grep", json!({"pattern": "needle"})).await;
    assert!(found.len() < 330 && found.contains("éneedleé") && found.ends_with('…'), "{found}");
}

async fn mistakes_are_explained() {
    let mut rig = tree().await;
    for (tool, arguments, cause) in [
        ("grep", json!({"pattern": "main("}), "unclosed group"),
        ("grep", json!({"pattern": "a\\nb"}), "A match is one line"),
        ("grep", json!({"pattern": "a", "path": "gone"}), "Cannot search gone"),
        ("grep", json!({"pattern": "a", "glob": "*.c,*.rs"}), "no file matches `*.c,*.rs`"),
        ("grep", json!({"pattern": "a", "ignore_case": true}), "unknown field `ignore_case`"),
        ("glob", json!({"pattern": "{a"}), "unclosed"),
        ("glob", json!({"pattern": "*", "path": "a.rs"}), "not a folder"),
        ("glob", json!({"glob": "*"}), "pattern"),
    ] {
        assert_has(rig.error(tool, arguments).await, cause);
    }
}
