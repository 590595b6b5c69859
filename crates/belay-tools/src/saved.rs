//! Files that hold what was too long to show the model.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use belay::PodContext;

/// How many files of one kind a pod keeps.
const MAX_FILES: usize = 2 * belay::MAX_JOBS;

/// A new file among the pod's saved output. The oldest with this prefix make room for it.
pub(crate) fn create_output(pod: &PodContext, prefix: &str) -> io::Result<(File, PathBuf)> {
    let folder = pod.output_dir()?;
    let mut saved: Vec<_> = fs::read_dir(&folder)?
        .flatten()
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()))
        .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
        .collect();
    saved.sort();
    for (_, oldest) in saved.iter().rev().skip(MAX_FILES - 1) {
        fs::remove_file(oldest)?;
    }
    Ok(tempfile::Builder::new().prefix(prefix).suffix(".log").tempfile_in(folder)?.keep()?)
}
