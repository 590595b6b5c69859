//! A pod's rights, worked out as rules on real paths.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::git::Repository;
use super::place::{Links, resolve, trace};
use super::protected::{self, Protected};
use super::system;
use crate::rights::{Approve, Rights};

/// What a tool wants to do with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    /// Read, list or search it.
    Read,
    /// Also create, change or replace it.
    Write,
}

/// How a path stands to a scope, and why.
pub(crate) enum Standing {
    Inside,
    /// A user may allow it.
    Beyond(&'static str),
    Refused(&'static str),
}

/// What a rule says of a path and all beneath it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    Hidden,
    /// Credentials.
    Secret,
    Outside,
    Read,
    Write,
}

fn hidden(rights: &Rights) -> Vec<PathBuf> {
    [&rights.hidden[..], &[belay::spare_socket_dir()]].concat()
}

/// A root's `rights` without the folders to write that lie in hidden ones: being deeper, their
/// rules would stand. Its working folder may lie there, as a child's worktree does.
pub(crate) fn keep_hidden(mut rights: Rights) -> Rights {
    if rights.write.iter().all(|root| *root == rights.folder) {
        return rights;
    }
    let real = |path: &Path| resolve(&rights.folder, path).unwrap_or_else(|_| path.into());
    let hidden = Vec::from_iter(hidden(&rights).iter().map(|path| real(path)));
    let folder = real(Path::new("."));
    rights.write.retain(|root| {
        let root = real(root);
        let mut above = root.ancestors().take_while(|dir| *dir != folder);
        !above.any(|dir| hidden.iter().any(|hidden| hidden == dir))
    });
    rights
}

#[derive(Debug)]
pub(crate) struct Layout {
    /// With real paths.
    pub rights: Rights,
    pub temp: PathBuf,
    /// A folder's rule comes before those of what is in it.
    pub rules: BTreeMap<PathBuf, Access>,
    protected: Protected,
    /// Git's own folder for the linked worktree that it works in.
    pub worktree: Option<PathBuf>,
    /// The links that lead to the rules' paths from the names that programs use.
    pub links: Links,
}

impl Layout {
    pub(super) fn new(rights: &Rights, temp: &Path, output: &Path) -> Result<Self> {
        let folder = rights.folder.canonicalize();
        let folder = folder.with_context(|| format!("cannot use {}", rights.folder.display()))?;
        let real = |paths: &[PathBuf]| -> Result<Vec<PathBuf>> {
            let real = |path: &PathBuf| resolve(&folder, path).context(path.display().to_string());
            paths.iter().map(real).collect()
        };
        // A link in one of these may be a command's work, so it leads to no rights.
        let own = [real(&rights.write)?, real(&rights.read)?, vec![folder.clone()]].concat();
        let mut links = Links::new();
        let mut sound = |paths: &[PathBuf]| -> Vec<PathBuf> {
            let traced = paths.iter().filter_map(|path| trace(&folder, path).ok());
            let is_own = |(link, _): &(PathBuf, _)| own.iter().any(|root| link.starts_with(root));
            let (paths, ways): (_, Vec<_>) =
                traced.filter(|(_, way)| !way.iter().any(is_own)).unzip();
            links.extend(ways.concat());
            paths
        };
        // Only for their links.
        sound(&[std::env::home_dir().unwrap_or_default(), rights.folder.clone(), output.into()]);
        let mut for_builds = sound(&system::for_builds());
        let is_broad = system::broadness();
        for_builds.retain(|real| !is_broad(real));
        let (mut write, read) = (sound(&rights.write), sound(&rights.read));
        write.retain(|path| !rights.is_child || rights.write.contains(path));
        links.sort();
        links.dedup();
        let rights = Rights {
            write,
            read,
            delegated: real(&rights.delegated)?,
            hidden: real(&hidden(rights))?,
            folder: folder.clone(),
            ..rights.clone()
        };
        let writable = if rights.read_only { &[][..] } else { &rights.write };
        let (temp, output) = (temp.canonicalize()?, output.canonicalize()?);
        let repository = Repository::around(&folder);
        let worktree = repository.as_ref().and_then(|repository| repository.worktree.clone());

        // Of two rules for one path, the later stands.
        let mut rules = BTreeMap::new();
        let mut set = |access, paths: &[PathBuf]| {
            rules.extend(paths.iter().map(|path| (path.clone(), access)));
        };
        set(Access::Read, &for_builds);
        set(Access::Secret, &system::credentials());
        set(Access::Read, &[folder.clone(), output]);
        set(Access::Read, &[&rights.read[..], &rights.write].concat());
        let mut git_dirs = Vec::new();
        if let Some(Repository { top, common, .. }) = repository {
            set(Access::Read, &[top, common.clone()]);
            if writable.iter().any(|root| folder.starts_with(root)) {
                git_dirs.push(common);
            }
        }
        set(Access::Write, &[writable, &git_dirs, std::slice::from_ref(&temp)].concat());
        set(Access::Hidden, &rights.hidden);
        // The host's own entry there holds its keys.
        set(Access::Hidden, &["/proc".into()]);

        let mut startup_files = system::startup_files();
        startup_files.extend(real(&rights.protected)?);
        startup_files.retain(|path| writable.iter().any(|root| path.starts_with(root)));
        let protected = Protected::new(writable, folder, git_dirs, startup_files);
        let mut layout = Self { rights, temp, rules, protected, worktree, links };
        layout.settle();
        Ok(layout)
    }

    /// Takes the right to write from what is delegated, and drops rules that add nothing. A rule
    /// to read never narrows one to write that is above it.
    fn settle(&mut self) {
        for (path, access) in std::mem::take(&mut self.rules) {
            let above = self.rule(&path).1;
            if access != above && (access, above) != (Access::Read, Access::Write) {
                self.rules.insert(path, access);
            }
        }
        for delegated in &self.rights.delegated {
            if self.rule(delegated).1 == Access::Write {
                self.rules.insert(delegated.clone(), Access::Read);
            }
            for (path, access) in &mut self.rules {
                if path.starts_with(delegated) && *path != self.temp {
                    *access = Access::Read.min(*access);
                }
            }
        }
    }

    /// The rule that decides about `real`.
    pub fn rule(&self, real: &Path) -> (&Path, Access) {
        // A search asks this of every file. Folders sort before what is in them, the nearest last.
        let before = self.rules.range::<Path, _>((Bound::Unbounded, Bound::Included(real)));
        let rule = before.rev().find(|(path, _)| real.starts_with(path));
        rule.map_or((Path::new("/"), Access::Outside), |(path, access)| (path, *access))
    }

    /// The protected paths that the rules would let a command write.
    pub fn protected_paths(&self) -> BTreeSet<PathBuf> {
        let mut paths = self.protected.paths();
        paths.retain(|path| self.rule(path).1 == Access::Write);
        paths
    }

    /// Whether a file tool must ask before it writes `real`, which is under the writable `root`.
    fn is_protected(&self, root: &Path, real: &Path) -> bool {
        protected::by_name(root, real)
            || self.protected_paths().iter().any(|path| real.starts_with(path))
    }

    pub fn standing(&self, real: &Path, need: Need) -> Standing {
        let (root, access) = self.rule(real);
        let writes = need == Need::Write;
        match access {
            _ if writes && self.rights.read_only => {
                Standing::Refused("cannot be changed, because this pod is read-only")
            }
            _ if writes && self.rights.delegated.iter().any(|path| real.starts_with(path)) => {
                Standing::Refused("is delegated to a child pod, and read-only until that stops")
            }
            // In this mode nobody would be asked.
            _ if writes
                && access != Access::Write
                && self.rights.is_child
                && self.rights.approve == Approve::All =>
            {
                Standing::Refused("is outside the scope that this pod was given")
            }
            Access::Hidden if self.rights.approve == Approve::All => Standing::Inside,
            Access::Hidden => Standing::Refused("is hidden from this pod"),
            Access::Secret => Standing::Beyond("may hold credentials"),
            Access::Outside => Standing::Beyond("is outside this pod's scope"),
            Access::Read if writes => {
                Standing::Beyond("is outside the folders that this pod writes")
            }
            Access::Write if writes && root != self.temp && self.is_protected(root, real) => {
                Standing::Beyond("can decide what later runs outside the sandbox")
            }
            Access::Read | Access::Write => Standing::Inside,
        }
    }
}
