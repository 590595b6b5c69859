//! Systems with no sandbox.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Result, bail};
use belay::call::Command;

use super::plan::Plan;

const WHY: &str = "belay has a sandbox only on Linux";

pub(crate) fn enter() {}

pub(super) fn landlock() -> &'static Result<u32, String> {
    static NONE: LazyLock<Result<u32, String>> = LazyLock::new(|| Err(WHY.into()));
    &NONE
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Forbidden(pub String);

pub(super) enum Namespaces {}

impl Namespaces {
    pub fn make(_: &Path, _: &Plan, _: Option<&Self>) -> Result<Self> {
        bail!(Forbidden(WHY.into()))
    }
}

pub(super) fn wrap(
    _: PathBuf,
    _: &mut Command,
    _: &Plan,
    _: Option<&Namespaces>,
    _: bool,
) -> Result<OwnedFd> {
    bail!(WHY)
}
