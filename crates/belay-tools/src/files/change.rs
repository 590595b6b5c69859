//! The `write` and `edit` tools.

use std::io::{ErrorKind, Read};
use std::os::fd::AsFd;

use anyhow::{Context, Result, ensure};
use belay::{Claim, IntoOutput};
use schemars::JsonSchema;
use serde::Deserialize;

use super::atomic::{Original, save};
use super::interruptible::Interruptible;
use super::replace::{Edited, MAX_EDITED, Replacement};
use super::seen::{Fingerprint, Seen};
use super::{Call, FileTool};
use crate::scope::{Need, Place, Scopes};
use crate::wording::plural;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Write {
    path: String,
    content: String,
}

impl FileTool for Write {
    const NAME: &str = "write";
    const DESCRIPTION: &str = "Create a file and its folders, or replace all of a file.";
    const ARGUMENTS: &[(&str, &str)] = &[("path", "string"), ("content", "string")];

    fn claim(&self, scopes: &Scopes) -> Claim {
        Claim::Write(scopes.resolve(&self.path))
    }

    fn run(self, call: &Call) -> Result<impl IntoOutput> {
        let place = call.scope.locate(&self.path, Need::Write)?;
        let verb =
            self.write(&place, call).with_context(|| format!("Cannot write {}", self.path))?;
        Ok(format!("{verb} {} ({}).", self.path, plural(self.content.len(), "byte")))
    }
}

impl Write {
    fn write(&self, place: &Place, call: &Call) -> Result<&'static str> {
        ensure!(!self.path.ends_with('/'), "it names a folder: add the file's name");
        let original = match place.open() {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            file => Some(Original::new(file?)?),
        };
        if let Some(original) = &original {
            Seen::new(call.pod, place.path()).check(|| Fingerprint::of_file(original, call.cx))?;
        }
        store(place, self.content.as_bytes(), original.as_ref(), call)?;
        Ok(if original.is_some() { "Replaced" } else { "Created" })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    path: String,
    old: String,
    new: String,
    all: Option<bool>,
}

impl FileTool for Edit {
    const NAME: &str = "edit";
    const DESCRIPTION: &str =
        "Replace the exact text `old` with `new`. It must occur once, unless `all`.";
    const ARGUMENTS: &[(&str, &str)] =
        &[("path", "string"), ("old", "string"), ("new", "string"), ("all?", "boolean")];

    fn claim(&self, scopes: &Scopes) -> Claim {
        Claim::Write(scopes.resolve(&self.path))
    }

    fn run(self, call: &Call) -> Result<impl IntoOutput> {
        let place = call.scope.locate(&self.path, Need::Write)?;
        let edited =
            self.edit(&place, call).with_context(|| format!("Cannot edit {}", self.path))?;
        Ok(format!("Edited {} {edited}.", self.path))
    }
}

impl Edit {
    fn edit(&self, place: &Place, call: &Call) -> Result<String> {
        let original = Original::new(place.open()?)?;
        ensure!(
            original.size() <= MAX_EDITED,
            "it is over {} MiB: use a command",
            MAX_EDITED >> 20
        );
        let mut stored = Vec::with_capacity(original.size() as usize);
        Interruptible(&original.file, call.cx).take(MAX_EDITED).read_to_end(&mut stored)?;
        Seen::new(call.pod, place.path()).check(|| Ok(Fingerprint::of(&stored)))?;

        let replacement =
            Replacement { old: &self.old, new: &self.new, all: self.all == Some(true) };
        let Edited { bytes, whereabouts } = replacement.apply(&stored, call.cx)?;
        store(place, &bytes, Some(&original), call)?;
        Ok(whereabouts)
    }
}

fn store(place: &Place, content: &[u8], original: Option<&Original>, call: &Call) -> Result<()> {
    call.cx.commit()?;
    let (folder, name) = place.make_parent()?;
    save(folder.as_fd(), name, content, original)?;
    Seen::new(call.pod, place.path()).record(Fingerprint::of(content));
    Ok(())
}
