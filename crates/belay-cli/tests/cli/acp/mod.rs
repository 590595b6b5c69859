//! `belay acp`.

mod questions;
mod sessions;
mod turns;
