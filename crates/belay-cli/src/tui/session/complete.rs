//! What the text in the editor could become: a command, a file or an earlier prompt.

use std::path::Path;

use super::commands::COMMANDS;
use super::{Pick, Session};
use crate::output::first_line;
use crate::tui::menu::{Choice, Menu};

const MAX_LISTED: usize = 200_000;
const MAX_MATCHES: usize = 50;

impl Session<'_> {
    pub(super) fn complete(&mut self) {
        let (text, word) = (self.editor.text(), self.editor.word());
        self.completions = if self.is_searching {
            let wanted = text.to_lowercase();
            let found =
                self.editor.history().iter().rev().filter(|it| it.to_lowercase().contains(&wanted));
            Menu::of(found.map(|it| Choice::new(first_line(it, 200), "", Pick::Recall(it.clone()))))
        } else if self.editor.is_browsing() && self.editor.history().iter().any(|it| it == text) {
            None
        } else if let Some(start) = text.strip_prefix('/').filter(|_| text == word) {
            let found = COMMANDS.iter().filter(|it| it.name.starts_with(start));
            Menu::of(found.map(|it| Choice::new(it.usage(), it.does, Pick::Command(it.name))))
        } else if let Some(query) = word.strip_prefix('@') {
            if self.files.is_none() && self.listing.is_none() {
                let folder = self.folder.clone();
                self.listing = Some(tokio::task::spawn_blocking(move || files_in(&folder)));
            }
            let found = best(self.files.as_deref().unwrap_or_default(), query);
            Menu::of(found.into_iter().map(|path| Choice::new(path, "", Pick::Path(path.into()))))
        } else {
            // The pod may make files before the next `@`.
            self.files = None;
            None
        };
    }
}

/// The files under `folder` that git would not ignore. It blocks.
fn files_in(folder: &Path) -> Vec<String> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
    let entries = walk.build().take(MAX_LISTED).flatten();
    let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
    files.filter_map(|file| Some(file.path().strip_prefix(folder).ok()?.to_str()?.into())).collect()
}

/// The best of `paths` that have the letters of `query` in order.
fn best<'a>(paths: &'a [String], query: &str) -> Vec<&'a str> {
    let query = query.to_ascii_lowercase();
    let rank = |path: &'a String| {
        let mut letters = path.bytes().map(|letter| letter.to_ascii_lowercase());
        if !query.bytes().all(|wanted| letters.any(|letter| letter == wanted)) {
            return None;
        }
        let lower = path.to_ascii_lowercase();
        let name = lower.rsplit('/').next().unwrap_or_default();
        let misses = [!name.starts_with(&query), !name.contains(&query), !lower.contains(&query)];
        Some((misses, path.starts_with('.'), path.len(), path.as_str()))
    };
    let mut ranked = Vec::from_iter(paths.iter().filter_map(rank));
    if ranked.len() > MAX_MATCHES {
        ranked.select_nth_unstable(MAX_MATCHES);
        ranked.truncate(MAX_MATCHES);
    }
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., path)| path).collect()
}
