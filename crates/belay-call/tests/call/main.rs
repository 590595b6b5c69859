//! The crate's behaviour, through its public API. This binary is its own keeper and worker.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[macro_use]
mod support;

mod blocking;
mod conformance;
mod group;
mod host;
mod keeper;
mod races;
mod spans;
mod task;
mod worker;

fn main() -> std::process::ExitCode {
    host::play_scene_without_enter();
    belay_call::enter(conformance::workers().into_iter().chain(worker::workers()));
    host::play_scene();

    spans::record();
    let trials = [
        task::trials(),
        blocking::trials(),
        group::trials(),
        worker::trials(),
        keeper::trials(),
        host::trials(),
        conformance::trials(),
        races::trials(),
    ];
    let arguments = libtest_mimic::Arguments::from_args();
    libtest_mimic::run(&arguments, trials.into_iter().flatten().collect()).exit_code()
}
