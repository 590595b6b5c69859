//! Deletes pods.

use std::time::Duration;

use belay::journal::Journal;
use belay::{RuntimeDir, is_within};
use belay_tools::worktree;

use crate::failure::{Failure, Result};
use crate::home::{Claim, Store};
use crate::output::warn;

/// How long a host that nobody needs any more may take to end.
const ENDING: Duration = Duration::from_secs(3);

impl Store {
    /// Deletes pods with their descendants. With `force`, those that are up are stopped first.
    pub async fn remove(&self, names: &[String], force: bool) -> Result {
        for name in names {
            self.pod(name).await?;
            if !force && self.connect(name).await?.is_some() {
                return Err(is_up(name));
            }
        }
        for name in names {
            self.remove_tree(name, force).await?;
        }
        Ok(self.journal.shrink().await?)
    }

    /// Deletes a pod that was never given anything, once its host has ended by itself. One that
    /// another client keeps up stays.
    pub async fn remove_if_unused(&self, name: &str) -> Result {
        if self.cluster().is_none()
            && self.is_unused(name).await?
            && let Some(lock) = self.lock_within(name, ENDING).await
            && self.is_unused(name).await?
        {
            self.erase(name, lock).await?;
        }
        Ok(())
    }

    async fn is_unused(&self, name: &str) -> Result<bool> {
        let Some(head) = self.journal.head(name).await? else { return Ok(false) };
        let summary = head.summary()?;
        Ok(summary.turn == 0
            && summary.inbox_items == 0
            && self.journal.mail(name).await?.is_empty())
    }

    async fn remove_tree(&self, root: &str, force: bool) -> Result {
        if force {
            self.stop(root).await?;
        }
        let mut tree = self.journal.list().await?;
        tree.retain(|head| is_within(&head.name, root));
        // Children first, so that a failure leaves no orphan.
        tree.sort_by(|a, b| b.name.cmp(&a.name));
        for head in tree {
            self.remove_one(&head.name, force).await?;
        }
        Ok(())
    }

    /// It must have no children.
    pub async fn remove_one(&self, name: &str, force: bool) -> Result {
        let lock = match self.claim(name).await? {
            Claim::Ours(lock) => lock,
            Claim::Theirs(_) if force => self.stop(name).await?,
            Claim::Theirs(_) => return Err(is_up(name)),
        };
        self.erase(name, lock).await
    }

    async fn erase(&self, name: &str, lock: RuntimeDir) -> Result {
        self.journal.remove(name).await?;
        let tree = worktree::path_of(&self.home.worktrees(), name);
        if tree.is_dir() {
            match worktree::remove(&tree) {
                Ok(()) => drop(tree.parent().map(std::fs::remove_dir)),
                Err(why) => warn(format!("kept the worktree {}: {why:#}", tree.display())),
            }
        }
        std::fs::remove_dir_all(lock.path())
            .map_err(|error| Failure::cannot_use(lock.path(), error))
    }
}

fn is_up(name: &str) -> Failure {
    Failure::failed(format!("`{name}` is up: stop it first, or use --force"))
}
