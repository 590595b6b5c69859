//! What the text in the editor could become: a command, a file or an earlier prompt.

use super::commands::COMMANDS;
use super::{Pick, Session};
use crate::output::first_line;
use crate::tui::attachments;
use crate::tui::menu::{Choice, Menu};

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
                self.listing =
                    Some(tokio::task::spawn_blocking(move || attachments::list(&folder)));
            }
            let found = attachments::best(self.files.as_deref().unwrap_or_default(), query);
            Menu::of(found.into_iter().map(|path| Choice::new(path, "", Pick::Path(path.into()))))
        } else {
            // The pod may make files before the next `@`.
            self.files = None;
            None
        };
    }
}
