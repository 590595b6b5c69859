//! How a pod's remembered settings meet those of a new start.
//!
//! What a flag or Configure gave stays until another one changes it. Every other setting follows
//! the environment, then what the environment gave at an earlier start, then the config files.

use belay::Settings;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::options::{Options, Patch};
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

pub struct Layers {
    pub flags: Patch,
    pub environment: Patch,
    pub config: Patch,
}

impl Layers {
    pub fn settle(self, remembered: &Settings) -> Result<Settings> {
        let was = serde_json::to_value(remembered).unwrap_or_default();
        let mut origins = Origins::deserialize(&was[ORIGINS]).unwrap_or_default();
        origins.environment.extend(self.environment);
        let mut patch = Patch::new();
        for key in Options::names().iter().map(|name| name.replace('-', "_")) {
            if let Some(flag) = self.flags.get(&key) {
                // No setting is ever an object, so this one will not be taken for a default.
                origins.defaults.insert(key.clone(), Patch::new().into());
                patch.insert(key, flag.clone());
            } else if was.get(&key) == origins.defaults.get(&key) {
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

/// A pod's settings, but for the limits, which it enforces itself.
pub fn options_of(settings: &Settings) -> Result<Options> {
    let own = settings.host.iter().filter(|(key, _)| *key != ORIGINS);
    Options::read(own.map(|(key, value)| (key.clone(), value.clone())).collect())
}
