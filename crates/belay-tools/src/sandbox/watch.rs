//! Notices changes to protected paths that the kernel does not hold.

use std::collections::BTreeSet;
use std::fmt;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::lock;
use crate::scope::{Place, protected};

/// How many entries under one path are looked at.
const MAX_ENTRIES: usize = 1024;

/// What there is at a path that could decide what runs. A new repository has none of it.
type Traits = BTreeSet<String>;

struct Watched {
    path: PathBuf,
    was_missing: bool,
    traits: Traits,
}

pub(crate) struct Watch(Mutex<Vec<Watched>>);

/// A protected path that changed while a command ran.
pub(crate) struct Breach {
    path: PathBuf,
    /// Its new name, if it was put out of git's way.
    pub set_aside: Option<PathBuf>,
}

impl Watch {
    pub(super) fn new<'a>(paths: impl Iterator<Item = &'a Path>) -> Self {
        let watched = paths.map(|path| {
            let traits = traits(path);
            Watched {
                path: path.into(),
                was_missing: traits.is_none(),
                traits: traits.unwrap_or_default(),
            }
        });
        Self(Mutex::new(watched.collect()))
    }

    /// Each change is given once.
    pub fn check(&self) -> Vec<Breach> {
        let changed = |Watched { path, was_missing, traits: known }: &mut Watched| {
            let now = traits(path).unwrap_or_default();
            if now == *known {
                return None;
            }
            // Git acts on it at the next prompt of a user's shell, before anyone could look.
            let is_gits = *was_missing && path.iter().any(|name| name == ".git");
            let set_aside = is_gits.then(|| set_aside(path)).flatten();
            if set_aside.is_none() {
                *known = now;
            }
            Some(Breach { path: path.clone(), set_aside })
        };
        lock(&self.0).iter_mut().filter_map(changed).collect()
    }
}

/// `None` if it does not exist.
fn traits(path: &Path) -> Option<Traits> {
    let found = fs::symlink_metadata(path).ok()?;
    let mut traits = Traits::new();
    if found.is_file() && protected::is_git_config(path) {
        traits.extend(protected::potent_settings(path));
    } else if !(found.is_dir() && path.ends_with(".git")) {
        collect(path, &found, &mut traits, &mut 0);
    }
    Some(traits)
}

fn collect(path: &Path, found: &fs::Metadata, traits: &mut Traits, seen: &mut usize) {
    *seen += 1;
    if *seen > MAX_ENTRIES {
        traits.insert("too many entries".into());
    } else if found.is_dir() {
        for entry in fs::read_dir(path).into_iter().flatten().flatten().take(MAX_ENTRIES) {
            if let Ok(found) = entry.metadata() {
                collect(&entry.path(), &found, traits, seen);
            }
        }
    } else if path.extension().is_none_or(|extension| extension != "sample") {
        // Unlike the time of modification, this one cannot be set.
        let (inode, changed) = (found.ino(), (found.ctime(), found.ctime_nsec()));
        traits.insert(format!("{path:?} {inode} {} {changed:?}", found.len()));
    }
}

fn set_aside(path: &Path) -> Option<PathBuf> {
    let place = Place::new(path.into());
    let (folder, name) = place.parent().ok()?;
    let new_name = format!("{}.refused-{:08x}", name.display(), fastrand::u32(..));
    rustix::fs::renameat(&folder, name, &folder, &new_name).ok()?;
    Some(path.with_file_name(new_name))
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.display();
        write!(
            f,
            "{path} changed while a command ran, and can decide what runs outside the sandbox"
        )?;
        match &self.set_aside {
            Some(now) => write!(f, ". It was renamed to {}", now.display()),
            None => write!(f, ". Check it"),
        }
    }
}
