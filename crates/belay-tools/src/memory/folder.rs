//! The folder of notes. A note is a regular file in it whose name ends in `.md`.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use belay::Cx;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use crate::files::{Original, TextReader, save, sync_folder};
use crate::wording::clip;

const MAX_NOTE: usize = 64 << 10;
const MAX_NAME: usize = 200;
const MAX_SUMMARY: usize = 80;

pub struct Folder<'a> {
    pub path: &'a Path,
    pub handle: File,
}

impl<'a> Folder<'a> {
    pub fn open(path: &'a Path) -> Result<Option<Self>> {
        match fs::open(path, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()) {
            Ok(handle) => Ok(Some(Self { path, handle: handle.into() })),
            Err(Errno::NOENT) => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot open {}", path.display())),
        }
    }

    pub fn create(path: &'a Path) -> Result<Self> {
        let failure = || format!("cannot make {}", path.display());
        DirBuilder::new().recursive(true).mode(0o700).create(path).with_context(failure)?;
        Self::open(path)?.with_context(failure)
    }

    /// Keeps other writers out, in any process, until the result is dropped.
    pub fn lock(&self, cx: &Cx) -> Result<File> {
        let lock = self.open_file(".lock", OFlags::RDWR | OFlags::CREATE)?;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(lock),
                // A blocking lock could not be interrupted.
                Err(TryLockError::WouldBlock) => cx.sleep(Duration::from_millis(2))?,
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
    }

    pub fn list(&self) -> io::Result<Vec<(String, Stat)>> {
        let mut notes = Vec::new();
        for entry in fs::Dir::read_from(&self.handle)? {
            if let Some(name) = entry?.file_name().to_str().ok().and_then(name_of_file) {
                notes.extend(self.stat(name).map(|stat| (name.to_owned(), stat)));
            }
        }
        Ok(notes)
    }

    pub fn stat(&self, name: &str) -> Option<Stat> {
        let stat = fs::statat(&self.handle, file_name(name), AtFlags::SYMLINK_NOFOLLOW).ok()?;
        FileType::from_raw_mode(stat.st_mode).is_file().then_some(stat)
    }

    fn open_file(&self, file: &str, flags: OFlags) -> rustix::io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        fs::openat(&self.handle, file, flags, Mode::from_raw_mode(0o666)).map(File::from)
    }

    /// A whole note, as it is stored.
    pub fn load(&self, name: &str) -> Result<Option<(Original, Vec<u8>)>> {
        let original = match self.open_file(&file_name(name), OFlags::RDONLY) {
            Err(Errno::NOENT) => return Ok(None),
            file => Original::new(file?)?,
        };
        let mut bytes = Vec::new();
        (&original.file).take(MAX_NOTE as u64 + 1).read_to_end(&mut bytes)?;
        check_size(&bytes)?;
        Ok(Some((original, bytes)))
    }

    /// The text of a note, or its start if a person made it too long, or why it has none.
    pub fn text(&self, name: &str) -> String {
        let read = || {
            let file = self.open_file(&file_name(name), OFlags::RDONLY)?;
            let mut bytes = Vec::with_capacity(4 << 10);
            file.take(MAX_NOTE as u64).read_to_end(&mut bytes)?;
            decode(&bytes)
        };
        read().unwrap_or_else(|error| format!("[Not shown: {error}.]"))
    }

    pub fn save(&self, name: &str, content: &[u8], original: Option<&Original>) -> io::Result<()> {
        save(self.handle.as_fd(), file_name(name).as_ref(), content, original)
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        fs::unlinkat(&self.handle, file_name(name), AtFlags::empty())?;
        sync_folder(self.handle.as_fd())
    }
}

pub fn decode(bytes: &[u8]) -> io::Result<String> {
    io::read_to_string(TextReader::new(bytes))
}

pub fn check_size(note: &[u8]) -> Result<()> {
    ensure!(note.len() <= MAX_NOTE, "a note may hold {} KiB: split it", MAX_NOTE >> 10);
    Ok(())
}

pub fn file_name(name: &str) -> String {
    format!("{name}.md")
}

pub fn name_of_file(file: &str) -> Option<&str> {
    file.strip_suffix(".md").filter(|name| is_name(name))
}

/// The name that the model means by `given`.
pub fn note_name(given: &str) -> Result<&str> {
    let name = given.strip_suffix(".md").unwrap_or(given);
    ensure!(is_name(name), "`name` must be a short file name with no slash, such as `build-tips`");
    Ok(name)
}

fn is_name(name: &str) -> bool {
    (1..=MAX_NAME).contains(&name.len())
        && !name.starts_with('.')
        && !name.contains(|c: char| c == '/' || c.is_control())
}

/// The first line that says something, after any front matter.
pub fn summary(text: &str) -> String {
    let after_front_matter = text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n"));
    let body = after_front_matter.map_or(text, |(_, body)| body);
    let line = body.lines().find(|line| line.contains(char::is_alphanumeric)).unwrap_or_default();
    clip(line.trim_start_matches('#').trim(), 0, MAX_SUMMARY)
}
