//! How a model is chosen and set up.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use crate::Facts;

/// Every variable that a key is read from. Keep them out of the environment of tools.
pub const KEY_VARIABLES: &[&str] = &["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"];

/// The settings of [`Model::open`](crate::Model::open).
#[derive(Clone, Debug, Default)]
pub struct ModelOptions {
    /// `PROVIDER/MODEL`. Unset, it is chosen by which vendor's key variable is set.
    pub model: Option<String>,
    /// The endpoint, up to and including its version. With one, a key is optional.
    pub base_url: Option<String>,
    /// Unset, it is read from the vendor's usual variable.
    pub key: Option<SecretString>,
    /// How hard the model thinks. Unset, the provider decides.
    pub effort: Option<Effort>,
    /// The most tokens in one reply, reasoning included.
    pub max_output_tokens: Option<u64>,
    /// How long a request may go without progress. Five minutes by default.
    pub stall_timeout: Option<Duration>,
    /// See [`Retries::at_most`](crate::Retries::at_most).
    pub max_retries: Option<u32>,
    /// Overrides the catalogue.
    pub facts: Facts,
}

/// How hard a model thinks. Which levels it accepts is up to the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    /// No reasoning.
    None,
    /// The least reasoning.
    Minimal,
    /// Little reasoning.
    Low,
    /// Some reasoning.
    Medium,
    /// Much reasoning.
    High,
    /// More than `High`.
    XHigh,
    /// The most that the model offers.
    Max,
}

impl fmt::Display for Effort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Effort {
    type Err = ConfigError;

    fn from_str(word: &str) -> Result<Self, ConfigError> {
        serde_json::from_value(word.into()).map_err(|_| ConfigError::Effort(word.to_owned()))
    }
}

/// Why a model could not be set up. No message holds a key or a URL's credentials.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// No model is named, and no vendor's key is set.
    #[error("no model is set: name one as PROVIDER/MODEL, or set a vendor's API key")]
    NoModel,
    /// Not a level of [`Effort`].
    #[error("unknown effort `{0}`: use none, minimal, low, medium, high, xhigh or max")]
    Effort(String),
}
