//! All that a pod starts with, worked out and checked before anything is written.

use std::path::PathBuf;

use belay::{Builder, Model, Pod, Settings};
use belay_tools::Delegation;

use super::models::Models;
use super::skills::Skills;
use crate::config::{
    self, Config, Layers, Options, Patch, Servers, current_folder, options_of, servers_in,
};
use crate::failure::{Failure, Result};
use crate::home::{Home, Store};

/// Settings that a host reads only when it starts.
const AT_START: [&str; 6] =
    ["folder", "mcp_config", "grace", "max_depth", "max_children", "max_pods"];
/// Settings that a child does not have: it follows its parent in them.
const OF_ROOT: [&str; 8] = [
    "approve",
    "add_dir",
    "allow_net",
    "read_only",
    "mcp_config",
    "max_depth",
    "max_children",
    "max_pods",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Work,
    /// To change its records while it is stopped. That needs no key.
    Upkeep,
}

impl Purpose {
    /// Upkeep heeds the environment only to replace a model that `flags` clear.
    fn environment(self, flags: &Patch) -> Result<Patch> {
        match self {
            Self::Work => config::environment(),
            Self::Upkeep if flags.get("model").is_some_and(|model| model.is_null()) => {
                Ok(config::environment()?.into_iter().filter(|(key, _)| key == "model").collect())
            }
            Self::Upkeep => Ok(Patch::new()),
        }
    }
}

#[derive(Clone)]
pub struct Setup {
    pub folder: PathBuf,
    pub config: Config,
    pub settings: Settings,
    pub options: Options,
    pub model: Model,
    /// The MCP servers that it runs.
    pub servers: Servers,
    pub skills: Skills,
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
        let mut config = Config::load(home, &folder)?;
        let flags = Options { folder: Some(folder.clone()), ..flags.clone() }.patch();
        let environment = purpose.environment(&flags)?;
        let mut layers = Layers { flags, environment, config: config.merged.options.patch() };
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
        models.default = config::default_model(&settings, &config.merged.options);
        let (mut servers, mut skills) = (Servers::new(), Skills::default());
        if purpose == Purpose::Work {
            servers.extend(config.merged.servers.clone());
            servers.extend(servers_in(&options.mcp_config)?);
            skills =
                Skills::find(&home.config, &config.project.root, &folder, &mut config.warnings);
        }
        Ok(Self { folder, config, settings, options, model, servers, skills, models })
    }

    /// For a descendant of this pod. Its settings follow its parent's, unless it was given its own.
    ///
    /// It runs no MCP servers, since nothing would hold those to its scope.
    pub fn for_child(
        &self,
        parent: &Settings,
        remembered: Option<&Settings>,
        asked: &Delegation,
    ) -> Result<Self> {
        let mut inherited = options_of(parent)?.patch();
        inherited.retain(|key, _| !OF_ROOT.contains(&key.as_str()));
        let mut flags = Options { folder: asked.worktree.clone(), ..Options::default() }.patch();
        let model = asked.model.as_deref().filter(|_| remembered.is_none());
        flags.extend(model.map(|model| ("model".into(), model.into())));
        let layers = Layers { flags, environment: Patch::new(), config: inherited };
        let settings = layers.settle(remembered.unwrap_or(&Settings::default()))?;
        let options = options_of(&settings)?;
        let (model, models) = (self.models.open(&options)?, self.models.clone());
        let folder = options.folder.clone().unwrap_or_else(|| self.folder.clone());
        let mut config = Config { warnings: Vec::new(), ..self.config.clone() };
        if folder != self.folder {
            let depth =
                self.folder.strip_prefix(&config.project.root).map_or(0, |up| up.iter().count());
            config.project.root = folder.ancestors().nth(depth).unwrap_or(&folder).into();
        }
        let (servers, skills) = (Servers::new(), self.skills.clone());
        Ok(Self { folder, config, settings, options, model, servers, skills, models })
    }

    /// Refuses flags that the pod `name` cannot take.
    pub fn check_flags(name: &str, flags: &Patch) -> Result {
        let of_root = OF_ROOT.iter().find(|key| flags.contains_key(**key));
        match of_root.filter(|_| belay::parent_of(name).is_some()) {
            Some(key) => {
                Err(Failure::usage(format!("a child has its root's `{}`", key.replace('_', "-"))))
            }
            None => Ok(()),
        }
    }

    /// A pod with these settings, and as yet no tools.
    pub fn builder(&self, store: &Store, name: &str) -> Builder {
        Pod::builder(name, self.model.clone())
            .journal(store.journal.clone())
            .settings(self.settings.clone())
            .on_configure(self.configurer(name))
            .grace(self.options.grace_or_default().0)
    }

    /// Checks the settings that Configure asks for, and gives their model.
    fn configurer(&self, name: &str) -> impl Fn(&Settings) -> anyhow::Result<Model> + use<> {
        let (models, started) = (self.models.clone(), self.settings.host.clone());
        let name = name.to_owned();
        move |settings| {
            let mut changed = settings.host.clone();
            changed.retain(|key, value| started.get(key) != Some(value));
            Self::check_flags(&name, &changed)?;
            let options = options_of(settings)?;
            let fixed = AT_START.iter().find(|&&key| settings.host.get(key) != started.get(key));
            if let Some(key) = fixed.map(|key| key.replace('_', "-")) {
                anyhow::bail!("`{key}` cannot change while the pod is up: stop it first");
            }
            if let Some(dir) = options.add_dir.iter().flatten().find(|dir| dir.is_relative()) {
                anyhow::bail!("`add-dir`: {} is not an absolute path", dir.display());
            }
            // A choice by which key is set would not be remembered.
            let has_model = options.model.is_some() || models.default.is_some();
            anyhow::ensure!(has_model, "there is no default model to go back to: name one");
            Ok(models.open(&options)?)
        }
    }
}
