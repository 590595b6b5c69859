//! What is known about a model: its size, its price and what its endpoint accepts.

use serde::{Deserialize, Serialize};

use crate::Usage;

/// Facts about one model. `None` means unknown, or the provider's default.
///
/// This is a `[models."PROVIDER/MODEL"]` table of config; each field overrides the catalogue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Facts {
    /// The most tokens that a request may hold.
    pub context_window: Option<u64>,
    /// What it costs.
    pub price: Option<Price>,
    /// Whether it takes images. If not, each is replaced by a note. True by default.
    pub images: Option<bool>,
    /// Whether to send the fields that switch prompt caching on, or steer it.
    pub prompt_cache: Option<bool>,
    /// Anthropic and Gemini: effort is sent as a budget of tokens, as older models need.
    pub thinking_budget: Option<bool>,
    /// Chat: the output limit is sent as `max_completion_tokens`, not `max_tokens`.
    pub max_completion_tokens: Option<bool>,
    /// Chat: usage is asked for with `stream_options`. True by default.
    pub stream_usage: Option<bool>,
    /// Chat: a message with calls always has `reasoning_content`, even an empty one.
    pub reasoning_content: Option<bool>,
    /// Call ids are nine letters and digits.
    pub short_call_ids: Option<bool>,
    /// A user's message may not directly follow tool results.
    pub reply_after_results: Option<bool>,
}

impl Facts {
    /// These facts, with those of `fallback` where they have none.
    #[must_use]
    pub fn or(&self, fallback: &Self) -> Self {
        Self {
            context_window: self.context_window.or(fallback.context_window),
            price: self.price.or(fallback.price),
            images: self.images.or(fallback.images),
            prompt_cache: self.prompt_cache.or(fallback.prompt_cache),
            thinking_budget: self.thinking_budget.or(fallback.thinking_budget),
            max_completion_tokens: self.max_completion_tokens.or(fallback.max_completion_tokens),
            stream_usage: self.stream_usage.or(fallback.stream_usage),
            reasoning_content: self.reasoning_content.or(fallback.reasoning_content),
            short_call_ids: self.short_call_ids.or(fallback.short_call_ids),
            reply_after_results: self.reply_after_results.or(fallback.reply_after_results),
        }
    }
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Price {
    /// Input that is neither read from the cache nor written to it.
    pub input: f64,
    /// Output, reasoning included.
    pub output: f64,
    /// Input read from the cache. Unset, it costs the same as other input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cached: Option<f64>,
    /// Input written to the cache. Unset, it costs the same as other input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<f64>,
    /// The surcharge on long requests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub long_context: Option<LongContext>,
}

/// A surcharge on the whole of a request whose input is long.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct LongContext {
    /// It applies above this many input tokens.
    pub above: u64,
    /// What the prices of input are multiplied by.
    pub input_factor: f64,
    /// What the price of output is multiplied by.
    pub output_factor: f64,
}

impl Price {
    /// A price with no cache discount and no surcharge.
    pub const fn new(input: f64, output: f64) -> Self {
        Self { input, output, cached: None, cache_write: None, long_context: None }
    }

    /// Whether every figure is a number that a budget can be held to.
    pub(crate) fn is_valid(&self) -> bool {
        let factors =
            self.long_context.iter().flat_map(|long| [long.input_factor, long.output_factor]);
        let rates = [Some(self.input), Some(self.output), self.cached, self.cache_write];
        rates.into_iter().flatten().chain(factors).all(|figure| figure.is_finite() && figure >= 0.0)
    }

    /// What one request cost, in US dollars.
    pub fn cost(&self, usage: &Usage) -> f64 {
        let Usage { input_tokens, cached_tokens, cache_write_tokens, output_tokens } = *usage;
        let fresh = input_tokens.saturating_sub(cached_tokens).saturating_sub(cache_write_tokens);
        let input = fresh as f64 * self.input
            + cached_tokens as f64 * self.cached.unwrap_or(self.input)
            + cache_write_tokens as f64 * self.cache_write.unwrap_or(self.input);
        let output = output_tokens as f64 * self.output;
        match self.long_context.filter(|long| input_tokens > long.above) {
            Some(long) => (input * long.input_factor + output * long.output_factor) / 1e6,
            None => (input + output) / 1e6,
        }
    }
}
