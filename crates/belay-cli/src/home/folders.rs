//! Where belay keeps its files.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use ring::digest::{SHA256, digest};

use crate::failure::{Failure, Result};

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
        let mut project = belay_tools::git_dir(folder).unwrap_or_else(|| folder.into());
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
}

/// The start of a pod's or a file's name, which tells of `folder`.
pub fn short_name(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("-");
    name.truncate(24);
    if name.is_empty() { "pod" } else { name.trim_end_matches('-') }.into()
}

pub fn fingerprint(bytes: &[u8]) -> String {
    digest(&SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
