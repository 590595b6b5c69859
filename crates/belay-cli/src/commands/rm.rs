//! `belay rm`.

use std::io::Write;
use std::time::{Duration, UNIX_EPOCH};

use belay::{State, is_within};
use belay_tools::worktree;

use crate::failure::{Failure, Result};
use crate::home::Store;
use crate::host::Claim;
use crate::output::{inert, say};

pub async fn named(store: &Store, names: &[String], force: bool) -> Result {
    for name in names {
        store.pod(name).await?;
        if !force && store.connect(name).await?.is_some() {
            return Err(is_up(name));
        }
    }
    for name in names {
        remove(store, name, force).await?;
    }
    Ok(store.journal.shrink().await?)
}

/// A tree goes whole or not at all.
pub async fn older_than(store: &Store, age: Duration) -> Result {
    let pods = store.list().await?;
    for tree in pods.chunk_by(|_, next| next.parent.is_some()) {
        let idle_for = |time_ms| (UNIX_EPOCH + Duration::from_millis(time_ms)).elapsed();
        let is_old = |time_ms| idle_for(time_ms).is_ok_and(|idle| idle >= age);
        if tree.iter().all(|pod| pod.status == State::Stopped && is_old(pod.updated_ms)) {
            for pod in tree.iter().rev() {
                remove_one(store, &pod.name, false).await?;
                say(&pod.name)?;
            }
        }
    }
    Ok(store.journal.shrink().await?)
}

async fn remove(store: &Store, root: &str, force: bool) -> Result {
    if force {
        store.stop(root).await?;
    }
    let mut tree = store.journal.list().await?;
    tree.retain(|head| is_within(&head.name, root));
    // Children first, so that a failure leaves no orphan.
    tree.sort_by(|a, b| b.name.cmp(&a.name));
    for head in tree {
        remove_one(store, &head.name, force).await?;
    }
    Ok(())
}

async fn remove_one(store: &Store, name: &str, force: bool) -> Result {
    let lock = match store.claim(name).await? {
        Claim::Ours(lock) => lock,
        Claim::Theirs(_) if force => store.stop(name).await?,
        Claim::Theirs(_) => return Err(is_up(name)),
    };
    store.journal.remove(name).await?;
    let tree = worktree::path_of(&store.home.worktrees(), name);
    if tree.is_dir() {
        match worktree::remove(&tree) {
            Ok(()) => drop(tree.parent().map(std::fs::remove_dir)),
            Err(why) => {
                let kept = format!("belay: kept the worktree {}: {why:#}", tree.display());
                let _ = writeln!(std::io::stderr(), "{}", inert(&kept));
            }
        }
    }
    std::fs::remove_dir_all(lock.path()).map_err(|error| Failure::cannot_use(lock.path(), error))
}

fn is_up(name: &str) -> Failure {
    Failure::failed(format!("`{name}` is up: stop it first, or use --force"))
}
