//! How a pod's remembered settings meet those of a new start.
//!
//! What a flag or Configure gave stays until another one changes it. Every other setting follows
//! the environment, then what the environment gave at an earlier start, then the config files.
//! A pod cannot do without a model, so clearing that one has it follow them again.

use belay::Settings;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::options::{Options, Patch};
use super::values::value;
use crate::failure::Result;

/// The key of [`Origins`] among a pod's settings.
const ORIGINS: &str = "origins";

/// This is a stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Origins {
    /// What each setting was last given by default. One that now differs was chosen since.
    defaults: Patch,
    environment: Patch,
}

impl Origins {
    fn of(settings: &Settings) -> Self {
        let stored = settings.host.get(ORIGINS);
        stored.and_then(|stored| Self::deserialize(stored).ok()).unwrap_or_default()
    }
}

pub struct Layers {
    pub flags: Patch,
    pub environment: Patch,
    pub config: Patch,
}

impl Layers {
    pub fn settle(mut self, remembered: &Settings) -> Result<Settings> {
        let was = serde_json::to_value(remembered).unwrap_or_default();
        let mut origins = Origins::of(remembered);
        let has_no_model = self.flags.get("model").unwrap_or(&was["model"]).is_null();
        if has_no_model {
            self.flags.remove("model");
        }
        origins.environment.extend(self.environment);
        let mut patch = Patch::new();
        for key in Options::names().iter().map(|name| name.replace('-', "_")) {
            if let Some(flag) = self.flags.get(&key) {
                // No setting is ever an object, so this one will not be taken for a default.
                origins.defaults.insert(key.clone(), Patch::new().into());
                patch.insert(key, flag.clone());
            } else if was.get(&key) == origins.defaults.get(&key)
                || (key == "model" && has_no_model)
            {
                let default = origins.environment.get(&key).or(self.config.get(&key));
                let default = default.cloned().unwrap_or_default();
                origins.defaults.insert(key.clone(), default.clone());
                patch.insert(key, default);
            }
        }
        origins.defaults.retain(|_, value| !value.is_null());
        patch.insert(ORIGINS.into(), serde_json::to_value(origins).unwrap_or(Value::Null));
        Ok(remembered.patched(&patch)?)
    }
}

/// The model that a pod with these settings has if none is chosen for it.
pub fn default_model(settings: &Settings, config: &Options) -> Option<String> {
    match Origins::of(settings).environment.get("model") {
        Some(model) => model.as_str().map(Into::into),
        None => value(&config.model),
    }
}

/// A pod's settings, but for the limits, which it enforces itself.
pub fn options_of(settings: &Settings) -> Result<Options> {
    let own = settings.host.iter().filter(|(key, _)| *key != ORIGINS);
    Options::read(own.map(|(key, value)| (key.clone(), value.clone())).collect())
}
