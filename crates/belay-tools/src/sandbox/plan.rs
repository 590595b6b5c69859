//! A pod's rules, applied to the files that exist at this moment.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::scope::{Access, Layout, protected};

/// What programs ask the kernel about the machine. File tools have no need of these.
const KERNEL: [&str; 4] =
    ["/proc", "/sys/devices/system", "/sys/fs/cgroup", "/sys/kernel/mm/transparent_hugepage"];

/// How a path, and all beneath it, looks to a command.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Show {
    Read,
    Write,
    /// An empty folder, or a file that cannot be opened.
    Nothing,
    /// A folder that only holds its name against commands.
    Placeholder,
    /// A link that leads to something in the view.
    Link(OsString),
}

type Identity = (u64, Option<SystemTime>);

/// A number alone will not do: the next file gets that of the one it replaces.
fn identity(found: fs::Metadata) -> Identity {
    let modified = found.modified().ok().filter(|_| !found.is_dir());
    (found.ino(), found.created().ok().or(modified))
}

#[derive(Debug, Default)]
pub(super) struct Plan {
    /// A folder comes before what is in it.
    shown: BTreeMap<PathBuf, Show>,
    /// A file that is replaced from outside loses what was mounted on it. That changes the plan.
    files: Vec<Identity>,
    /// What a command must not create or change.
    guarded: BTreeSet<PathBuf>,
    /// Git's records of the other worktrees, which mounts keep read-only, however many come.
    siblings: Option<PathBuf>,
}

impl Plan {
    pub fn new(layout: &Layout) -> Self {
        let mut plan = Self { guarded: layout.protected_paths(), ..Self::default() };
        let rules = layout.rules.iter().map(|(path, access)| (path.as_path(), *access));
        let mut rules: BTreeMap<_, _> = rules.collect();
        rules.extend(["/dev", "/sys"].map(|path| (Path::new(path), Access::Hidden)));
        rules.extend(KERNEL.map(|path| (Path::new(path), Access::Read)));
        let own = layout.worktree.as_deref().filter(|own| layout.rule(own).1 == Access::Write);
        if let Some((own, siblings)) = own.and_then(|own| Some((own, own.parent()?))) {
            rules.extend([(siblings, Access::Read), (own, Access::Write)]);
            plan.siblings = Some(siblings.into());
        }
        let protected = plan.guarded.clone();
        rules.extend(protected.iter().map(|path| (path.as_path(), Access::Read)));
        for (path, access) in rules {
            plan.add(path, access);
        }
        let links = layout.links.iter().map(|(link, to)| (link.clone(), Show::Link(to.into())));
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        for (path, show) in links.chain(home.map(|home| (home, Show::Nothing))) {
            if plan.at(&path) == &Show::Nothing {
                plan.shown.entry(path).or_insert(show);
            }
        }
        plan
    }

    fn add(&mut self, path: &Path, access: Access) {
        let mut show = match access {
            Access::Write => Show::Write,
            Access::Read => Show::Read,
            Access::Hidden | Access::Secret | Access::Outside => Show::Nothing,
        };
        let above = self.at(path).clone();
        if above == show || above == Show::Placeholder {
            return;
        }
        let Ok(found) = fs::symlink_metadata(path) else {
            if above == Show::Write && show == Show::Nothing {
                self.guarded.insert(path.into());
            }
            return;
        };
        if found.is_symlink() && above != Show::Write {
            // It was no link when the rights were set.
            return;
        }
        if above == Show::Write {
            self.pin_folders_above(path);
            if path.ends_with(".belay") && fs::read_dir(path).is_ok_and(|d| d.count() == 0) {
                show = Show::Placeholder;
            }
        }
        self.files.push(identity(found));
        self.shown.insert(path.into(), show);
    }

    /// A mount point cannot be renamed, so neither can what it holds be put elsewhere.
    fn pin_folders_above(&mut self, path: &Path) {
        for folder in path.ancestors().skip(1) {
            if self.shown.contains_key(folder) {
                break;
            }
            self.files.extend(fs::symlink_metadata(folder).map(identity));
            self.shown.insert(folder.into(), Show::Write);
        }
    }

    fn at(&self, real: &Path) -> &Show {
        real.ancestors().find_map(|path| self.shown.get(path)).unwrap_or(&Show::Nothing)
    }

    pub fn shows_the_same(&self, other: &Self) -> bool {
        self.shown == other.shown && self.files == other.files
    }

    pub fn writes_under(&self, real: &Path) -> bool {
        let mut deeper = self.shown.iter().filter(|(path, _)| path.starts_with(real));
        self.at(real) == &Show::Write || deeper.any(|(_, show)| show == &Show::Write)
    }

    /// The guarded paths that the kernel does not hold. Git replaces its config whenever it sets
    /// something, so outside the sandbox it may take the mount from under a command.
    pub fn unheld(&self, has_mounts: bool) -> impl Iterator<Item = &Path> {
        self.guarded.iter().map(PathBuf::as_path).filter(move |path| {
            let is_mounted_config =
                self.shown.contains_key(*path) && protected::is_git_config(path);
            !has_mounts || is_mounted_config || self.at(path) == &Show::Write
        })
    }
}

#[cfg(target_os = "linux")]
impl Plan {
    pub fn mounts(&self) -> impl Iterator<Item = (&Path, &Show)> {
        self.shown.iter().map(|(path, show)| (path.as_path(), show))
    }

    /// The rules for Landlock alone. It could spare a guarded path only by refusing new files
    /// beside it, so those are left to the watch.
    pub fn without_mounts(&self) -> impl Iterator<Item = (&Path, &Show)> {
        self.mounts().filter(|(path, show)| match show {
            Show::Read => !self.guarded.contains(*path) && self.siblings.as_deref() != Some(path),
            Show::Write | Show::Nothing => true,
            Show::Placeholder | Show::Link(_) => false,
        })
    }
}
