//! Allow and deny rules for commands. A rule is a command's first words, such as `cargo test`.
//!
//! Both kinds err on the safe side. To be allowed, a line must be plain, and every command in it
//! must match. To be denied, it is enough that one command may match, however it is wrapped.

mod parse;

use anyhow::{Result, bail};

use self::parse::{Line, parse};

/// Words after which a command follows, with or without options of their own.
const WRAPPERS: &str = "! { if then elif else while until do time coproc command builtin exec eval \
    env sudo doas nice nohup setsid stdbuf timeout watch xargs find flock sh bash dash zsh trap";

/// How deep commands within quoted words are looked for.
const MAX_DEPTH: usize = 4;

/// Fails, and says why, unless `rule` is a command's first words.
pub fn check_rule(rule: &str) -> Result<()> {
    if words(rule).is_none() {
        bail!("the rule {rule:?} must be the first words of one command, such as \"cargo test\"");
    }
    Ok(())
}

fn words(rule: &str) -> Option<Vec<String>> {
    // A final star says what every rule means anyway.
    let Line { commands, plain } = parse(rule.trim().strip_suffix(" *").unwrap_or(rule));
    let [words] = <[_; 1]>::try_from(commands).ok()?;
    (plain && !words.iter().any(|word| word.contains('*'))).then_some(words)
}

/// Whether `rules` allow all that `line` runs.
pub(crate) fn allow(rules: &[String], line: &str) -> bool {
    let rules: Vec<_> = rules.iter().filter_map(|rule| words(rule)).collect();
    if rules.is_empty() {
        return false;
    }
    let Line { commands, plain } = parse(line);
    plain && commands.iter().all(|command| rules.iter().any(|rule| command.starts_with(rule)))
}

/// The first of `rules` that something in `line` matches.
pub(crate) fn denying<'a>(rules: &'a [String], line: &str) -> Option<&'a String> {
    rules.iter().find(|rule| words(rule).is_some_and(|rule| may_run(&rule, line, 0)))
}

fn may_run(rule: &[String], line: &str, depth: usize) -> bool {
    parse(line).commands.iter().any(|command| {
        let assignments = command.iter().take_while(|word| word.contains('=')).count();
        let command = &command[assignments..];
        let Some(first) = command.first() else { return false };
        if !WRAPPERS.split_whitespace().any(|wrapper| wrapper == program(first)) {
            return matches(rule, command);
        }
        let inner = command.iter().position(|word| program(word) == program(&rule[0]));
        let mut scripts = command.iter().filter(|word| word.contains([' ', ';', '\n', '&', '|']));
        inner.is_some_and(|start| matches(rule, &command[start..]))
            || (depth < MAX_DEPTH && scripts.any(|script| may_run(rule, script, depth + 1)))
    })
}

/// The same program, with the rule's other words among its arguments: `git -C x push` is `git push`.
fn matches(rule: &[String], command: &[String]) -> bool {
    program(&rule[0]) == program(&command[0])
        && rule[1..].iter().all(|word| command[1..].contains(word))
}

fn program(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}
