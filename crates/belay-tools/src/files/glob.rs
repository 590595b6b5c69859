//! The `glob` tool.

use std::ffi::OsString;
use std::fmt::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use belay::{Claim, IntoOutput};
use ignore::DirEntry;
use schemars::JsonSchema;
use serde::Deserialize;

use super::pattern::Pattern;
use super::walk::{Least, is_folder, relative, walk};
use super::{Call, FileTool};
use crate::lock;
use crate::scope::{Need, Scopes};

const MAX_PATHS: usize = 200;
const NONE: &str = "No paths match. Those that git ignores are left out.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Glob {
    pattern: String,
    path: Option<String>,
}

impl FileTool for Glob {
    const NAME: &str = "glob";
    const DESCRIPTION: &str =
        "List paths: `*.rs` at any depth, `src/**/*.rs`, `./*` for one folder.";
    const ARGUMENTS: &[(&str, &str)] = &[("pattern", "string"), ("path?", "string")];

    fn claim(&self, _: &Scopes) -> Claim {
        Claim::Any
    }

    fn run(self, call: &Call) -> Result<impl IntoOutput> {
        let path = self.path.as_deref().unwrap_or(".");
        let given = call.scope.locate(path, Need::Read)?;
        let found = given.open().and_then(|file| file.metadata());
        let found = found.with_context(|| format!("Cannot search {path}"))?;
        ensure!(found.is_dir(), "{path} is not a folder");
        let pattern = Pattern::new(&self.pattern, given.path(), &call.scope)?;
        list(call, &pattern, self.pattern.ends_with('/'))
    }
}

fn list(call: &Call, pattern: &Pattern, only_folders: bool) -> Result<String> {
    let (nearest, count) =
        (Mutex::new(Least::<(usize, OsString), bool>::new(MAX_PATHS)), AtomicUsize::new(0));
    let visit = |entry: &DirEntry| {
        if (is_folder(entry) || !only_folders) && pattern.matches(entry) {
            let (depth, path) = (entry.depth(), entry.path().as_os_str());
            let is_near = lock(&nearest).bar().is_none_or(|bar| (depth, path) < (bar.0, &bar.1));
            if is_near {
                if call.scope.found(entry.path()).is_none() {
                    return true;
                }
                lock(&nearest).insert((depth, path.into()), is_folder(entry));
            }
            count.fetch_add(1, Ordering::Relaxed);
        }
        true
    };
    let unread = walk(&pattern.root, pattern.depth(), call, || visit)?;

    let show = |((_, path), is_folder): (&(usize, OsString), &bool)| {
        let path = relative(path.as_ref(), call.scope.folder()).display();
        format!("{path}{}", if *is_folder { "/" } else { "" })
    };
    let mut paths: Vec<String> = lock(&nearest).entries.iter().map(show).collect();
    paths.sort();
    let (mut listing, count) = (paths.join("\n"), count.into_inner());
    if count == 0 {
        listing += NONE;
    } else if count > MAX_PATHS {
        let _ = write!(listing, "\n[The {MAX_PATHS} least deep of {count}. Narrow the search.]");
    }
    Ok(listing + &unread)
}
