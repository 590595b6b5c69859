//! A child's rights, which are worked out from its parent's for each call.

use std::path::Path;

use belay::{Child, PodContext, is_within};

use super::{Delegation, worktree};
use crate::rights::{Approve, Rights, RightsOf};
use crate::scope::{absolute, keep_hidden, resolve};

/// The rights of `pod`, in a tree whose root has those that `of_root` gives.
pub(crate) fn in_tree(of_root: &RightsOf, worktrees: Option<&Path>, pod: &PodContext) -> Rights {
    let mut rights = inherited(of_root, pod);
    let trees_own = worktrees.map(|home| worktree::of_tree(home, pod.name()));
    rights.read.extend(trees_own.filter(|dir| dir.is_dir()));
    if !rights.read_only {
        let lineage = std::iter::successors(Some(pod), |pod| pod.parent());
        let writers = lineage.flat_map(|pod| pod.children().writers());
        let others = writers.filter(|(writer, _)| !is_within(pod.name(), writer));
        rights.delegated.extend(others.flat_map(|(_, scope)| scope));
        rights.delegated.sort();
        rights.delegated.dedup();
    }
    rights
}

fn inherited(of_root: &RightsOf, pod: &PodContext) -> Rights {
    let Some(parent) = pod.parent() else { return keep_hidden(of_root(pod)) };
    narrowed(inherited(of_root, parent), parent.children().get(pod.name()).ok())
}

fn narrowed(mut parent: Rights, child: Option<Child>) -> Rights {
    let worktree = child.as_ref().and_then(|child| Delegation::of(child).worktree);
    let mut scope = child.map(|child| child.scope).unwrap_or_default();
    // The parent's own rights may have shrunk since.
    let real = |root: &Path| resolve(&parent.folder, root).ok();
    let roots = Vec::from_iter(parent.write.iter().filter_map(|root| real(root)));
    let is_free = parent.approve == Approve::All && !parent.is_child;
    scope.retain(|path| is_free || roots.iter().any(|root| path.starts_with(root)));

    // It reads what its root writes: by the same names, or a link that a command put in the place
    // of one would be followed.
    if !parent.is_child {
        parent.read.extend(parent.write.iter().flat_map(|root| absolute(&parent.folder, root)));
        parent.read.push(parent.folder.clone());
    }
    let (folder, write) = worktree.map_or((parent.folder, scope), |own| (own.clone(), vec![own]));
    let read_only = parent.read_only || write.is_empty();
    Rights { folder, write, read_only, is_child: true, ..parent }
}
