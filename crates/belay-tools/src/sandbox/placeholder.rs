//! Only what exists can be mounted on, so protected folders that are missing are made.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{AtFlags, mkdirat, unlinkat};

use crate::scope::{Access, Layout, Place};

/// A `.belay` folder. If it is still empty, the last pod that holds it removes it.
pub(super) struct Placeholder {
    place: Place,
    lock: File,
}

/// What cannot be made stays under the watch.
pub(super) fn for_missing(layout: &Layout) -> Vec<Placeholder> {
    let in_writable =
        |path: &&Path| path.parent().is_some_and(|p| layout.rule(p).1 == Access::Write);
    let protected = layout.protected_paths();
    let hooks = protected.iter().filter(|path| path.ends_with(".git/hooks"));
    let hooks = hooks.filter(|path| path.with_file_name("HEAD").exists());
    for kept in hooks.chain(&layout.rights.hidden).map(AsRef::as_ref).filter(in_writable) {
        make(&Place::new(kept.into()));
    }
    let folder = &layout.rights.folder;
    let others = layout.rights.write.iter().filter(|root| !root.starts_with(folder));
    let wanted = others.chain([folder]).map(|project| project.join(".belay"));
    wanted
        .filter(|path| protected.contains(path))
        .filter_map(|path| hold(Place::new(path)))
        .collect()
}

fn make(place: &Place) {
    if let Ok((folder, name)) = place.make_parent() {
        let _ = mkdirat(folder, name, 0o755.into());
    }
}

fn hold(place: Place) -> Option<Placeholder> {
    // Another pod may remove it between the two steps. A lock that someone keeps is no reason to wait.
    for _ in 0..100 {
        make(&place);
        let lock = place.open().ok()?;
        if lock.try_lock_shared().is_ok() && lock.metadata().ok()?.nlink() > 0 {
            return Some(Placeholder { place, lock });
        }
        std::thread::yield_now();
    }
    None
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        if self.lock.try_lock().is_ok()
            && let Ok((folder, name)) = self.place.parent()
        {
            let _ = unlinkat(folder, name, AtFlags::REMOVEDIR);
        }
        // Closing is not enough while a child that was just forked shares the descriptor.
        let _ = self.lock.unlock();
    }
}
