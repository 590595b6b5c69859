//! Globs as models write them, the same in `glob` and `grep`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use globset::{GlobBuilder, GlobMatcher};
use ignore::DirEntry;

use super::walk::relative;
use crate::scope::{Need, Scope};

/// A glob on the paths under a folder. One with no slash is on names, at any depth. One that
/// starts with `!` matches all but what the rest does, and what is in that.
pub struct Pattern {
    /// Where a walk starts: past the folders that the glob spells out. It may not exist.
    pub root: PathBuf,
    matcher: GlobMatcher,
    on_names: bool,
    is_negated: bool,
}

impl Pattern {
    pub fn new(glob: &str, folder: &Path, scope: &Scope) -> Result<Self> {
        let negated = glob.strip_prefix('!');
        let (start, rest) = negated.map_or_else(|| split(glob, folder), |rest| ("", rest));
        let mut root = folder.join(start);
        // As for ripgrep, a glob may start at the working folder, wherever the search does.
        if !root.exists() && scope.folder().join(start).starts_with(folder) {
            root = scope.folder().join(start);
        }
        let root = scope.locate(root, Need::Read);
        let root = root.context("To search there, give the folder as `path`")?.path().into();
        let rest = rest.trim_end_matches('/');
        let glob =
            GlobBuilder::new(rest.trim_start_matches("./")).literal_separator(true).build()?;
        let on_names = start.is_empty() && !rest.contains('/');
        Ok(Self { root, matcher: glob.compile_matcher(), on_names, is_negated: negated.is_some() })
    }

    /// How deep a match can lie.
    pub fn depth(&self) -> Option<usize> {
        let glob = self.matcher.glob().glob();
        (!self.on_names && !self.is_negated && !glob.contains("**"))
            .then(|| glob.split('/').count())
    }

    pub fn matches(&self, entry: &DirEntry) -> bool {
        let matches = |path: &Path| match self.on_names {
            true => path.file_name().is_some_and(|name| self.matcher.is_match(name)),
            false => self.matcher.is_match(path),
        };
        let path = relative(entry.path(), &self.root);
        if self.is_negated { !path.ancestors().any(matches) } else { matches(path) }
    }
}

/// The folders that `glob` starts with, which need no search, and the rest.
fn split<'a>(glob: &'a str, from: &Path) -> (&'a str, &'a str) {
    // A folder may really be called `[id]`.
    let is_literal =
        |start: &str| !start.contains(['*', '?', '[', '{', '\\']) || from.join(start).is_dir();
    let slashes = glob.trim_end_matches('/').match_indices('/');
    let splits = slashes.map(|(at, _)| glob.split_at(at + 1));
    splits.take_while(|(start, _)| is_literal(start)).last().unwrap_or(("", glob))
}
