//! The providers that can be named.

use crate::wire::{Wire, anthropic, chat, gemini, responses};
use crate::{Facts, catalogue};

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

pub struct Preset {
    pub name: &'static str,
    pub wire: &'static Wire,
    pub base_url: &'static str,
    pub key_variable: &'static str,
    /// The model to use if none is named and this key is set. Earlier presets win.
    pub default_model: Option<&'static str>,
}

#[rustfmt::skip]
pub static PRESETS: &[Preset] = &[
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
    pub fn facts(&self, model: &str, is_own_endpoint: bool) -> Facts {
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

    pub fn is_local(&self) -> bool {
        self.base_url.starts_with("http://")
    }
}

/// The providers, for messages.
pub fn names() -> String {
    PRESETS.iter().map(|preset| preset.name).collect::<Vec<_>>().join(", ")
}
