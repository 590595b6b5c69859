//! The providers that can be named, and how options become an endpoint.

use std::time::Duration;

use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};

use crate::http::Endpoint;
use crate::wire::{Target, Wire, anthropic, chat, gemini, responses};
use crate::{ConfigError, Effort, Facts, ModelOptions, catalogue};

/// Every variable that a key is read from. Keep them out of the environment of tools.
pub const KEY_VARIABLES: &[&str] = &[
    "ANTHROPIC_API_KEY",
    "OPENAI_API_KEY",
    "GEMINI_API_KEY",
    "OPENROUTER_API_KEY",
    "DEEPSEEK_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "OLLAMA_API_KEY",
    "LLAMA_API_KEY",
];

struct Preset {
    name: &'static str,
    wire: &'static Wire,
    base_url: &'static str,
    key_variable: &'static str,
    /// The model to use if none is named and this key is set. Earlier presets win.
    default_model: Option<&'static str>,
}

#[rustfmt::skip]
static PRESETS: &[Preset] = &[
    Preset { name: "anthropic", wire: &anthropic::WIRE, key_variable: "ANTHROPIC_API_KEY",
        base_url: "https://api.anthropic.com/v1", default_model: Some("claude-sonnet-5-6") },
    Preset { name: "openai", wire: &responses::WIRE, key_variable: "OPENAI_API_KEY",
        base_url: "https://api.openai.com/v1", default_model: Some("gpt-6.2-sol") },
    Preset { name: "openai-chat", wire: &chat::WIRE, key_variable: "OPENAI_API_KEY",
        base_url: "https://api.openai.com/v1", default_model: None },
    Preset { name: "gemini", wire: &gemini::WIRE, key_variable: "GEMINI_API_KEY",
        base_url: "https://generativelanguage.googleapis.com/v1beta",
        default_model: Some("gemini-3.8-flash") },
    Preset { name: "openrouter", wire: &chat::WIRE, key_variable: "OPENROUTER_API_KEY",
        base_url: "https://openrouter.ai/api/v1", default_model: Some("anthropic/claude-sonnet-5.6") },
    Preset { name: "deepseek", wire: &chat::WIRE, key_variable: "DEEPSEEK_API_KEY",
        base_url: "https://api.deepseek.com/v1", default_model: Some("deepseek-v4-pro") },
    Preset { name: "groq", wire: &chat::WIRE, key_variable: "GROQ_API_KEY",
        base_url: "https://api.groq.com/openai/v1", default_model: Some("openai/gpt-oss-120b") },
    Preset { name: "mistral", wire: &chat::WIRE, key_variable: "MISTRAL_API_KEY",
        base_url: "https://api.mistral.ai/v1", default_model: Some("mistral-large-latest") },
    Preset { name: "ollama", wire: &chat::WIRE, key_variable: "OLLAMA_API_KEY",
        base_url: "http://127.0.0.1:11434/v1", default_model: None },
    Preset { name: "llamacpp", wire: &chat::WIRE, key_variable: "LLAMA_API_KEY",
        base_url: "http://127.0.0.1:8080/v1", default_model: None },
];

impl Preset {
    /// What its endpoint accepts, and what the catalogue knows of `model`.
    fn facts(&self, model: &str, is_own_endpoint: bool) -> Facts {
        let mut facts = catalogue::facts(self.name.trim_end_matches("-chat"), model);
        match self.name {
            "anthropic" | "openai" => facts.prompt_cache = Some(true),
            "openai-chat" => {
                facts.max_completion_tokens = Some(true);
                facts.prompt_cache = Some(is_own_endpoint);
            }
            "openrouter" => facts.prompt_cache = Some(model.starts_with("anthropic/")),
            "deepseek" => facts.reasoning_content = Some(true),
            "mistral" => {
                facts.stream_usage = Some(false);
                facts.short_call_ids = Some(true);
                facts.reply_after_results = Some(true);
            }
            _ => {}
        }
        facts
    }

    fn is_local(&self) -> bool {
        self.base_url.starts_with("http://")
    }
}

/// The providers, for messages.
pub fn names() -> String {
    PRESETS.iter().map(|preset| preset.name).collect::<Vec<_>>().join(", ")
}

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Checks `options`, and works out what to send, and where.
pub fn resolve(
    options: &ModelOptions,
    variables: Variables<'_>,
) -> Result<(Target, Endpoint), ConfigError> {
    let (preset, model) = choose(filled(options.model.as_deref()), variables)?;
    let id = format!("{}/{model}", preset.name);
    let base_url = filled(options.base_url.as_deref());
    let url = url(base_url.unwrap_or(preset.base_url), preset.wire, model)?;

    let key = key(options, preset, variables)?;
    if key.is_none() && base_url.is_none() && !preset.is_local() {
        return Err(ConfigError::MissingKey { model: id, variable: preset.key_variable });
    }

    let facts = options.facts.or(&preset.facts(model, base_url.is_none()));
    let ModelOptions { effort, max_output_tokens, stall_timeout, .. } = *options;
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

    let target =
        Target { wire: preset.wire, id, model: model.to_owned(), effort, max_output_tokens, facts };
    Ok((target, Endpoint { url, key, key_variable: preset.key_variable, stall_timeout }))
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
