//! Which calls may not run side by side.

use std::path::PathBuf;

/// What a call touches. In a [`Group`](crate::Group), calls whose claims conflict run in request
/// order. Paths are compared as given, so resolve them first; any name for a resource will do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Claim {
    /// Conflicts with nothing.
    #[default]
    Free,
    /// Conflicts with a write of the same file.
    Read(PathBuf),
    /// Conflicts with any other use of the same file, or of what is in the folder, and with
    /// [`Claim::Any`].
    Write(PathBuf),
    /// May look at any file, as a command or a search does. Conflicts with every write.
    Any,
}

impl Claim {
    pub(crate) fn conflicts_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Write(_), Self::Any) | (Self::Any, Self::Write(_)) => true,
            (Self::Write(a), Self::Write(b) | Self::Read(b)) | (Self::Read(a), Self::Write(b)) => {
                a.starts_with(b) || b.starts_with(a)
            }
            _ => false,
        }
    }
}
