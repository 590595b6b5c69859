//! The project around a folder, and whether the user trusts what it asks for.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::file::ConfigFile;
use super::options::Patch;
use super::servers::{read_servers, servers_in};
use crate::failure::{Failure, Result};
use crate::home::{Home, fingerprint};

const CONFIG: &str = ".belay/config.toml";
const SERVERS: &str = ".mcp.json";

#[derive(Clone, Debug)]
pub struct Project {
    /// The repository's root, or else the folder itself.
    pub root: PathBuf,
    /// The nearest config from the folder up to the root, or where one would be.
    pub config_path: PathBuf,
    /// Its servers include those of its files, so that trust covers what is in them.
    pub config: ConfigFile,
    /// What was passed over, and why.
    pub warnings: Vec<String>,
}

impl Project {
    pub fn around(folder: &Path, home: &Home) -> Result<Self> {
        let root = folder.ancestors().find(|dir| dir.join(".git").exists()).unwrap_or(folder);
        let nearest = |file| {
            let mut inside = folder.ancestors().take_while(|dir| dir.starts_with(root));
            inside.find(|dir| dir.join(file).exists()).unwrap_or(root)
        };
        let base = nearest(CONFIG);
        let config_path = base.join(CONFIG);
        // With `BELAY_HOME=~/.belay`, the user's own file is found as a project's too.
        let mut config = match config_path.parent() == Some(&home.config) {
            true => ConfigFile::default(),
            false => ConfigFile::load(&config_path, base)?,
        };
        // It may be meant for another client, so a fault in it keeps no pod from starting.
        let shared = read_servers(&nearest(SERVERS).join(SERVERS));
        let warnings =
            Vec::from_iter(shared.as_ref().err().map(|why| format!("passed over {why}")));
        let mut servers = shared.unwrap_or_default().unwrap_or_default();
        servers.append(&mut config.servers);
        servers.extend(servers_in(&config.options.mcp_config.take())?);
        Ok(Self {
            root: root.into(),
            config_path,
            config: ConfigFile { servers, ..config },
            warnings,
        })
    }

    /// What it asks for that counts only if it is trusted.
    pub fn needs_trust(&self) -> Patch {
        let ConfigFile { options, models, servers, hooks, .. } = &self.config;
        let mut asked = options.patch();
        asked.retain(|key, _| key == "base_url");
        if !models.is_empty() {
            // A false price would defeat the user's `max-cost`.
            asked.insert("models".into(), serde_json::to_value(models).unwrap_or_default());
        }
        if !servers.is_empty() {
            asked.insert("mcp_servers".into(), serde_json::to_value(servers).unwrap_or_default());
        }
        if !hooks.is_empty() {
            asked.insert("hooks".into(), serde_json::to_value(hooks).unwrap_or_default());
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
