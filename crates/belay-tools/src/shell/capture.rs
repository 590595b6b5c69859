//! A command's output: its ends in memory, and a capped copy in a file.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use belay::{Excerpt, PodContext};

use crate::saved::create_output;
use crate::wording::noted;

/// How much of it the model is shown.
pub(super) const SHOWN: usize = 16 << 10;
/// How much of its start is saved.
const SAVED: u64 = 16 << 20;

pub(super) struct Capture {
    pod: PodContext,
    excerpt: Excerpt,
    /// Made once the excerpt cannot hold everything, or for a job.
    file: Option<io::Result<(File, PathBuf)>>,
}

impl Capture {
    pub fn new(pod: PodContext) -> Self {
        Self { pod, excerpt: Excerpt::new(SHOWN), file: None }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if self.excerpt.total() + bytes.len() as u64 > SHOWN as u64 {
            self.save();
        }
        let room = SAVED.saturating_sub(self.excerpt.total()) as usize;
        self.append(&bytes[..bytes.len().min(room)]);
        self.excerpt.push(bytes);
    }

    /// A full disk costs the copy, and not the command.
    fn append(&mut self, bytes: &[u8]) {
        if let Some(Ok((file, _))) = &mut self.file
            && let Err(error) = file.write_all(bytes)
        {
            self.file = Some(Err(error));
        }
    }

    /// Saves it from now on, however short it is.
    pub fn save(&mut self) -> Option<&Path> {
        if self.file.is_none() {
            self.file = Some(create_output(&self.pod, "bash-"));
            self.append(&self.excerpt.bytes());
        }
        Some(&self.file.as_ref()?.as_ref().ok()?.1)
    }

    /// Gives a file that reached its cap the output's end.
    pub fn close(&mut self) {
        let unsaved = self.excerpt.total().saturating_sub(SAVED);
        if unsaved > 0 {
            let ends = self.excerpt.bytes();
            let tail = &ends[ends.len() - unsaved.min(SHOWN as u64 / 2) as usize..];
            let skipped = unsaved - tail.len() as u64;
            if skipped > 0 {
                self.append(format!("\n[… {skipped} bytes left out …]\n").as_bytes());
            }
            self.append(tail);
        }
    }

    /// The output as the model is shown it.
    pub fn text(&self) -> String {
        let (text, total) = (self.excerpt.to_string(), self.excerpt.total());
        let rest = match &self.file {
            Some(Ok((_, path))) if total > SAVED => {
                format!("The first {} MiB are in {}", SAVED >> 20, path.display())
            }
            Some(Ok((_, path))) => format!("All of it is in {}", path.display()),
            Some(Err(error)) => format!("It could not be saved: {error}"),
            None => return text,
        };
        match self.excerpt.omitted() {
            0 => text,
            _ => noted(text, &format!("The output has {total} bytes. {rest}")),
        }
    }
}
