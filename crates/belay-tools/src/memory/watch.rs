//! Says which notes have changed, so that a search need not look at every file.

use std::collections::HashSet;

use super::folder::Folder;

#[cfg(target_os = "linux")]
pub struct Watch {
    events: std::os::fd::OwnedFd,
    folder_stamp: crate::files::Stamp,
}

#[cfg(target_os = "linux")]
impl Watch {
    pub fn start(folder: &Folder) -> Option<Self> {
        use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        let of_notes = WatchFlags::CREATE | WatchFlags::MODIFY | WatchFlags::ATTRIB;
        let of_names = WatchFlags::MOVE | WatchFlags::DELETE | WatchFlags::MOVE_SELF;
        inotify::add_watch(&events, folder.path, of_notes | of_names).ok()?;
        Some(Self { events, folder_stamp: Self::stamp(folder)? })
    }

    /// The notes touched since the last time. `None` if it cannot tell, and so must start anew.
    pub fn changes(&mut self, folder: &Folder) -> Option<HashSet<String>> {
        let before = std::mem::replace(&mut self.folder_stamp, Self::stamp(folder)?);
        let mut buffer = [std::mem::MaybeUninit::uninit(); 4 << 10];
        let mut events = rustix::fs::inotify::Reader::new(&self.events, &mut buffer);
        let (mut names, mut heard) = (HashSet::new(), false);
        while let Ok(event) = events.next() {
            // One with no name is about the folder itself, or says that events were lost.
            let name = event.file_name()?.to_str().ok().and_then(super::folder::name_of_file);
            names.extend(name.map(str::to_owned));
            heard = true;
        }
        // No event tells of a write from another machine, but the folder's times do.
        (heard || before == self.folder_stamp).then_some(names)
    }

    fn stamp(folder: &Folder) -> Option<crate::files::Stamp> {
        rustix::fs::fstat(&folder.handle).ok().as_ref().map(crate::files::stamp)
    }
}

/// Elsewhere, each search looks at every file's times.
#[cfg(not(target_os = "linux"))]
pub enum Watch {}

#[cfg(not(target_os = "linux"))]
impl Watch {
    pub fn start(_: &Folder) -> Option<Self> {
        None
    }

    pub fn changes(&mut self, _: &Folder) -> Option<HashSet<String>> {
        match *self {}
    }
}
