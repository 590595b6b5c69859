//! Landlock: which files a command opens, and that it neither signals nor inspects other processes.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::{Result, bail};
use landlock::{
    ABI, Access, AccessFs, BitFlags, LandlockStatus, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetStatus, Scope,
};
use rustix::fs::FileType;

use super::mounts::{kind, open};
use crate::sandbox::plan::Show;

/// The newest that belay is tested on. An older kernel enforces the part that it knows.
const KNOWN: ABI = ABI::V7;

/// The first version that keeps signals and abstract sockets in.
pub(super) const SCOPED: u32 = 6;

/// Binds this thread to `rules`, and gives the version of Landlock that enforces them.
pub(super) fn restrict(rules: &[(OsString, Show)], shares_network: bool) -> Result<u32> {
    // In a network of their own, a pod's commands may share abstract sockets.
    let scopes = if shares_network { Scope::from_all(KNOWN) } else { Scope::Signal.into() };
    let handled = Ruleset::default().handle_access(AccessFs::from_all(KNOWN))?;
    let mut ruleset = handled.scope(scopes)?.create()?;
    for (path, show) in rules {
        grant(&mut ruleset, path.as_ref(), access(show), rules)?;
    }
    let status = ruleset.restrict_self()?;
    match status.landlock {
        LandlockStatus::Available { effective_abi, .. }
            if status.ruleset != RulesetStatus::NotEnforced =>
        {
            Ok(effective_abi as u32)
        }
        LandlockStatus::NotEnabled => bail!("Landlock is switched off in this kernel"),
        _ => bail!("Landlock is not in this kernel, or is filtered out"),
    }
}

fn access(show: &Show) -> BitFlags<AccessFs> {
    match show {
        Show::Write => AccessFs::from_all(KNOWN) & !(AccessFs::MakeChar | AccessFs::MakeBlock),
        Show::Read => AccessFs::from_read(KNOWN),
        _ => BitFlags::EMPTY,
    }
}

/// A right on a folder holds for all beneath it. So a folder with a narrower rule inside gets only
/// what that rule has too, and its other entries get the rest one by one.
fn grant(
    ruleset: &mut RulesetCreated,
    path: &Path,
    wanted: BitFlags<AccessFs>,
    rules: &[(OsString, Show)],
) -> Result<()> {
    if wanted.is_empty() {
        return Ok(());
    }
    // What has gone, or has become a link, gets no rights.
    let Ok(file) = open(path) else { return Ok(()) };
    let allowed = match kind(&file)? {
        FileType::Symlink => return Ok(()),
        FileType::Directory => {
            let inside = rules.iter().filter(|(inner, _)| Path::new(inner).starts_with(path));
            let shared =
                inside.fold(wanted, |left, (_, show)| left & (access(show) | AccessFs::ReadDir));
            let entries = (shared != wanted).then(|| fs::read_dir(path).ok()).flatten();
            for entry in entries.into_iter().flatten().flatten().map(|entry| entry.path()) {
                if !rules.iter().any(|(ruled, _)| *ruled == entry) {
                    grant(ruleset, &entry, wanted, rules)?;
                }
            }
            shared
        }
        _ => wanted & AccessFs::from_file(KNOWN),
    };
    ruleset.add_rule(PathBeneath::new(file, allowed))?;
    Ok(())
}
