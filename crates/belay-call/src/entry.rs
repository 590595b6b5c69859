//! How a program becomes its own keeper or worker when it is executed again.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, process};

use anyhow::ensure;

use crate::worker::Worker;
use crate::{Result, keeper, worker};

pub(crate) const KEEPER_FLAG: &str = "--belay-keeper";
pub(crate) const WORKER_FLAG: &str = "--belay-worker";

static ENTERED: AtomicBool = AtomicBool::new(false);

/// Call this first in `main`, before any runtime starts, to use commands or worker processes.
///
/// In a process that was started as a keeper, or as one of `workers`, it does that job and
/// exits. Otherwise it returns at once.
pub fn enter(workers: impl IntoIterator<Item = Worker>) {
    let role = env::args_os().nth(1);
    let served = match role.as_deref().and_then(OsStr::to_str) {
        Some(KEEPER_FLAG) => keeper::serve(),
        Some(WORKER_FLAG) => worker::serve(workers),
        _ => return ENTERED.store(true, Ordering::Release),
    };
    if let Err(error) = &served {
        eprintln!("{error:#}");
    }
    process::exit(i32::from(served.is_err()));
}

/// This program, if executing it again is known not to run its `main` a second time.
pub(crate) fn own_program() -> Result<PathBuf> {
    ensure!(
        ENTERED.load(Ordering::Acquire),
        "commands and workers need `enter` to be called at the top of `main`, \
         or a helper executable (`Keepers::with_helper`)"
    );
    // The link stays good when the file is replaced by an upgrade.
    Ok(if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { env::current_exe()? })
}
