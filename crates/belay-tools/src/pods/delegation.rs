//! What a parent asked for, beyond a task and a scope.

use std::path::PathBuf;

use belay::Child;
use serde::{Deserialize, Serialize};

/// What `spawn_pod` keeps in a [`Child`]'s settings. This is a stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Delegation {
    /// The model that was asked for, as `PROVIDER/MODEL`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Its working folder, if that is in a git worktree of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<PathBuf>,
}

impl Delegation {
    /// Of a child that `spawn_pod` made.
    pub fn of(child: &Child) -> Self {
        Self::deserialize(&child.settings).unwrap_or_default()
    }
}
