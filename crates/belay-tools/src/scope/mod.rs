//! Where a pod reads and writes: one set of rules for file tools and commands.
//!
//! Rules are on real paths, and the longest that matches decides. A path is resolved, then
//! checked, then opened in a way that follows no link, so a link swapped in after the check makes
//! the use fail.

mod git;
mod layout;
mod place;
pub(crate) mod protected;
mod system;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use belay::{Cx, PodContext};
use tempfile::TempDir;

pub(crate) use self::layout::{Access, Layout, Need, Standing, keep_hidden};
pub(crate) use self::place::{Place, absolute, resolve};
use crate::lock;
use crate::rights::{Approve, Rights, RightsOf};

/// The git folder that holds the history of `folder`, a real path: the same for all its worktrees.
pub fn git_dir(folder: &Path) -> Option<PathBuf> {
    git::Repository::around(folder).map(|repository| repository.common)
}

/// The source of one pod's [`Scope`], which follows its rights as they change.
pub(crate) struct Scopes {
    pub pod: PodContext,
    rights: RightsOf,
    temp: Mutex<Option<TempDir>>,
    latest: Mutex<Option<(Rights, Arc<Layout>)>>,
    /// What each call of the current reply has asked for. It runs only if that was approved.
    grants: Mutex<HashMap<String, (PathBuf, Need)>>,
}

impl Scopes {
    pub fn new(pod: PodContext, rights: RightsOf) -> Self {
        let (temp, latest, grants) = Default::default();
        Self { pod, rights, temp, latest, grants }
    }

    /// The pod's rights as they are now.
    pub fn rights(&self) -> Rights {
        (self.rights)(&self.pod)
    }

    /// Roots are resolved when the rights change and not for each call, so that a command cannot
    /// widen the scope by turning one into a link.
    pub fn layout(&self) -> Result<Arc<Layout>> {
        let rights = self.rights();
        let mut latest = lock(&self.latest);
        if let Some((_, layout)) = latest.as_ref().filter(|(known, _)| *known == rights) {
            return Ok(layout.clone());
        }
        let output = self.pod.output_dir().context("cannot make a folder for saved output")?;
        let temp = self.temp_dir().context("cannot make a temp folder")?;
        let layout = Arc::new(Layout::new(&rights, &temp, &output)?);
        Ok(latest.insert((rights, layout)).1.clone())
    }

    fn temp_dir(&self) -> std::io::Result<PathBuf> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let make = || tempfile::Builder::new().prefix("belay-tmp-").permissions(private).tempdir();
        let mut slot = lock(&self.temp);
        let dir = slot.take().map_or_else(make, Ok)?;
        Ok(slot.insert(dir).path().into())
    }

    /// The scope of the call that has `cx`, with what a user approved for it.
    pub fn for_call(&self, cx: &Cx) -> Result<Scope> {
        // The pod's own id comes first.
        let id = cx.id().split_once('-').map(|(_, id)| id);
        let grant = id.and_then(|id| lock(&self.grants).get(id).cloned());
        Ok(Scope { layout: self.layout()?, grant })
    }

    /// The real path that `path` names now, unchecked: the name to claim it by.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        resolve(&self.rights().folder, path).unwrap_or_else(|_| path.into())
    }

    pub fn set_grant(&self, call: &str, grant: Option<(PathBuf, Need)>) {
        match grant {
            Some(grant) => lock(&self.grants).insert(call.into(), grant),
            None => lock(&self.grants).remove(call),
        };
    }

    pub fn forget_grants(&self) {
        lock(&self.grants).clear();
    }
}

/// What one call may read and write.
#[derive(Clone, Debug)]
pub(crate) struct Scope {
    layout: Arc<Layout>,
    grant: Option<(PathBuf, Need)>,
}

impl Scope {
    /// The real path of the working folder.
    pub fn folder(&self) -> &Path {
        &self.layout.rights.folder
    }

    /// Resolves `path`, which need not exist, and fails unless the call may use it so.
    pub fn locate(&self, path: impl AsRef<Path>, need: Need) -> Result<Place> {
        let path = path.as_ref();
        let real = resolve(self.folder(), path).with_context(|| path.display().to_string())?;
        match self.standing(&real, need) {
            Standing::Inside => Ok(Place::new(real)),
            Standing::Beyond(why) | Standing::Refused(why) => bail!("{} {why}", real.display()),
        }
    }

    /// An entry that was met while walking a [`Place`] without following links, if the call may
    /// read it. This makes no system call.
    pub fn found(&self, path: &Path) -> Option<Place> {
        let plain = !path.components().any(|part| part == std::path::Component::ParentDir);
        let inside = matches!(self.standing(path, Need::Read), Standing::Inside);
        (plain && inside).then(|| Place::new(path.into()))
    }

    fn standing(&self, real: &Path, need: Need) -> Standing {
        let standing = self.layout.standing(real, need);
        let granted = |(root, granted): &(PathBuf, Need)| {
            // Leave to search a folder is no leave to read the credentials that lie deeper in it.
            let (rule, access) = self.layout.rule(real);
            let secret = access == Access::Secret && !root.starts_with(rule);
            real.starts_with(root) && need <= *granted && !secret
        };
        match standing {
            Standing::Beyond(_) if self.layout.rights.approve == Approve::All => Standing::Inside,
            Standing::Beyond(_) if self.grant.as_ref().is_some_and(granted) => Standing::Inside,
            standing => standing,
        }
    }
}
