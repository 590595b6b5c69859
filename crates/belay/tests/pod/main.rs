//! Pods, through the public API.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod compaction;
mod conformance;
mod disk;
mod fixture;
mod hooks;
mod inbox;
mod jobs;
mod limits;
mod methods;
#[expect(dead_code, reason = "belay-model's tests use the rest")]
#[path = "../../../belay-model/tests/model/server.rs"]
mod server;
mod simulation;
mod sizes;
mod socket;
mod stopping;
mod storage;
#[path = "../../../belay-model/tests/model/streams.rs"]
mod streams;
mod support;
mod tools;
mod trees;
mod turn;
mod wires;
