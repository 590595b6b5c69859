//! A pod's settings: the same names serve as flags, as config keys and in Configure.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use belay::Caps;
use belay_tools::Approve;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::values::{DEFAULT, Dollars, Level, NONE, OrNone, Span, value};
use crate::failure::{Failure, Result};

/// Settings by name, spelled with `_` as a pod stores them. A null removes one.
pub type Patch = Map<String, Value>;

#[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[command(next_help_heading = "Settings (the pod remembers them; `none` removes a limit or a URL)")]
pub struct Options {
    /// The model [env: BELAY_MODEL] [default: chosen by which vendor's key is set]
    #[arg(long, short, value_name = "PROVIDER/MODEL")]
    pub model: Option<OrNone<String>>,
    /// The endpoint, up to and including its version [env: BELAY_BASE_URL]
    #[arg(long, value_name = "URL")]
    pub base_url: Option<OrNone<String>>,
    /// auto: work in a sandbox, and ask to go beyond it. ask: ask before every write and command.
    /// all: no sandbox, no questions [env: BELAY_APPROVE] [default: auto]
    #[arg(long, value_name = "MODE")]
    pub approve: Option<Approve>,
    /// The folder to work in [default: the current one]
    #[arg(long, short = 'C', value_name = "DIR")]
    pub folder: Option<PathBuf>,
    /// One more folder that it may read and write
    #[arg(long, value_name = "DIR")]
    pub add_dir: Option<Vec<PathBuf>>,
    /// Give commands the host's network
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", hide_possible_values = true)]
    pub allow_net: Option<bool>,
    /// Look, but change nothing
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", hide_possible_values = true)]
    pub read_only: Option<bool>,
    /// Pause after this many model requests
    #[arg(long, value_name = "N")]
    pub max_steps: Option<OrNone<u64>>,
    /// Pause after this many tokens, input and output together
    #[arg(long, value_name = "N")]
    pub max_tokens: Option<OrNone<u64>>,
    /// Pause after spending this many US dollars
    #[arg(long, value_name = "DOLLARS")]
    pub max_cost: Option<OrNone<Dollars>>,
    /// Interrupt all work this long from now, such as 90s or 8h
    #[arg(long, value_name = "DURATION")]
    pub deadline: Option<OrNone<Span>>,
    /// How deep child pods may be nested; 0 for no children [default: 3]
    #[arg(long, value_name = "N")]
    pub max_depth: Option<OrNone<usize>>,
    /// The most live children of one pod [default: 16]
    #[arg(long, value_name = "N")]
    pub max_children: Option<OrNone<usize>>,
    /// The most live children in the whole tree [default: 64]
    #[arg(long, value_name = "N")]
    pub max_pods: Option<OrNone<usize>>,
    /// A file of MCP servers, as {"mcpServers": {...}}
    #[arg(long, value_name = "FILE")]
    pub mcp_config: Option<Vec<PathBuf>>,
    /// How hard the model thinks: none, minimal, low, medium, high, xhigh, max, or the
    /// provider's default
    #[arg(long, value_name = "LEVEL")]
    pub effort: Option<Level>,
    /// The most tokens in one reply
    #[arg(long, value_name = "N")]
    pub max_output_tokens: Option<OrNone<u64>>,
    /// How long a request may go without progress [default: 5m]
    #[arg(long, value_name = "DURATION")]
    pub stall_timeout: Option<OrNone<Span>>,
    /// How often a failed request is tried again
    #[arg(long, value_name = "N")]
    pub max_retries: Option<OrNone<u32>>,
    /// How long an interrupted call may take to stop [default: 1s]
    #[arg(long, value_name = "DURATION")]
    pub grace: Option<OrNone<Span>>,
}

impl Options {
    /// The name of every setting, as flags and config keys spell it.
    pub fn names() -> Vec<String> {
        let all = Self::default().fields();
        all.keys().map(|name| name.replace('_', "-")).collect()
    }

    /// Reads settings, naming the one that is wrong.
    pub fn read(patch: Patch) -> Result<Self> {
        serde_path_to_error::deserialize(Value::Object(patch)).map_err(|error| {
            let name = error.path().to_string().replace('_', "-");
            Failure::usage(format!("`{name}`: {}", error.inner()))
        })
    }

    fn fields(&self) -> Patch {
        serde_json::to_value(self).and_then(serde_json::from_value).unwrap_or_default()
    }

    /// Those that are set, or cleared.
    pub fn patch(&self) -> Patch {
        let mut fields = self.fields();
        fields.retain(|_, value| !value.is_null());
        for (key, value) in &mut fields {
            let clears = if key == "effort" { DEFAULT } else { NONE };
            if value == clears {
                *value = Value::Null;
            }
        }
        fields
    }

    pub fn caps(&self) -> Caps {
        let usual = Caps::default();
        Caps {
            depth: value(&self.max_depth).unwrap_or(usual.depth),
            children: value(&self.max_children).unwrap_or(usual.children),
            pods: value(&self.max_pods).unwrap_or(usual.pods),
        }
    }

    pub fn grace_or_default(&self) -> Span {
        value(&self.grace).unwrap_or(Span(belay::call::DEFAULT_GRACE))
    }

    pub fn folder_or_current(&self) -> Result<PathBuf> {
        self.folder.clone().map_or_else(current_folder, Ok)
    }

    /// Resolves its paths against `base`, and checks that they exist.
    pub fn anchored(mut self, base: &Path) -> Result<Self> {
        for list in [&mut self.add_dir, &mut self.mcp_config].into_iter().flatten() {
            list.retain(|path| path != NONE);
        }
        if let Some(path) = &mut self.folder {
            *path = anchor("folder", base, path, Kind::Folder)?;
        }
        for path in self.add_dir.iter_mut().flatten() {
            *path = anchor("add-dir", base, path, Kind::Folder)?;
        }
        for path in self.mcp_config.iter_mut().flatten() {
            *path = anchor("mcp-config", base, path, Kind::File)?;
        }
        Ok(self)
    }
}

enum Kind {
    Folder,
    File,
}

/// The real path that the setting `name` gives.
fn anchor(name: &str, base: &Path, path: &Path, kind: Kind) -> Result<PathBuf> {
    let wrong = |why: &dyn Display| Failure::usage(format!("{name} {}: {why}", path.display()));
    let real = resolve(base, path).canonicalize().map_err(|error| wrong(&error))?;
    match kind {
        _ if real.to_str().is_none() => Err(wrong(&"its name is not UTF-8")),
        Kind::Folder if !real.is_dir() => Err(wrong(&"it is not a folder")),
        Kind::File if real.is_dir() => Err(wrong(&"it is a folder")),
        _ => Ok(real),
    }
}

/// A path as a user types it: from `base`, or after `~` from their home.
pub fn resolve(base: &Path, path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    }
}

pub fn current_folder() -> Result<PathBuf> {
    anchor("folder", Path::new(""), Path::new("."), Kind::Folder)
}
