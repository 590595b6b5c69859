//! How a model is chosen and set up.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use crate::{Facts, presets};

/// The settings of [`Model::open`](crate::Model::open).
#[derive(Clone, Default)]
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
    /// How long a request may go without progress. Five minutes by default, and fifteen
    /// from [`Effort::High`] up.
    pub stall_timeout: Option<Duration>,
    /// See [`Retries::at_most`](crate::Retries::at_most).
    pub max_retries: Option<u32>,
    /// Overrides the catalogue.
    pub facts: Facts,
}

impl fmt::Debug for ModelOptions {
    /// Leaves out the key, and the URL, which may hold credentials too.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut options = f.debug_struct("ModelOptions");
        options.field("model", &self.model).field("effort", &self.effort).finish_non_exhaustive()
    }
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

impl Effort {
    /// The tokens to think in, for models that take a budget.
    pub(crate) fn budget(self) -> u64 {
        match self {
            Self::None => 0,
            Self::Minimal => 1024,
            Self::Low => 2048,
            Self::Medium => 8192,
            Self::High => 16_000,
            Self::XHigh | Self::Max => 24_576,
        }
    }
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
    /// The model is not named as `PROVIDER/MODEL`.
    #[error("the model `{0}` should be PROVIDER/MODEL, where PROVIDER is one of {names}", names = presets::names())]
    ModelName(String),
    /// The provider is neither a wire format nor a preset.
    #[error("unknown provider `{0}`: use one of {names}", names = presets::names())]
    UnknownProvider(String),
    /// The base URL is unusable, for this reason.
    #[error("bad base URL ({0}): it should look like http://127.0.0.1:8080/v1")]
    BaseUrl(String),
    /// The vendor's own endpoint needs a key.
    #[error("{model} needs a key: set {variable}")]
    MissingKey {
        /// The model's id.
        model: String,
        /// Where the key is looked for.
        variable: &'static str,
    },
    /// The key from this source cannot be a key.
    #[error("{0} holds a space, a quote or a character that is not ASCII: copy the key again")]
    OddKey(&'static str),
    /// This setting is zero.
    #[error("{0} must be more than zero")]
    Zero(&'static str),
    /// The price of this model is negative, or not a number.
    #[error("the price of {0} must be made of numbers that are zero or more")]
    Price(String),
    /// Not a level of [`Effort`].
    #[error("unknown effort `{0}`: use none, minimal, low, medium, high, xhigh or max")]
    Effort(String),
}
