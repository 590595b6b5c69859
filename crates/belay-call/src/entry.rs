//! How a program becomes its own keeper or worker when it is executed again.

use std::ffi::OsStr;
use std::sync::atomic::Ordering;
use std::{env, process};

use crate::keeper;
use crate::worker::{self, Worker};

/// Call this first in `main`, before any runtime starts, to use commands or worker processes.
///
/// In a process that was started as a keeper, or as one of `workers`, it does that job and
/// exits. Otherwise it returns at once.
pub fn enter(workers: impl IntoIterator<Item = Worker>) {
    keeper::ENTERED.store(true, Ordering::Release);
    let role = env::args_os().nth(1);
    let served = match role.as_deref().and_then(OsStr::to_str) {
        Some(keeper::FLAG) => keeper::serve(),
        Some(worker::FLAG) => worker::serve(workers),
        _ => return,
    };
    if let Err(error) = &served {
        eprintln!("{error:#}");
    }
    process::exit(i32::from(served.is_err()));
}
