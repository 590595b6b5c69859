//! Drives the real binary against a model server on loopback.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "tests")]

mod acp;
#[cfg(feature = "cluster")]
mod cluster;
mod config;
mod help;
mod hooks;
mod live;
mod mcp;
mod memory;
mod pods;
mod run;
#[cfg(target_os = "linux")]
mod safety;
mod skills;
mod support;
mod telemetry;
mod trees;
mod tui;
