//! What a pod remembers of its configuration, and what it has spent against it.

use std::time::SystemTime;

use belay_model::Usage;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::util::{MAX_NESTING, nests_deeper, to_json};

/// Settings are part of the summary that goes with every write.
const MAX_BYTES: usize = 1 << 20;

/// Limits for the whole life of a pod and its descendants together. A spent one pauses the pod
/// until it is raised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Limits {
    /// Model requests, not counting retries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_steps: Option<u64>,
    /// Input and output tokens together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u64>,
    /// US dollars. The model's price must be known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_cost: Option<f64>,
    /// When all work is interrupted. In JSON: an RFC 3339 time, or a duration from now like `8h`.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "instant")]
    #[schemars(with = "Option<String>")]
    pub deadline: Option<SystemTime>,
}

impl Limits {
    pub(crate) fn check(&self, model: &belay_model::Model) -> Result<()> {
        match *self {
            Limits { deadline: Some(at), .. } if !instant::in_range(at) => {
                Err(Error::invalid("the deadline is out of range"))
            }
            Limits { max_cost: Some(max), .. } if !(max.is_finite() && max >= 0.0) => {
                Err(Error::invalid("max-cost must be zero or more dollars"))
            }
            Limits { max_cost: Some(_), .. } if model.price().is_none() => {
                Err(Error::invalid(format!(
                    "max-cost cannot be enforced, because the price of {} is unknown: \
                     configure its price, or limit tokens instead",
                    model.id()
                )))
            }
            _ => Ok(()),
        }
    }

    /// Says which limit is spent, if one is.
    pub(crate) fn spent(&self, spend: &Spend, now: SystemTime) -> Option<String> {
        let tokens = spend.input_tokens.saturating_add(spend.output_tokens);
        let Self { max_steps, max_tokens, max_cost, deadline } = *self;
        let spent = if let Some(max) = max_steps.filter(|&max| spend.steps >= max) {
            format!("the {max}-step limit (max-steps) is spent")
        } else if let Some(max) = max_tokens.filter(|&max| tokens >= max) {
            format!("the {max}-token limit (max-tokens) is spent: {tokens} were used")
        } else if let Some(max) = max_cost.filter(|&max| spend.known_cost >= max) {
            format!("the limit of ${max} (max-cost) is spent: ${:.4} was used", spend.known_cost)
        } else {
            let deadline = deadline.filter(|&deadline| now >= deadline)?;
            format!("the deadline, {}, has passed", humantime::format_rfc3339_seconds(deadline))
        };
        Some(spent)
    }
}

/// A pod's settings. They are stored in its journal, so keep secrets out of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    /// What the pod itself enforces.
    #[serde(flatten)]
    pub limits: Limits,
    /// The host's own, such as the model's name and the approval mode.
    #[serde(flatten)]
    pub host: Map<String, Value>,
}

impl Settings {
    /// These settings with those of `patch` in their place. A `null` removes one.
    #[doc(hidden)]
    pub fn patched(&self, patch: &Map<String, Value>) -> Result<Self> {
        let Ok(Value::Object(mut all)) = serde_json::to_value(self) else {
            return Err(Error::invalid("the deadline is out of range"));
        };
        for (key, value) in patch {
            let key = key.replace('-', "_");
            // One by one, since errors from flattened fields do not name them.
            Limits::deserialize(Value::Object(Map::from_iter([(key.clone(), value.clone())])))
                .map_err(|error| Error::invalid(format!("`{key}`: {error}")))?;
            all.insert(key, value.clone());
        }
        all.retain(|_, value| !value.is_null());
        Self::deserialize(Value::Object(all)).map_err(Error::invalid)
    }

    /// Fails if a pod with `model` would refuse them.
    pub fn check(&self, model: &belay_model::Model) -> Result<()> {
        if self.host.values().any(|value| nests_deeper(value, MAX_NESTING))
            || to_json(&self.host).len() > MAX_BYTES
        {
            let most = format!("{} MiB, and nest {MAX_NESTING} levels deep", MAX_BYTES >> 20);
            return Err(Error::invalid(format!("settings may hold {most}")));
        }
        self.limits.check(model)
    }
}

/// What a pod has used.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spend {
    /// Model requests, not counting retries.
    pub steps: u64,
    /// All input, cached included.
    pub input_tokens: u64,
    /// Input read from the provider's cache.
    pub cached_tokens: u64,
    /// All output, reasoning included.
    pub output_tokens: u64,
    /// US dollars, or `None` if the price of any request is unknown.
    pub cost: Option<f64>,
    /// The cost of the requests whose price is known.
    pub known_cost: f64,
}

impl Default for Spend {
    fn default() -> Self {
        Self::of(0, &Usage::default(), Some(0.0))
    }
}

impl Spend {
    pub(crate) fn of(steps: u64, usage: &Usage, cost: Option<f64>) -> Self {
        let Usage { input_tokens, cached_tokens, output_tokens, .. } = *usage;
        let known_cost = cost.unwrap_or(0.0);
        Self { steps, input_tokens, cached_tokens, output_tokens, cost, known_cost }
    }

    /// Undoes the addition of `part`, but for an unknown cost, which stays unknown.
    pub(crate) fn take_back(&mut self, part: Self) {
        self.steps = self.steps.saturating_sub(part.steps);
        self.input_tokens = self.input_tokens.saturating_sub(part.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_sub(part.cached_tokens);
        self.output_tokens = self.output_tokens.saturating_sub(part.output_tokens);
        self.known_cost = (self.known_cost - part.known_cost).max(0.0);
        self.cost = self.cost.and(Some(self.known_cost));
    }
}

impl std::ops::Add for Spend {
    type Output = Self;

    fn add(mut self, more: Self) -> Self {
        self += more;
        self
    }
}

impl std::ops::AddAssign for Spend {
    fn add_assign(&mut self, more: Self) {
        self.steps += more.steps;
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(more.cached_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cost = self.cost.zip(more.cost).map(|(cost, more)| cost + more);
        self.known_cost += more.known_cost;
    }
}

mod instant {
    use std::time::{SystemTime, UNIX_EPOCH};

    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    /// RFC 3339 ends with the year 9999.
    pub fn in_range(at: SystemTime) -> bool {
        at.duration_since(UNIX_EPOCH).is_ok_and(|since| since.as_secs() < 253_402_300_800)
    }

    pub fn serialize<S: Serializer>(at: &Option<SystemTime>, out: S) -> Result<S::Ok, S::Error> {
        match *at {
            Some(at) if in_range(at) => out.collect_str(&humantime::format_rfc3339_millis(at)),
            Some(_) => Err(ser::Error::custom("out of range")),
            None => out.serialize_none(),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(text: D) -> Result<Option<SystemTime>, D::Error> {
        let Some(text) = Option::<String>::deserialize(text)? else { return Ok(None) };
        let from_now = || SystemTime::now().checked_add(humantime::parse_duration(&text).ok()?);
        match humantime::parse_rfc3339(&text).ok().or_else(from_now) {
            Some(at) if in_range(at) => Ok(Some(at)),
            _ => Err(de::Error::custom(format!("{text:?} is not a duration such as 90s or 8h"))),
        }
    }
}
