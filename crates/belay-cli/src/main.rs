//! The `belay` command.

mod acp;
mod args;
#[cfg(feature = "cluster")]
mod cluster;
#[cfg(not(feature = "cluster"))]
#[path = "no_cluster.rs"]
mod cluster;
mod commands;
mod config;
mod failure;
mod home;
mod host;
mod link;
mod output;
mod signals;
mod storage;
mod telemetry;
mod tui;

use std::io::Write;

use clap::Parser;

use crate::failure::Failure;

fn main() {
    belay_tools::enter([]);
    let args = args::Args::parse();
    // Pods wait on models and processes, so one thread serves many, with no hand-offs.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let ended = match &runtime {
        Ok(runtime) => runtime.block_on(telemetry::around(commands::dispatch(args))),
        Err(error) => Err(Failure::failed(format!("cannot start: {error}"))),
    };
    let Failure { status, message } = ended.err().unwrap_or(Failure::silent(0));
    if !message.is_empty() {
        let _ = writeln!(std::io::stderr(), "belay: {}", output::inert(&message));
    }
    // Dropping the runtime would wait for a thread that still reads the terminal.
    std::process::exit(status.into())
}
