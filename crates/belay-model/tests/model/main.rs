//! The crate's behaviour, through its public API and a loopback server.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod config;
mod decoding;
mod failures;
mod history;
mod live;
mod mangled;
mod recordings;
mod scripted;
mod server;
mod settings;
mod streams;
mod support;
mod transport;
