//! As much of git's layout as the scope needs.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::{Place, resolve, system};

/// More than any config that a person wrote.
const MAX_FILE: u64 = 1 << 20;

/// The repository that a folder belongs to.
pub(super) struct Repository {
    /// The top of its working tree.
    pub top: PathBuf,
    /// Where its objects and branches are, which a commit writes.
    pub common: PathBuf,
    /// Where its index and `HEAD` are, if it is a linked worktree.
    pub worktree: Option<PathBuf>,
}

impl Repository {
    /// A repository of a whole home is none of a project's business.
    pub fn around(folder: &Path) -> Option<Self> {
        let is_top = |dir: &&Path| dir.join(".git").is_file() || dir.join(".git/HEAD").exists();
        let top = folder.ancestors().find(is_top).filter(|top| !system::broadness()(top))?;
        let entry = top.join(".git");
        if entry.symlink_metadata().ok()?.is_dir() {
            return Some(Self { top: top.into(), common: entry, worktree: None });
        }
        // Anyone can write a `.git` that names another's repository, so that must name it back.
        let own = resolve(top, read(&entry)?.strip_prefix("gitdir:")?.trim().as_ref()).ok()?;
        let named = |text: &str| resolve(&own, text.trim().as_ref()).ok();
        let common = if let Some(back) = read(&own.join("gitdir")) {
            let common = named(&read(&own.join("commondir"))?)?;
            let is_worktree = own.parent() == Some(&common.join("worktrees"));
            (is_worktree && named(&back)? == entry).then_some(common)?
        } else {
            let config = settings(&own.join("config"));
            let (_, back) = config.iter().find(|(key, _)| key == "core.worktree")?;
            (named(back)? == top).then(|| own.clone())?
        };
        Some(Self { top: top.into(), worktree: (own != common).then_some(own), common })
    }
}

fn read(file: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    let file = Place::new(file.canonicalize().ok()?).open().ok()?;
    file.take(MAX_FILE).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}

/// A config file's settings, as `section.key` in lower case, without subsections. A line that is
/// not plain gives a key that git does not have.
pub(super) fn settings(config: &Path) -> Vec<(String, String)> {
    let (mut section, mut settings) = (String::new(), Vec::new());
    let text = read(config).unwrap_or_default();
    if text.len() as u64 >= MAX_FILE {
        settings.push(("unread".into(), String::new()));
    }
    for line in text.lines().map(str::trim) {
        let header = line.strip_prefix('[').and_then(|line| line.split_once(']'));
        if let Some((name, "")) = header {
            section = name.split([' ', '.']).next().unwrap_or(name).to_lowercase();
        } else if !line.is_empty() && !line.starts_with(['#', ';']) {
            let (key, value) = line.split_once('=').unwrap_or((line, ""));
            // To git, the line after a backslash is no header, whatever it looks like.
            let key = if line.ends_with('\\') { line } else { key };
            let key = format!("{section}.{}", key.trim().to_lowercase());
            settings.push((key, value.trim().trim_matches('"').into()));
        }
    }
    settings
}
