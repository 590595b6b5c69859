//! Describes the children of a coding pod. They have what their root was started with.

use std::sync::Arc;

use belay::{Builder, Child, Events, PodContext};
use belay_tools::{Coding, Delegation};
use tokio::sync::mpsc;

use super::{Host, Setup};
use crate::failure::{Failure, Result};

/// Is sent the events of each descendant that starts.
pub type Watcher = mpsc::Sender<(Arc<str>, Events)>;

impl Host {
    /// Lets the root that `builder` describes have children.
    pub(super) fn with_children(&self, builder: Builder, root: Setup, coding: Coding) -> Builder {
        let caps = root.options.caps();
        if caps.depth == 0 {
            return builder;
        }
        let tree = Arc::new((self.clone(), root, coding));
        builder.children(caps, move |parent, child| {
            let tree = tree.clone();
            async move {
                let (host, root, coding) = &*tree;
                coding.check_no_writers(parent.name(), &child.scope)?;
                Ok(host.child_pod(root, coding, &parent, &child).await?)
            }
        })
    }

    async fn child_pod(
        &self,
        root: &Setup,
        coding: &Coding,
        parent: &PodContext,
        child: &Child,
    ) -> Result<Builder> {
        let (name, delegation) = (&child.name, Delegation::of(child));
        let remembered = self.store.remembered(name).await?;
        let setup = root.for_child(&parent.settings(), remembered.as_ref(), &delegation)?;
        let Some(dir) = self.store.lock_unless_up(name).await? else {
            return Err(Failure::failed(format!("`{name}` is up in another process")));
        };
        let builder = self.equipped(name, setup, coding, &brief(child, &delegation))?;
        let Some(watcher) = &self.watcher else { return Ok(builder.runtime_dir(dir)) };
        let place = watcher.clone().reserve_owned().await.ok();
        Ok(builder.runtime_dir(dir).tools(|pod| {
            place.map(|place| place.send((pod.name().into(), pod.events())));
            Vec::new()
        }))
    }
}

/// What a child's system prompt says of its place.
fn brief(child: &Child, delegation: &Delegation) -> String {
    let scope = Vec::from_iter(child.scope.iter().map(|path| path.display().to_string()));
    let rights = match delegation.worktree {
        Some(_) => "Your folder is a git worktree of your own: commit your work.".into(),
        None if scope.is_empty() => "You can read, and change nothing.".into(),
        None => format!("You write only in: {}", scope.join(", ")),
    };
    format!(
        "\n\nYou are {}, and work for an agent that sees only your last reply. {rights}",
        child.name
    )
}
