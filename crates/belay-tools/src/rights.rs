//! What a user lets a pod do.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use belay::PodContext;
use serde::{Deserialize, Serialize};

/// Gives a pod's rights as they are now.
pub(crate) type RightsOf = Arc<dyn Fn(&PodContext) -> Rights + Send + Sync>;

/// When a pod asks before it acts. A greater mode allows more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Approve {
    /// Before every write and command.
    Ask,
    /// Before it goes beyond its scope or its sandbox.
    #[default]
    Auto,
    /// Never, and commands run with no sandbox.
    All,
}

impl FromStr for Approve {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(text))
    }
}

impl fmt::Display for Approve {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A pod's rights. Relative paths start at `folder`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rights {
    /// Its working folder, which it can always read.
    pub folder: PathBuf,
    /// When it asks.
    pub approve: Approve,
    /// Where it writes, besides its private temp folder.
    pub write: Vec<PathBuf>,
    /// What it reads, besides those and what a build needs.
    pub read: Vec<PathBuf>,
    /// What it has delegated to children, and only reads meanwhile.
    pub delegated: Vec<PathBuf>,
    /// What it may not even ask to read, such as belay's home. Only `folder` and `read` can open a
    /// part of it.
    pub hidden: Vec<PathBuf>,
    /// Files that decide what runs outside the sandbox, besides git's and belay's own. It changes
    /// them only if a user allows it.
    pub protected: Vec<PathBuf>,
    /// Whether it has the host's network.
    pub allow_net: bool,
    /// Whether it may only look. Its commands then stay in the sandbox in every mode.
    pub read_only: bool,
    /// Whether it is a child. `write` is then its scope: real paths, which file tools leave only if
    /// a user allows it. One that has become a link counts for nothing.
    pub is_child: bool,
    /// Commands that run without a question, by their first words, such as `cargo test`. To go
    /// beyond the sandbox, they still ask.
    pub allow: Vec<String>,
    /// Commands that run without a question, and get what they ask for beyond the sandbox.
    pub allow_outside: Vec<String>,
    /// Commands that are refused, in every mode.
    pub deny: Vec<String>,
}

impl Rights {
    /// The default rights of a pod that works in `folder`.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        Self {
            write: vec![std::path::absolute(&folder).unwrap_or_else(|_| folder.clone())],
            folder,
            approve: Approve::default(),
            read: Vec::new(),
            delegated: Vec::new(),
            hidden: Vec::new(),
            protected: Vec::new(),
            allow_net: false,
            read_only: false,
            is_child: false,
            allow: Vec::new(),
            allow_outside: Vec::new(),
            deny: Vec::new(),
        }
    }

    /// Whether its commands run in the sandbox, unless they ask not to.
    pub(crate) fn confines(&self) -> bool {
        self.approve != Approve::All || self.read_only
    }
}
