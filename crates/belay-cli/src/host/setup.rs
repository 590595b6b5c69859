//! All that a pod starts with, worked out and checked before anything is written.

use std::path::PathBuf;

use belay::{Model, Settings};

use super::models::Models;
use crate::config::{self, Config, Layers, Options, Patch, Servers, options_of, servers_in};
use crate::failure::{Failure, Result};
use crate::home::Home;

/// Settings that a host reads only when it starts.
const AT_START: [&str; 3] = ["folder", "mcp_config", "grace"];

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Work,
    /// To change its records while it is stopped. That needs no key, and heeds no environment.
    Upkeep,
}

pub struct Setup {
    pub folder: PathBuf,
    pub config: Config,
    pub settings: Settings,
    pub options: Options,
    pub model: Model,
    /// The MCP servers that it runs.
    pub servers: Servers,
    models: Models,
}

impl Setup {
    /// `flags` must be anchored.
    pub fn new(
        home: &Home,
        remembered: &Settings,
        flags: &Options,
        purpose: Purpose,
    ) -> Result<Self> {
        let folder = flags.folder.clone().or(options_of(remembered)?.folder);
        let folder = folder.map_or_else(current_folder, Ok)?;
        if purpose == Purpose::Work && !folder.is_dir() {
            let gone = folder.display();
            return Err(Failure::usage(format!("the pod's folder {gone} is gone: give --folder")));
        }
        let config = Config::load(home, &folder)?;
        let mut layers = Layers {
            flags: Options { folder: Some(folder.clone()), ..flags.clone() }.patch(),
            environment: if purpose == Purpose::Work {
                config::environment()?
            } else {
                Patch::new()
            },
            config: config.merged.options.patch(),
        };
        let mut models = Models::new(config.merged.models.clone(), purpose == Purpose::Upkeep);
        for layer in [&mut layers.config, &mut layers.environment, &mut layers.flags] {
            models.keep_secrets(layer);
        }
        let mut settings = layers.settle(remembered)?;
        let options = options_of(&settings)?;
        let model = models.open(&options)?;
        if options.model.is_none() {
            // It was chosen by which key is set, and another key must not change it unasked.
            let environment = Patch::from_iter([("model".into(), model.id().into())]);
            let (flags, config) = (Patch::new(), config.merged.options.patch());
            let mut layers = Layers { flags, environment, config };
            models.keep_secrets(&mut layers.config);
            settings = layers.settle(&settings)?;
        }
        let mut servers = Servers::new();
        if purpose == Purpose::Work {
            servers.extend(config.merged.servers.clone());
            servers.extend(servers_in(&options.mcp_config)?);
        }
        Ok(Self { folder, config, settings, options, model, servers, models })
    }

    /// Checks the settings that Configure asks for, and gives their model.
    pub fn configurer(&self) -> impl Fn(&Settings) -> anyhow::Result<Model> + use<> {
        let (models, started) = (self.models.clone(), self.settings.host.clone());
        move |settings| {
            let options = options_of(settings)?;
            let changed = AT_START.iter().find(|&&key| settings.host.get(key) != started.get(key));
            if let Some(name) = changed.map(|key| key.replace('_', "-")) {
                anyhow::bail!("`{name}` cannot change while the pod is up: stop it first");
            }
            if let Some(dir) = options.add_dir.iter().flatten().find(|dir| dir.is_relative()) {
                anyhow::bail!("`add-dir`: {} is not an absolute path", dir.display());
            }
            Ok(models.open(&options)?)
        }
    }
}

pub fn current_folder() -> Result<PathBuf> {
    let here = Options { folder: Some(".".into()), ..Options::default() };
    Ok(here.anchored("".as_ref())?.folder.unwrap_or_default())
}
