//! Context windows and list prices, as of 2 January 2027.
//!
//! The figures are those of the `genai-prices` 0.4.2 and `litellm` 1.115.1 packages. A window is
//! the limit on input alone. A price that varies by the hour is the highest one.

use crate::{Facts, LongContext, Price};

/// Input, output, cache read and cache write, in US dollars for a million tokens.
type Rates = [f64; 4];

const FLAT: Option<LongContext> = None;
const ABOVE_100K: Option<LongContext> = surcharge(100_000, 5.0, 5.0);
const ABOVE_200K: Option<LongContext> = surcharge(200_000, 2.0, 1.5);
const ABOVE_272K: Option<LongContext> = surcharge(272_000, 2.0, 1.5);

const MODELS: &[(&str, u64, Rates, Option<LongContext>)] = &[
    ("anthropic/claude-fable-5-2", 1_000_000, [8.0, 40.0, 0.2, 10.0], FLAT),
    ("anthropic/claude-opus-5-6", 1_000_000, [4.0, 20.0, 0.2, 5.0], FLAT),
    ("anthropic/claude-opus-5-5", 1_000_000, [4.0, 20.0, 0.2, 5.0], FLAT),
    ("anthropic/claude-opus-5", 1_000_000, [5.0, 25.0, 0.5, 6.25], FLAT),
    ("anthropic/claude-opus-4-8", 1_000_000, [5.0, 25.0, 0.5, 6.25], FLAT),
    ("anthropic/claude-opus-4-7", 1_000_000, [5.0, 25.0, 0.5, 6.25], FLAT),
    ("anthropic/claude-opus-4-6", 1_000_000, [5.0, 25.0, 0.5, 6.25], FLAT),
    ("anthropic/claude-sonnet-5-6", 1_000_000, [2.0, 10.0, 0.1, 2.5], FLAT),
    ("anthropic/claude-sonnet-5-5", 1_000_000, [2.0, 10.0, 0.1, 2.5], FLAT),
    ("anthropic/claude-sonnet-5", 1_000_000, [2.0, 10.0, 0.2, 2.5], FLAT),
    ("anthropic/claude-sonnet-4-6", 1_000_000, [3.0, 15.0, 0.3, 3.75], FLAT),
    ("anthropic/claude-haiku-5-5", 1_000_000, [0.1, 0.5, 0.01, 0.125], ABOVE_100K),
    ("anthropic/claude-haiku-4-5", 200_000, [1.0, 5.0, 0.1, 1.25], FLAT),
    ("openai/gpt-6.3-astra", 922_000, [8.0, 40.0, 0.4, 10.0], ABOVE_272K),
    ("openai/gpt-6.2-sol", 922_000, [2.0, 10.0, 0.1, 2.5], ABOVE_272K),
    ("openai/gpt-6.1-sol", 922_000, [2.0, 10.0, 0.1, 2.5], ABOVE_272K),
    ("openai/gpt-6.1-terra", 922_000, [1.0, 5.0, 0.05, 1.25], ABOVE_272K),
    ("openai/gpt-6-luna", 922_000, [0.1, 0.5, 0.01, 0.125], ABOVE_272K),
    ("openai/gpt-5.6-sol", 922_000, [5.0, 30.0, 0.5, 6.25], ABOVE_272K),
    ("openai/gpt-5.6-terra", 922_000, [2.0, 12.0, 0.2, 2.5], ABOVE_272K),
    ("openai/gpt-5.6-luna", 922_000, [0.2, 1.2, 0.02, 0.25], ABOVE_272K),
    ("openai/gpt-5.4-mini", 272_000, [0.75, 4.5, 0.075, 0.75], FLAT),
    ("gemini/gemini-4-carbon", 1_048_576, [4.0, 20.0, 0.2, 4.0], FLAT),
    ("gemini/gemini-4-neon", 1_048_576, [3.0, 15.0, 0.15, 3.0], FLAT),
    ("gemini/gemini-4-hydrogen", 1_048_576, [1.5, 7.5, 0.075, 1.5], FLAT),
    ("gemini/gemini-3.8-flash", 1_048_576, [1.5, 7.5, 0.15, 1.5], FLAT),
    ("gemini/gemini-3.5-flash", 1_048_576, [1.5, 9.0, 0.15, 1.5], FLAT),
    ("gemini/gemini-3.5-flash-lite", 1_048_576, [0.3, 2.5, 0.03, 0.3], FLAT),
    ("gemini/gemini-3.1-pro-preview", 1_048_576, [2.0, 12.0, 0.2, 2.0], ABOVE_200K),
    ("openrouter/anthropic/claude-sonnet-5.6", 1_000_000, [2.0, 10.0, 0.1, 2.5], FLAT),
    ("deepseek/deepseek-v4-pro", 1_000_000, [1.32, 3.96, 0.044, 1.32], FLAT),
    ("deepseek/deepseek-flash", 1_000_000, [0.3, 1.2, 0.006, 0.3], FLAT),
    ("groq/openai/gpt-oss-120b", 131_072, [0.33, 0.71, 0.165, 0.33], FLAT),
    ("mistral/mistral-large-latest", 1_048_576, [0.7, 2.1, 0.07, 0.7], FLAT),
];

/// Families that think within a budget of tokens, and know no levels of effort.
const BUDGETED: &[&str] =
    &["claude-haiku-4-5", "claude-sonnet-4-5", "claude-opus-4-5", "gemini-2.5"];

/// Families that refuse images.
const TEXT_ONLY: &[&str] = &["deepseek-v4-pro", "gpt-oss"];

const fn surcharge(above: u64, input_factor: f64, output_factor: f64) -> Option<LongContext> {
    Some(LongContext { above, input_factor, output_factor })
}

/// What is known about `vendor`'s `model`.
pub fn facts(vendor: &str, model: &str) -> Facts {
    let among = |families: &[&str]| families.iter().any(|family| model.contains(family));
    let row = MODELS.iter().find(|(id, ..)| id.split_once('/') == Some((vendor, undated(model))));
    Facts {
        context_window: row.map(|&(_, window, ..)| window),
        price: row.map(|&(_, _, [input, output, cached, cache_write], long_context)| Price {
            input,
            output,
            cached: Some(cached),
            cache_write: Some(cache_write),
            long_context,
        }),
        thinking_budget: among(BUDGETED).then_some(true),
        images: among(TEXT_ONLY).then_some(false),
        ..Facts::default()
    }
}

/// A snapshot's name without its `-20251001` or `-2026-03-17`.
fn undated(model: &str) -> &str {
    let is_date = |date: &str| date.replace('-', "").parse::<u32>().is_ok_and(|n| n >= 100_000);
    match model.rsplit_once("-20") {
        Some((name, date)) if is_date(date) => name,
        _ => model,
    }
}
