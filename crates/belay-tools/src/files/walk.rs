//! Walks a folder on all cores, as git and ripgrep see it, and keeps the first of what is found.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, bail};
use ignore::{DirEntry, WalkBuilder, WalkState};

use super::Call;
use crate::wording::plural;

/// Hidden files are visited, but not these: version control's own.
const SKIPPED: [&str; 4] = [".git", ".hg", ".jj", ".svn"];

/// Gives each entry under `root` to one of the visitors that `visitor` makes, a thread each. They
/// say whether they could read it. Returns a note on what nobody could, if there was any.
pub fn walk<V>(
    root: &Path,
    depth: Option<usize>,
    call: &Call,
    visitor: impl Fn() -> V,
) -> Result<String>
where
    V: FnMut(&DirEntry) -> bool + Send,
{
    if !root.exists() {
        return Ok(String::new());
    }
    if let Some(folder) = root.ancestors().find(|folder| has_endless_rules(folder)) {
        bail!("an ignore file in {} is a pipe or device", folder.display());
    }
    let (cx, unread) = (call.cx, &Arc::new(AtomicUsize::new(0)));
    // In a repository, ignore files above it do not count. An export of one still has its own.
    let in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
    let mut walker = WalkBuilder::new(root);
    walker
        .hidden(false)
        .require_git(in_repository)
        .max_depth(depth)
        // One folder is no work for a second thread, which would only sleep. 0 means all cores.
        .threads(usize::from(depth == Some(1)))
        .current_dir(call.scope.folder());
    let (scope, unwalked) = (call.scope.clone(), unread.clone());
    walker.filter_entry(move |entry| {
        let name = entry.file_name();
        if SKIPPED.iter().any(|skipped| name == *skipped) {
            return false;
        }
        if is_folder(entry) && has_endless_rules(entry.path()) {
            unwalked.fetch_add(1, Ordering::Relaxed);
            return false;
        }
        !is_folder(entry) || scope.found(entry.path()).is_some()
    });
    walker.build_parallel().run(|| {
        let mut visit = visitor();
        Box::new(move |entry| {
            let is_read = match &entry {
                _ if cx.check().is_err() => return WalkState::Quit,
                Ok(entry) => entry.depth() == 0 || visit(entry),
                Err(error) => !error.is_io(),
            };
            if !is_read {
                unread.fetch_add(1, Ordering::Relaxed);
            }
            WalkState::Continue
        })
    });
    cx.check()?;
    Ok(match unread.load(Ordering::Relaxed) {
        0 => String::new(),
        count => format!("\n[{} could not be read.]", plural(count, "path")),
    })
}

/// The walker would wait for ever on an ignore file that is a pipe, or a link to a device.
fn has_endless_rules(folder: &Path) -> bool {
    let kind = |name| folder.join(name).metadata();
    [".gitignore", ".ignore"].map(kind).iter().flatten().any(|it| !it.is_file() && !it.is_dir())
}

pub fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

/// `path` from `folder`, if it is in there. Both are real paths, so their bytes can be compared,
/// which is several times quicker than comparing their parts.
pub fn relative<'a>(path: &'a Path, folder: &Path) -> &'a Path {
    let folder = folder.as_os_str().as_bytes();
    let rest =
        path.as_os_str().as_bytes().strip_prefix(folder.strip_suffix(b"/").unwrap_or(folder));
    let rest = rest.and_then(|rest| rest.strip_prefix(b"/"));
    rest.map_or(path, |rest| OsStr::from_bytes(rest).as_ref())
}

/// The entries with the least keys, so that a result does not depend on which thread was first.
pub struct Least<K, V> {
    pub entries: BTreeMap<K, V>,
    limit: usize,
}

impl<K: Ord, V> Least<K, V> {
    pub fn new(limit: usize) -> Self {
        Self { entries: BTreeMap::new(), limit }
    }

    /// The key that a new entry must be less than, once there is no room.
    pub fn bar(&self) -> Option<&K> {
        self.entries.keys().next_back().filter(|_| self.entries.len() == self.limit)
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.entries.insert(key, value);
        if self.entries.len() > self.limit {
            self.entries.pop_last();
        }
    }
}
