//! Stream replies from language models.
//!
//! A [`Model`] answers a [`Conversation`] by filling a [`Draft`]. The caller owns the draft, so a
//! request is cancelled by dropping its future, and what had arrived is still there.
//!
//! ```
//! use belay_model::scripted::{Script, Step};
//! use belay_model::{Block, Conversation, Draft, Message, Progress};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), belay_model::Error> {
//! let model = Script::new([Step::text("Hello")]).model(); // or `Model::from_env()?`
//! let mut conversation = Conversation::new("Be brief.".into(), Vec::new());
//! conversation.push(Message::User(vec!["Hi".into()]));
//!
//! let mut draft = Draft::new(|progress| {
//!     if let Progress::Text(piece) = progress {
//!         print!("{piece}");
//!     }
//! });
//! model.ask(&conversation, &mut draft).await?;
//! assert_eq!(draft.finish(), [Block::text("Hello")]);
//! # Ok(())
//! # }
//! ```

mod catalogue;
mod conversation;
mod draft;
mod effort;
mod error;
mod facts;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod http;
mod json;
mod message;
mod model;
mod options;
mod presets;
mod provider;
mod retry;
pub mod scripted;
mod wire;

pub use conversation::Conversation;
pub use draft::{Draft, MAX_REPLY_BYTES, Progress};
pub use effort::Effort;
pub use error::{Error, ErrorKind};
pub use facts::{Facts, LongContext, Price};
pub use futures_util::future::BoxFuture;
pub use http::client::http_client;
#[doc(hidden)]
pub use json::parse_json;
pub use message::{
    Arguments, Block, Image, Message, Native, Part, Stop, ToolCall, ToolResult, ToolSpec, Usage,
};
pub use model::Model;
pub use options::{ConfigError, ModelOptions};
pub use presets::KEY_VARIABLES;
pub use provider::Provider;
pub use retry::Retries;
pub use secrecy::SecretString;
