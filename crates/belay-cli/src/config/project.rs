//! The project around a folder, and whether the user trusts what it asks for.

use std::fs;
use std::path::{Path, PathBuf};

use ring::digest::{SHA256, digest};
use serde_json::Value;

use super::file::ConfigFile;
use super::options::Patch;
use crate::failure::{Failure, Result};
use crate::home::Home;

const CONFIG: &str = ".belay/config.toml";

#[derive(Clone, Debug)]
pub struct Project {
    /// The repository's root, or else the folder itself.
    pub root: PathBuf,
    /// The nearest config from the folder up to the root, or where one would be.
    pub config_path: PathBuf,
    pub config: ConfigFile,
}

impl Project {
    pub fn around(folder: &Path) -> Result<Self> {
        let root = folder.ancestors().find(|dir| dir.join(".git").exists()).unwrap_or(folder);
        let mut inside = folder.ancestors().take_while(|dir| dir.starts_with(root));
        let base = inside.find(|dir| dir.join(CONFIG).exists()).unwrap_or(root);
        let config_path = base.join(CONFIG);
        Ok(Self { root: root.into(), config: ConfigFile::load(&config_path, base)?, config_path })
    }

    /// What it asks for that counts only if it is trusted.
    pub fn needs_trust(&self) -> Patch {
        let ConfigFile { options, models, .. } = &self.config;
        let mut asked = options.patch();
        asked.retain(|key, _| key == "base_url");
        if !models.is_empty() {
            // A false price would defeat the user's `max-cost`.
            asked.insert("models".into(), serde_json::to_value(models).unwrap_or_default());
        }
        asked.into_iter().map(|(key, value)| (key.replace('_', "-"), value)).collect()
    }

    fn record(&self) -> (String, String) {
        let asked = Value::Object(self.needs_trust()).to_string();
        (
            fingerprint(self.config_path.as_os_str().as_encoded_bytes()),
            fingerprint(asked.as_bytes()),
        )
    }

    pub fn is_trusted(&self, home: &Home) -> bool {
        let (file, asked) = self.record();
        fs::read_to_string(home.state.join("trust").join(file)).is_ok_and(|known| known == asked)
    }

    /// Trust lasts until what the project asks for changes.
    pub fn set_trusted(&self, home: &Home, trusted: bool) -> Result {
        let (file, asked) = self.record();
        let path = home.state_dir("trust")?.join(file);
        let record = if trusted { asked } else { String::new() };
        fs::write(&path, record).map_err(|error| Failure::cannot_use(&path, error))
    }
}

pub fn fingerprint(bytes: &[u8]) -> String {
    digest(&SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
