//! The sandbox on Linux. Two jobs need a process of their own, which is this program run again:
//! to make a pod's namespaces, and to confine a command.

mod channel;
mod confine;
mod filter;
mod mounts;
mod namespaces;
mod rules;

use std::ffi::OsStr;
use std::sync::LazyLock;
use std::{env, process, thread};

pub(super) use self::confine::wrap;
pub(super) use self::namespaces::{Forbidden, Namespaces};

const MAKE_FLAG: &str = "--belay-namespaces";
const CONFINE_FLAG: &str = "--belay-confine";

/// As a shell says that it could not run a command.
const CANNOT_RUN: i32 = 126;

/// In a process that was started for one of the two jobs, does it and never returns.
pub(crate) fn enter() {
    match env::args_os().nth(1).as_deref().and_then(OsStr::to_str) {
        Some(MAKE_FLAG) => process::exit(namespaces::serve().is_err().into()),
        Some(CONFINE_FLAG) => {
            let Err(error) = confine::serve();
            eprintln!("belay: cannot enter the sandbox, so nothing was run: {error:#}");
            process::exit(CANNOT_RUN)
        }
        _ => {}
    }
}

/// The version of Landlock's interface, if both it and seccomp work.
pub(super) fn landlock() -> &'static Result<u32, String> {
    static TRIED: LazyLock<Result<u32, String>> = LazyLock::new(|| {
        // Both bind only the thread that asks.
        let tried = thread::Builder::new().spawn(|| {
            let version = rules::restrict(&[], false)?;
            filter::Filter::default().apply().map(|()| version)
        });
        let tried = tried.map_err(|error| error.to_string())?.join();
        tried.map_err(|_| "trying it panicked")?.map_err(|error| format!("{error:#}"))
    });
    &TRIED
}
