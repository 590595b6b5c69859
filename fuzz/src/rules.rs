//! A line that a rule allows is whole, hides no other command, and swallows none after it.
#![no_main]

use belay_tools::check_rule;
use belay_tools::fuzzing::{is_allowed, is_denied};

libfuzzer_sys::fuzz_target!(|line: &str| {
    if check_rule(line).is_ok() {
        assert!(!is_allowed(line, "\u{1}other") || line.contains("other"));
    }
    let is_evil = is_denied("evil", line);
    if !is_allowed("safe", line) {
        return;
    }
    assert!(!is_evil);
    // Another reader of shell words agrees that no quote is open. It knows no comment after a `;`.
    assert!(shlex::split(&format!("{line}\n")).is_some() || line.contains('#'));
    for word in [r#"'"'"#, r#""'""#] {
        let longer = format!("{line}\n\nevil {word}");
        assert!(!is_allowed("safe", &longer) && is_denied("evil", &longer));
    }
    let has_quoting = line.contains(['\'', '\\', '#']);
    assert!(has_quoting || !line.contains('`') && !line.contains("$("));
});
