//! A model's settings, and how they become a target and an endpoint.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};

use crate::http::Endpoint;
use crate::presets::{self, PRESETS, Preset};
use crate::wire::{Target, Wire};
use crate::{Effort, Facts};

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
    /// Replaces both counts of [`Retries`](crate::Retries).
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

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

impl ModelOptions {
    /// Checks them, and works out what to send, and where.
    pub(crate) fn resolve(
        &self,
        variables: Variables<'_>,
    ) -> Result<(Target, Endpoint), ConfigError> {
        let (preset, model) = choose(filled(self.model.as_deref()), variables)?;
        let id = format!("{}/{model}", preset.name);
        let base_url = filled(self.base_url.as_deref());
        let url = url(base_url.unwrap_or(preset.base_url), preset.wire, model)?;

        let key = key(self, preset, variables)?;
        if key.is_none() && base_url.is_none() && !preset.is_local() {
            return Err(ConfigError::MissingKey { model: id, variable: preset.key_variable });
        }

        let facts = self.facts.or(&preset.facts(model, base_url.is_none()));
        let ModelOptions { effort, max_output_tokens, stall_timeout, .. } = *self;
        // A model that thinks hard may show nothing for a long time.
        let patience = Duration::from_mins(if effort >= Some(Effort::High) { 15 } else { 5 });
        let stall_timeout = stall_timeout.unwrap_or(patience).min(Duration::from_hours(24));
        if stall_timeout.is_zero() {
            return Err(ConfigError::Zero("the stall timeout"));
        } else if max_output_tokens == Some(0) {
            return Err(ConfigError::Zero("the output limit"));
        } else if facts.context_window == Some(0) {
            return Err(ConfigError::Zero("the context window"));
        } else if facts.price.is_some_and(|price| !price.is_valid()) {
            return Err(ConfigError::Price(id));
        }

        let target = Target {
            wire: preset.wire,
            id,
            model: model.to_owned(),
            effort,
            max_output_tokens,
            facts,
        };
        Ok((target, Endpoint { url, key, key_variable: preset.key_variable, stall_timeout }))
    }
}

/// A setting that is empty counts as unset.
fn filled(setting: Option<&str>) -> Option<&str> {
    setting.map(str::trim).filter(|setting| !setting.is_empty())
}

fn choose<'a>(
    id: Option<&'a str>,
    variables: Variables<'_>,
) -> Result<(&'static Preset, &'a str), ConfigError> {
    let Some(id) = id else {
        let has_key =
            |preset: &&Preset| filled(variables(preset.key_variable).as_deref()).is_some();
        let mut keyed = PRESETS.iter().filter(has_key);
        return keyed
            .find_map(|preset| Some((preset, preset.default_model?)))
            .ok_or(ConfigError::NoModel);
    };
    let halves = id.split_once('/').filter(|(name, model)| !name.is_empty() && !model.is_empty());
    let (name, model) = halves.ok_or_else(|| ConfigError::ModelName(id.to_owned()))?;
    let preset = PRESETS.iter().find(|preset| preset.name == name);
    Ok((preset.ok_or_else(|| ConfigError::UnknownProvider(name.to_owned()))?, model))
}

fn url(base: &str, wire: &Wire, model: &str) -> Result<Url, ConfigError> {
    if !base.split_once("://").is_some_and(|(scheme, _)| matches!(scheme, "http" | "https")) {
        return Err(ConfigError::BaseUrl("it starts with neither http:// nor https://".into()));
    }
    let mut url = Url::parse(base).map_err(|error| ConfigError::BaseUrl(error.to_string()))?;
    let model = model.trim_start_matches("models/");
    let path = wire.path.replace("{model}", model);
    url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));
    if let Some((name, value)) = wire.query {
        url.query_pairs_mut().append_pair(name, value);
    }
    Ok(url)
}

fn key(
    options: &ModelOptions,
    preset: &Preset,
    variables: Variables<'_>,
) -> Result<Option<SecretString>, ConfigError> {
    let (key, source) = match &options.key {
        Some(key) => (Some(key.clone()), "the API key"),
        None => (variables(preset.key_variable).map(SecretString::from), preset.key_variable),
    };
    let is_odd = |c: char| !c.is_ascii_graphic() || matches!(c, '"' | '\'');
    match filled(key.as_ref().map(ExposeSecret::expose_secret)) {
        Some(key) if key.contains(is_odd) => Err(ConfigError::OddKey(source)),
        key => Ok(key.map(SecretString::from)),
    }
}
