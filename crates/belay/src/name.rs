//! What a pod may be called.

use crate::error::{Error, Result};

const MAX_PART: usize = 64;
const MAX_NAME: usize = 200;

/// Checks that `name` can name a pod: letters, digits, `.`, `_` and `-`, beginning with a letter
/// or digit. A `/` joins a parent's name to its child's.
pub fn check_name(name: &str) -> Result<()> {
    let is_part = |part: &str| {
        part.len() <= MAX_PART
            && part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    if name.len() <= MAX_NAME && name.split('/').all(is_part) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{:?} is not a pod name: use up to {MAX_PART} ASCII letters, digits, `.`, `_` and `-`, \
         beginning with a letter or digit",
        crate::util::clip(name, 80)
    )))
}

/// The name of the pod that spawned the one called `name`.
pub fn parent_of(name: &str) -> Option<&str> {
    name.rsplit_once('/').map(|(parent, _)| parent)
}

/// Whether the pod called `name` is `root` or one of its descendants.
pub fn is_within(name: &str, root: &str) -> bool {
    name.strip_prefix(root).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The name of the root of the tree that the pod called `name` is in.
pub fn root_of(name: &str) -> &str {
    name.split_once('/').map_or(name, |(root, _)| root)
}

/// The name of the child pod that asked the question `id`. A root's questions name nobody.
pub fn asker_of(id: &str) -> Option<&str> {
    id.split_once(':').map(|(asker, _)| asker)
}
