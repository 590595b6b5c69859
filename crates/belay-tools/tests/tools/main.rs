//! The tools as a model meets them. This binary is its own keeper and MCP server.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "tests")]

#[macro_use]
mod support;

mod change;
#[cfg(feature = "mcp")]
mod mcp;
mod memory;
mod read;
#[cfg(target_os = "linux")]
mod sandbox;
mod search;

fn main() -> std::process::ExitCode {
    belay_tools::enter([]);
    #[cfg(feature = "mcp")]
    mcp::server::play();

    let trials = [
        read::trials(),
        change::trials(),
        search::trials(),
        memory::trials(),
        #[cfg(target_os = "linux")]
        sandbox::trials(),
        #[cfg(feature = "mcp")]
        mcp::trials(),
    ];
    let arguments = libtest_mimic::Arguments::from_args();
    libtest_mimic::run(&arguments, trials.into_iter().flatten().collect()).exit_code()
}
