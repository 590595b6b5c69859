//! What the user and the project ask for: flags, environment and config files.

mod file;
mod hooks;
mod options;
mod project;
mod remembered;
mod servers;
mod text;
mod values;

use std::path::Path;

pub use self::file::ConfigFile;
pub use self::hooks::{Hook, Moment};
pub use self::options::{Options, Patch, current_folder, resolve};
pub use self::project::Project;
pub use self::remembered::{Layers, default_model, options_of};
pub use self::servers::{Servers, servers_in};
pub use self::text::{Text, read_capped, read_text};
use self::values::OrNone;
pub use self::values::{Span, value};
use crate::failure::{Failure, Result};
use crate::home::Home;

/// The user's config with a project's laid over it, as far as that is allowed.
#[derive(Clone, Debug)]
pub struct Config {
    pub merged: ConfigFile,
    pub project: Project,
    /// What was passed over, and why.
    pub warnings: Vec<String>,
}

impl Config {
    pub fn load(home: &Home, folder: &Path) -> Result<Self> {
        let merged = ConfigFile::load(&home.config.join("config.toml"), &home.config)?;
        let project = Project::around(folder, home)?;
        let mut config = Self { merged, warnings: project.warnings.clone(), project };
        config.lay_over(config.project.config.clone(), home)?;
        Ok(config)
    }

    fn lay_over(&mut self, mut project: ConfigFile, home: &Home) -> Result {
        let place = self.project.config_path.display();
        let guarded: Vec<_> = self.project.needs_trust().keys().cloned().collect();
        if !guarded.is_empty() && !self.project.is_trusted(home) {
            project.options.base_url = None;
            project.models.clear();
            project.servers.clear();
            project.hooks.clear();
            let (root, guarded) = (self.project.root.display(), guarded.join(", "));
            self.warnings.push(format!("{root}: {guarded} will count only after `belay trust`"));
        }
        let user = &mut self.merged;
        let mut widening = widening(&user.options, &project.options);
        widening.extend((!project.allow.is_empty()).then_some("allow"));
        widening.extend((!project.allow_outside.is_empty()).then_some("allow-outside"));
        let mut settings = project.options.patch();
        settings.retain(|key, _| !widening.contains(&key.replace('_', "-").as_str()));
        if !widening.is_empty() {
            let widening = widening.join(", ");
            self.warnings.push(format!("{place}: passed over {widening}: it cannot widen rights"));
        }
        let mut merged = user.options.patch();
        merged.extend(settings);
        user.options = Options::read(merged)?;
        user.deny.extend(project.deny);
        user.hooks.extend(project.hooks);
        user.servers.extend(project.servers);
        for (model, facts) in project.models {
            let known = user.models.entry(model).or_default();
            *known = facts.or(known);
        }
        Ok(())
    }
}

/// The settings of `project` that would allow more than those of `user`.
fn widening(user: &Options, project: &Options) -> Vec<&'static str> {
    fn looser<T: Clone + PartialOrd>(
        user: &Option<OrNone<T>>,
        project: &Option<OrNone<T>>,
    ) -> bool {
        let exceeds = |max| value(project).is_none_or(|asked| asked > max);
        project.is_some() && value(user).is_some_and(exceeds)
    }
    let dirs = user.add_dir.as_deref().unwrap_or_default();
    [
        ("approve", project.approve.is_some_and(|mode| mode > user.approve.unwrap_or_default())),
        ("add-dir", project.add_dir.iter().flatten().any(|dir| !dirs.contains(dir))),
        ("allow-net", project.allow_net == Some(true) && user.allow_net != Some(true)),
        ("read-only", project.read_only == Some(false) && user.read_only == Some(true)),
        ("max-steps", looser(&user.max_steps, &project.max_steps)),
        ("max-tokens", looser(&user.max_tokens, &project.max_tokens)),
        ("max-cost", looser(&user.max_cost, &project.max_cost)),
        ("max-depth", project.max_depth.is_some() && project.caps().depth > user.caps().depth),
        (
            "max-children",
            project.max_children.is_some() && project.caps().children > user.caps().children,
        ),
        ("max-pods", project.max_pods.is_some() && project.caps().pods > user.caps().pods),
        ("deadline", looser(&user.deadline, &project.deadline)),
        ("grace", value(&project.grace).is_some_and(|grace| grace > user.grace_or_default())),
    ]
    .into_iter()
    .filter_map(|(name, widens)| widens.then_some(name))
    .collect()
}

/// The settings that `BELAY_MODEL`, `BELAY_BASE_URL` and `BELAY_APPROVE` give.
pub fn environment() -> Result<Patch> {
    let mut settings = Patch::new();
    for key in ["model", "base_url", "approve"] {
        let name = format!("BELAY_{}", key.to_uppercase());
        let text = std::env::var_os(&name).unwrap_or_default();
        let text = text.to_string_lossy();
        if !text.trim().is_empty() {
            let one = Options::read(Patch::from_iter([(key.into(), text.trim().into())]));
            settings.extend(one.map_err(|why| Failure::usage(format!("{name}: {why}")))?.patch());
        }
    }
    Ok(settings)
}
