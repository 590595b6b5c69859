//! Says when it may have been the sandbox that stopped a command. The kernel does not tell, so
//! this goes by what the command printed and what it named.

use std::path::Path;

use super::Confinement;
use crate::scope::{Need, Standing, resolve};

const NO_NETWORK: [&str; 12] = [
    "network is unreachable",
    "could not resolve",
    "couldn't resolve",
    "unable to resolve",
    "name resolution",
    "name or service not known",
    "failed to lookup address",
    "dns error",
    "dial tcp",
    "eai_again",
    "enetunreach",
    "enotfound",
];
const REFUSED: [&str; 3] = ["connection refused", "connect to server", "econnrefused"];
const READ_ONLY: [&str; 4] = ["read-only file system", "erofs", "resource busy", "ebusy"];
const DENIED: [&str; 4] = ["permission denied", "not permitted", "eacces", "eperm"];
const ABSENT: [&str; 5] = ["no such file", "nonexistent", "enoent", "not found", "not exist"];

/// How many of the output's last lines are looked at. A pipe can hide a failure, so some are even
/// after a success.
const LINES_IF_FAILED: usize = 60;
const LINES_IF_NOT: usize = 3;
const MAX_PATHS: usize = 64;

impl Confinement {
    /// A note for the model, if there are signs.
    pub fn explain(&self, command: &str, output: &str, failed: bool) -> Option<String> {
        let count = if failed { LINES_IF_FAILED } else { LINES_IF_NOT };
        let lines = output.lines().rev().take(count);
        let lines: Vec<_> = lines.map(|line| (line, line.to_ascii_lowercase())).collect();
        let saying = |signs: &'static [&str]| {
            let has_sign = move |lower: &str| signs.iter().any(|sign| lower.contains(sign));
            lines.iter().filter(move |(_, lower)| has_sign(lower)).map(|(line, _)| *line)
        };
        let says = |signs| saying(signs).next().is_some();
        let is_silent = failed && output.trim().is_empty();
        let has_mounts = self.view.namespaces.is_some();

        let unwritten = saying(&READ_ONLY).chain(saying(&DENIED).filter(|_| !has_mounts));
        let unread = saying(&DENIED).chain(saying(&ABSENT)).chain(is_silent.then_some(command));
        let path = self.beyond(unwritten, Need::Write).or_else(|| self.beyond(unread, Need::Read));
        let no_socket =
            saying(&DENIED).any(|line| line.contains("socket") || line.contains("listen"));
        let no_network = says(&NO_NETWORK)
            || no_socket
            || says(&REFUSED)
            || (is_silent && command.contains("://"));
        let (why, ask) = if saying(&DENIED).any(|line| line.contains("kill")) {
            let why = "a command can signal only what it started. Stop a job with `jobs`";
            (why.into(), "off")
        } else if let Some(why) = path {
            (format!("{why}. $TMPDIR is there for scratch files"), "off")
        } else if no_network && !self.has_network {
            let why = "commands have no network, and reach only servers that this pod started";
            (if has_mounts { why } else { "commands have no network" }.into(), "network")
        } else if says(&READ_ONLY) || (!has_mounts && says(&DENIED)) {
            if let Some(root) = self.layout.rights.write.iter().find(|root| !root.exists()) {
                let root = root.display();
                return Some(format!("Commands cannot create {root}: use `write` for that first"));
            }
            let why = "commands write only in the scope and $TMPDIR, and not git's hooks or config";
            (why.into(), "off")
        } else {
            return None;
        };
        let mut note = format!("The sandbox may have stopped it: {why}");
        if ask == "network" || !self.layout.rights.read_only {
            note += &format!(". If it needs more, ask with `sandbox`: \"{ask}\" and a `reason`");
        }
        Some(note)
    }

    /// The first path in `lines` that the scope does not allow, and why.
    fn beyond<'a>(&self, lines: impl Iterator<Item = &'a str>, need: Need) -> Option<String> {
        let is_gap = |c: char| c.is_whitespace() || "'\"`‘’:;,()<>|=".contains(c);
        let words = lines.flat_map(|line| line.split(is_gap));
        let is_path = |word: &&str| match need {
            Need::Write => word.contains('/') || word.starts_with('.'),
            Need::Read => word.starts_with(['/', '~']) || word.starts_with("../"),
        };
        let is_url = |word: &&str| word.starts_with("//");
        let mut paths = words.filter(|word| is_path(word) && !is_url(word)).take(MAX_PATHS);
        paths.find_map(|word| {
            let real = resolve(&self.layout.rights.folder, Path::new(word)).ok()?;
            // A program that complains starts with its own name.
            let is_system = ["/dev", "/proc", "/sys"].iter().any(|top| real.starts_with(top))
                || real.parent().is_some_and(|folder| folder.ends_with("bin"));
            match self.layout.standing(&real, need) {
                Standing::Beyond(why) | Standing::Refused(why) if !is_system => {
                    Some(format!("{} {why}", real.display()))
                }
                _ => None,
            }
        })
    }
}
