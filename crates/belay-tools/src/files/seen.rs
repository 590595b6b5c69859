//! What a pod last saw of each file, so that it overwrites no change that it has not seen.

use std::hash::Hasher;
use std::io::{BufRead, BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Result, ensure};
use belay::{Cx, PodContext};
use twox_hash::XxHash3_64;

use super::atomic::Original;
use super::interruptible::Interruptible;
use super::replace::MAX_EDITED;

#[derive(PartialEq)]
pub struct Fingerprint(u64);

impl Fingerprint {
    pub fn of(content: &[u8]) -> Self {
        Self(XxHash3_64::oneshot(content))
    }

    /// Leaves the file at its start.
    pub fn of_file(original: &Original, cx: &Cx) -> Result<Self> {
        let mut file = &original.file;
        if original.size() > MAX_EDITED {
            // Hashing all of it for each page would cost far more than the page.
            return Ok(Self::of(original.stamp().map(i128::to_le_bytes).as_flattened()));
        }
        let mut hasher = XxHash3_64::new();
        let content = Interruptible(file, cx).take(MAX_EDITED);
        let mut content = BufReader::with_capacity(64 << 10, content);
        while let bytes @ [_, ..] = content.fill_buf()? {
            hasher.write(bytes);
            let length = bytes.len();
            content.consume(length);
        }
        file.rewind()?;
        Ok(Self(hasher.finish()))
    }
}

/// A pod's memo of one file. It is in the journal, and so outlives a restart.
pub struct Seen<'a> {
    pod: &'a PodContext,
    key: String,
}

impl<'a> Seen<'a> {
    pub fn new(pod: &'a PodContext, real_path: &Path) -> Self {
        Self { pod, key: format!("file:{}", real_path.display()) }
    }

    pub fn last(&self) -> Option<Fingerprint> {
        self.pod.memo(&self.key)?.as_u64().map(Fingerprint)
    }

    pub fn record(&self, fingerprint: Fingerprint) {
        self.pod.set_memo(&self.key, fingerprint.0.into());
    }

    /// Fails if the pod has seen the file, and it was not then as it is `now`.
    pub fn check(&self, now: impl FnOnce() -> Result<Fingerprint>) -> Result<()> {
        if let Some(last) = self.last() {
            ensure!(
                last == now()?,
                "it has changed since you last read or wrote it: read it again"
            );
        }
        Ok(())
    }
}
