//! Real pods among random faults, in virtual time.
//!
//! A [`user`] sends methods and breaks the disk, while the [`world`] plays model, tools and hooks.
//! The [`witness`] notes what really happened, and the [`audit`] holds the journal against that.
//! Half the seeds grow a [`tree`]. Each host is a runtime of its own, so a crash ends its every task in mid-stride.
//!
//! `BELAY_SEEDS` is a count, or a range like `7..8`. Built with `--cfg tokio_unstable`, a seed also
//! decides how tokio breaks ties, and so all that happens.

mod audit;
mod tree;
mod user;
mod witness;
mod world;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tokio::runtime::{Builder, Runtime};

use self::user::User;

fn runtime() -> Runtime {
    let mut runtime = Builder::new_current_thread();
    #[cfg(tokio_unstable)]
    runtime.rng_seed(tokio::runtime::RngSeed::from_bytes(&fastrand::u64(..).to_le_bytes()));
    runtime.enable_time().start_paused(true).build().unwrap()
}

/// Plays a seed through, host after host, and audits what they leave.
fn simulate(seed: u64, extra_crash: Option<u64>) -> User {
    fastrand::seed(seed);
    let mut user = User::new();
    extra_crash.inspect(|&boundary| user.disk.die_at(boundary));
    while !user.is_done {
        let disk = user.disk.clone();
        runtime().block_on(async {
            tokio::select! {
                biased;
                () = disk.dead() => user.witness.crashed(),
                () = user.host() => {}
            }
        });
        user.disk = disk.unplug();
    }
    runtime().block_on(audit::audit(&user.disk, &user.witness));
    user
}

/// Runs `test` on the seeds that were asked for, or else on the first `quick`.
fn for_seeds(quick: u64, test: impl Fn(u64)) {
    let parse = |seeds: String| -> Range<u64> {
        let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
        first.parse().unwrap()..end.parse().unwrap()
    };
    for seed in std::env::var("BELAY_SEEDS").map_or(0..quick, parse) {
        assert!(
            catch_unwind(AssertUnwindSafe(|| test(seed))).is_ok(),
            "seed {seed} failed. To replay it:\n\
             RUSTFLAGS='--cfg tokio_unstable' BELAY_SEEDS={seed}..{} cargo test -p belay --test pod {}\n{}",
            seed + 1,
            std::thread::current().name().unwrap_or("simulation"),
            if cfg!(tokio_unstable) {
                ""
            } else {
                "This build broke ties at random, so it may differ."
            },
        );
    }
}

#[test]
fn the_promises_hold_among_random_faults() {
    for_seeds(300, |seed| drop(simulate(seed, None)));
}

#[test]
fn the_promises_hold_after_a_crash_at_every_journal_boundary() {
    for_seeds(2, |seed| {
        for boundary in 0..simulate(seed, None).disk.boundaries_passed() {
            simulate(seed, Some(boundary));
        }
    });
}

#[cfg(tokio_unstable)]
#[test]
fn a_seed_replays_exactly() {
    let story = |seed| {
        let user = simulate(seed, None);
        let pods = runtime().block_on(audit::journals(&user.disk, &user.witness));
        Vec::from_iter(pods.into_values().flatten().map(|event| (event.seq, event.kind)))
    };
    for_seeds(50, |seed| assert!(story(seed) == story(seed)));
}
