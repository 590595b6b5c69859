//! The `grep` tool.

use std::ffi::OsString;
use std::fmt::Write;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, anyhow, ensure};
use belay::{Claim, IntoOutput};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, sinks};
use ignore::DirEntry;
use schemars::JsonSchema;
use serde::Deserialize;

use super::atomic::Original;
use super::interruptible::Interruptible;
use super::pattern::Pattern;
use super::text::TextReader;
use super::walk::{Least, relative, walk};
use super::{Call, FileTool};
use crate::lock;
use crate::scope::{Need, Scopes};
use crate::wording::clip;

const MAX_MATCHES: usize = 200;
const MAX_BYTES: usize = 24 << 10;
/// How much of a matching line is shown.
const MAX_SHOWN: usize = 300;
/// A line is held in memory, so a file with a longer one counts as unread.
const MAX_LINE: usize = 64 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grep {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
}

/// Lines by file and number.
type Matches = Mutex<Least<(OsString, u64), String>>;

impl FileTool for Grep {
    const NAME: &str = "grep";
    const DESCRIPTION: &str = "Find lines by regex in a file or folder. `glob` picks the files.";
    const ARGUMENTS: &[(&str, &str)] =
        &[("pattern", "string"), ("path?", "string"), ("glob?", "string")];

    fn claim(&self, _: &Scopes) -> Claim {
        Claim::Any
    }

    fn run(self, call: &Call) -> Result<impl IntoOutput> {
        let path = self.path.as_deref().unwrap_or(".");
        let place = call.scope.locate(path, Need::Read)?;
        let matcher = RegexMatcherBuilder::new()
            .multi_line(true)
            .line_terminator(Some(b'\n'))
            .build(&self.pattern)
            .map_err(|error| anyhow!("{error}\nA match is one line. Escape signs with \\."))?;
        // One more than is shown, to know whether there are more.
        let matches = &Mutex::new(Least::new(MAX_MATCHES + 1));
        let search = || Search::new(matcher.clone(), matches, call);

        let run = || {
            let file = place.open()?;
            if !file.metadata()?.is_dir() {
                search().file(&Original::new(file)?.file, place.path())?;
                return Ok(String::new());
            }
            let Some(glob) = self.glob.as_deref().filter(|glob| !glob.is_empty()) else {
                return walk(place.path(), None, call, || {
                    let mut search = search();
                    move |entry: &DirEntry| search.entry(entry)
                });
            };
            let is_folder = glob.ends_with('/') && !glob.starts_with('!');
            let files = if is_folder { &format!("{glob}**") } else { glob };
            let only = &Pattern::new(files, place.path(), &call.scope)?;
            let has_picked = &AtomicBool::new(false);
            let unread = walk(&only.root, only.depth(), call, || {
                let mut search = search();
                move |entry: &DirEntry| {
                    if !is_file(entry) || !only.matches(entry) {
                        return true;
                    }
                    has_picked.store(true, Ordering::Relaxed);
                    search.entry(entry)
                }
            })?;
            // Else the model would take it that the text is nowhere.
            ensure!(has_picked.load(Ordering::Relaxed), "no file matches `{glob}`{unread}");
            Ok(unread)
        };
        let unread = run().with_context(|| format!("Cannot search {path}"))?;
        Ok(show(matches, call.scope.folder()) + &unread)
    }
}

/// One thread's part of a search.
struct Search<'a> {
    searcher: Searcher,
    matcher: RegexMatcher,
    matches: &'a Matches,
    call: &'a Call<'a>,
}

impl<'a> Search<'a> {
    fn new(matcher: RegexMatcher, matches: &'a Matches, call: &'a Call) -> Self {
        let searcher =
            SearcherBuilder::new().bom_sniffing(false).heap_limit(Some(MAX_LINE)).build();
        Self { searcher, matcher, matches, call }
    }

    /// Says whether all went well.
    fn entry(&mut self, entry: &DirEntry) -> bool {
        let is_wanted = is_file(entry)
            && lock(self.matches).bar().is_none_or(|(last, _)| entry.path().as_os_str() < last);
        let Some(place) = is_wanted.then(|| self.call.scope.found(entry.path())).flatten() else {
            return true;
        };
        match place.open().and_then(|file| self.file(&file, entry.path())) {
            // A binary file, or one that has just gone.
            Err(error) => matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::NotFound),
            Ok(()) => true,
        }
    }

    fn file(&mut self, file: &File, path: &Path) -> io::Result<()> {
        let mut lines = Vec::new();
        let sink = sinks::Lossy(|number, line| {
            let line = line.strip_suffix('\n').unwrap_or(line);
            let found = (line.len() > MAX_SHOWN).then(|| self.matcher.find(line.as_bytes()));
            let focus = found.and_then(Result::ok).flatten().map_or(0, |found| found.start());
            lines.push((number, clip(line, focus, MAX_SHOWN)));
            Ok(lines.len() <= MAX_MATCHES)
        });
        let text = TextReader::new(Interruptible(file, self.call.cx));
        self.searcher.search_reader(&self.matcher, text, sink)?;
        for (number, line) in lines {
            lock(self.matches).insert((path.into(), number), line);
        }
        Ok(())
    }
}

fn is_file(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_file())
}

fn show(matches: &Matches, folder: &Path) -> String {
    let mut shown = String::new();
    for (count, ((path, number), line)) in lock(matches).entries.iter().enumerate() {
        if count == MAX_MATCHES || shown.len() > MAX_BYTES {
            return format!(
                "{shown}[The first {count} matches, by path. There are more: narrow the search.]"
            );
        }
        let _ = writeln!(shown, "{}:{number}:{line}", relative(path.as_ref(), folder).display());
    }
    match shown.pop() {
        Some(_) => shown,
        None => "No lines match. Binary files, and those that git ignores, are left out.".into(),
    }
}
