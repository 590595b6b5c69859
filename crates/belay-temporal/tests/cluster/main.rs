//! The journal and an embedder's workers, on real servers. `.ci/cluster` installs those.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "tests")]

#[path = "../../../belay/tests/pod/conformance.rs"]
mod conformance;
mod journal;
mod moving;
mod pods;
mod servers;
mod support;
