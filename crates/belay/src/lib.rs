//! Long-lived LLM agents, called pods, that always stop, tell the truth about every tool call,
//! and lose nothing.
//!
//! ```
//! use belay::model::scripted::{Script, Step};
//! use belay::{Pod, tool};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Refund {
//!     order: u32,
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> belay::Result<()> {
//! # let script = [Step::call("refund", serde_json::json!({"order": 41})), Step::text("Done.")];
//! # let model = Script::new(script).model();
//! let pod = Pod::builder("support", model) // such as `Model::from_env()?`
//!     .tool(tool("refund", "Refund an order", |Refund { order }| async move {
//!         Ok(format!("order {order} is refunded"))
//!     }))
//!     .spawn()
//!     .await?;
//!
//! let turn = pod.run("Refund order 41").await?;
//! assert_eq!(turn.await?.answer, "Done.");
//! # Ok(()) }
//! ```
//!
//! The library opens no socket, installs no signal handler and reads no config unless asked.

#[cfg(feature = "typed-answer")]
mod answer;
mod builder;
mod context;
mod controller;
mod error;
mod event;
mod feed;
mod fold;
mod handle;
pub mod hooks;
mod jobs;
pub mod journal;
mod kin;
mod ledger;
mod looping;
mod mail;
mod method;
mod name;
mod order;
mod pages;
mod pen;
mod recovery;
mod replies;
#[doc(hidden)]
pub mod rpc;
mod runtime_dir;
mod settings;
mod shared;
pub mod socket;
mod status;
mod stored;
mod tool;
mod tree;
mod turn;
mod util;

pub use belay_call::{self as call, Claim, Cx, Interrupted, Result, Strategy, enter};
pub use belay_model::{self as model, Model};
pub use builder::{Builder, Pod};
pub use context::PodContext;
pub use error::{Error, ErrorKind};
pub use event::{
    Approval, Child, Event, EventKind, Job, Outcome, PodEvent, Reason, Stall, Standing, State,
    Trigger,
};
pub use feed::Events;
pub use fold::inbox::{MAX_INBOX_BYTES, MAX_INBOX_ITEMS, MAX_INPUT_BYTES};
pub use handle::{PodHandle, Turn};
pub use jobs::{JobEnd, Jobs, MAX_JOBS};
pub use journal::Sqlite;
pub use method::{Done, Input, Method, Mode, Reply};
pub use name::{check_name, parent_of};
pub use runtime_dir::{Address, RuntimeDir};
pub use settings::{Limits, Settings, Spend};
pub use status::{Ending, InboxItem, Status, Summary};
pub use stored::{StoredPod, Transcript};
pub use tool::{AnyTool, Args, Excerpt, IntoOutput, Output, Tool, tool};
pub use tree::{Caps, Children, NewChild};
// What is hidden, here and elsewhere, serves belay's other crates, and is no stable API.
#[doc(hidden)]
pub use {
    name::{asker_of, is_within, root_of},
    runtime_dir::spare_socket_dir,
};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/embedding.md")]
struct Manual;
