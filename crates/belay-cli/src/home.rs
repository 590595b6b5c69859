//! Where belay keeps its files.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use belay::journal::Journal;
use belay::{Sqlite, StoredPod};
use etcetera::BaseStrategy;

use crate::config::fingerprint;
use crate::failure::{Failure, Result};
use crate::storage::Storage;

/// The user's folders. Both are `BELAY_HOME` if that is set.
#[derive(Clone, Debug)]
pub struct Home {
    pub config: PathBuf,
    pub state: PathBuf,
}

impl Home {
    pub fn find() -> Result<Self> {
        if let Some(home) = std::env::var_os("BELAY_HOME").filter(|home| !home.is_empty()) {
            return Ok(Self::at(&std::path::absolute(home)?));
        }
        let usual = etcetera::choose_base_strategy()
            .map_err(|_| Failure::usage("there is no home folder: set HOME or BELAY_HOME"))?;
        let state = usual.state_dir().unwrap_or_else(|| usual.data_dir());
        Ok(Self { config: usual.config_dir().join("belay"), state: state.join("belay") })
    }

    pub fn at(folder: &Path) -> Self {
        Self { config: folder.into(), state: folder.into() }
    }

    pub fn journal_path(&self) -> PathBuf {
        self.state.join("journal.db")
    }

    pub fn worktrees(&self) -> PathBuf {
        self.state.join("worktrees")
    }

    pub fn runtime_dir(&self, pod: &str) -> PathBuf {
        self.state.join("pods").join(pod.replace('/', "+"))
    }

    /// The notes of the project that `folder` is in. A repository's worktrees are one project.
    pub fn memory_dir(&self, folder: &Path) -> PathBuf {
        let mut project = belay_tools::scope::git_dir(folder).unwrap_or_else(|| folder.into());
        // So that a folder keeps its notes when it becomes a repository.
        if project.ends_with(".git") {
            project.pop();
        }
        let hash = fingerprint(project.as_os_str().as_encoded_bytes());
        self.state.join("memory").join(format!("{}-{}", short_name(&project), &hash[..12]))
    }

    /// A folder for its owner alone, made if need be.
    pub fn state_dir(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        let dir = self.state.join(name);
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&dir);
        made.map_err(|error| {
            let place = self.state.display();
            Failure::failed(format!("cannot write in {place}: {error}; set BELAY_HOME to move it"))
        })?;
        Ok(dir)
    }

    pub fn open(self) -> Result<Store> {
        let (pods, path) = (self.state_dir("pods")?, self.journal_path());
        // To SQLite an empty file is a new database. Pods' folders are made after it has content.
        let had_pods = fs::read_dir(&pods).is_ok_and(|mut pods| pods.next().is_some());
        if had_pods && fs::metadata(&path).is_ok_and(|file| file.len() == 0) {
            let path = path.display();
            return Err(Failure::failed(format!(
                "the journal {path} is damaged: it is empty. Restore it, or delete it to start anew"
            )));
        }
        Ok(Store { journal: Storage::Local(Sqlite::open(path)?), home: self })
    }
}

/// A home whose journal is open.
#[derive(Clone, Debug)]
pub struct Store {
    pub home: Home,
    pub journal: Storage,
}

impl Store {
    /// Fails if there is no such pod.
    pub async fn pod(&self, name: &str) -> Result<StoredPod> {
        Ok(StoredPod::open(self.journal.clone(), name).await?)
    }

    /// A name that no pod has, which tells where it works.
    pub async fn new_name(&self, folder: &Path) -> Result<String> {
        let place = short_name(folder);
        loop {
            let tag: String = std::iter::repeat_with(|| fastrand::digit(36)).take(6).collect();
            let name = format!("{place}-{tag}");
            if self.journal.head(&name).await?.is_none() {
                return Ok(name);
            }
        }
    }
}

fn short_name(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("-");
    name.truncate(24);
    if name.is_empty() { "pod" } else { name.trim_end_matches('-') }.into()
}
