//! Paths inside the scope that decide what later runs outside the sandbox.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::{git, resolve};

/// How many entries of one folder are looked at.
const MAX_ENTRIES: usize = 256;
/// How deep submodules are looked for.
const MAX_DEPTH: usize = 6;

/// What git itself sets, and what people set in a new repository.
const INERT: &str = "
    core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase
    core.symlinks core.precomposeunicode core.autocrlf core.eol core.quotepath core.sparsecheckout
    extensions.objectformat extensions.refstorage init.defaultbranch user.name user.email
    remote.fetch remote.tagopt remote.gh-resolved branch.remote branch.merge branch.rebase
    branch.pushremote branch.vscode-merge-base submodule.active pull.rebase pull.ff push.default
    push.autosetupremote commit.gpgsign tag.gpgsign gc.auto lfs.repositoryformatversion";

fn folders_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_ENTRIES);
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.map(|entry| entry.path())
}

/// Whether `real`, which is under the writable `root`, is in any `.git` or `.belay`.
pub(super) fn by_name(root: &Path, real: &Path) -> bool {
    let mut names = real.strip_prefix(root.parent().unwrap_or(root)).unwrap_or(real).iter();
    names.any(|name| name.eq_ignore_ascii_case(".git") || name.eq_ignore_ascii_case(".belay"))
}

/// Where a pod's protected paths are looked for.
#[derive(Debug)]
pub(super) struct Protected {
    folder: PathBuf,
    /// The writable roots, the working folder, and the repositories that lie directly in those.
    projects: BTreeSet<PathBuf>,
    /// Git's own folders that belong to those, wherever they are.
    git_dirs: Vec<PathBuf>,
    /// The user's start-up files and the host's, where the scope includes them.
    startup_files: Vec<PathBuf>,
}

impl Protected {
    pub fn new(
        writable: &[PathBuf],
        folder: PathBuf,
        git_dirs: Vec<PathBuf>,
        startup_files: Vec<PathBuf>,
    ) -> Self {
        // A child's scope may lie inside a repository that is nested in the folder.
        let roots = writable.iter().chain([&folder]);
        let nested = roots.clone().flat_map(|root| folders_in(root));
        let nested = nested.filter(|dir| dir.join(".git").exists());
        let projects = roots.cloned().chain(nested).filter(|dir| dir.is_dir()).collect();
        Self { folder, projects, git_dirs, startup_files }
    }

    /// All of them, whether they exist or not. Where one is a link, so is what it leads to.
    pub fn paths(&self) -> BTreeSet<PathBuf> {
        let mut paths = BTreeSet::from_iter(self.startup_files.iter().cloned());
        for project in &self.projects {
            paths.insert(project.join(".belay"));
            let entry = project.join(".git");
            if !entry.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                paths.insert(entry.clone());
            }
            if !entry.exists() {
                // `git init` may make these, as long as it puts nothing in them that runs.
                of_git_dir(&entry, project, 0, &mut paths);
            }
            if let Some(git_dir) = entry.canonicalize().ok().filter(|real| real.is_dir()) {
                of_git_dir(&git_dir, project, 0, &mut paths);
            }
        }
        for git_dir in &self.git_dirs {
            if !paths.contains(&git_dir.join("config")) {
                of_git_dir(git_dir, &self.folder, 0, &mut paths);
            }
        }
        let links = paths.iter().filter(|path| path.is_symlink());
        let targets: Vec<_> = links.filter_map(|link| resolve(link, "".as_ref()).ok()).collect();
        paths.extend(targets);
        paths
    }
}

fn of_git_dir(git_dir: &Path, top: &Path, depth: usize, paths: &mut BTreeSet<PathBuf>) {
    // `commondir` sends git to another folder for its hooks and config.
    let redirects = ["commondir", "config.worktree"];
    paths.extend(["hooks", "config"].iter().chain(&redirects).map(|name| git_dir.join(name)));
    // A hook that links to a script in the project.
    let hooks = fs::read_dir(git_dir.join("hooks")).into_iter().flatten().flatten();
    let links =
        hooks.take(MAX_ENTRIES).filter(|hook| hook.file_type().is_ok_and(|k| k.is_symlink()));
    paths.extend(links.map(|hook| hook.path()));
    for worktree in folders_in(&git_dir.join("worktrees")) {
        paths.extend(redirects.map(|name| worktree.join(name)));
    }
    for (key, value) in git::settings(&git_dir.join("config")) {
        let named = match key.as_str() {
            "core.hookspath" => resolve(top, value.as_ref()),
            "include.path" | "includeif.path" => resolve(git_dir, value.as_ref()),
            "core.worktree" => resolve(git_dir, value.as_ref()).map(|top| top.join(".git")),
            _ => continue,
        };
        paths.extend(named.into_iter().filter(|path| path != git_dir && path != top));
    }
    of_submodules(&git_dir.join("modules"), top, depth, paths);
}

/// A submodule's name may have slashes in it.
fn of_submodules(folder: &Path, top: &Path, depth: usize, paths: &mut BTreeSet<PathBuf>) {
    for inner in folders_in(folder).filter(|_| depth < MAX_DEPTH) {
        let visit = if inner.join("config").exists() { of_git_dir } else { of_submodules };
        visit(&inner, top, depth + 1, paths);
    }
}

pub(crate) fn is_git_config(path: &Path) -> bool {
    let is_named = path.ends_with("config") || path.ends_with("config.worktree");
    is_named && path.iter().any(|name| name.as_encoded_bytes().ends_with(b".git"))
}

/// The settings in a git config that are not known to run nothing.
pub(crate) fn potent_settings(config: &Path) -> impl Iterator<Item = String> {
    let is_inert = |key: &str, value: &str| match key {
        // `ext::COMMAND` runs it.
        "remote.url" | "submodule.url" => !value.contains("::"),
        _ => INERT.split_whitespace().any(|inert| inert == key),
    };
    let settings = git::settings(config).into_iter();
    settings
        .filter(move |(key, value)| !is_inert(key, value))
        .map(|(key, value)| key + "=" + &value)
}
