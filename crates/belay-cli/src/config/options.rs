//! A pod's settings: the same names serve as flags, as config keys and in Configure.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use belay::model::Effort;
use belay_tools::Approve;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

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
    /// How hard the model thinks: none, minimal, low, medium, high, xhigh or max
    #[arg(long, value_name = "LEVEL")]
    pub effort: Option<Effort>,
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

    /// Those that are set, or removed with `none`.
    pub fn patch(&self) -> Patch {
        let mut fields = self.fields();
        fields.retain(|_, value| !value.is_null());
        fields.values_mut().filter(|value| **value == NONE).for_each(|value| *value = Value::Null);
        fields
    }

    /// Resolves its paths against `base`, and checks that they exist.
    pub fn anchored(mut self, base: &Path) -> Result<Self> {
        let anchor = |name: &str, path: &mut PathBuf, is_dir: bool| {
            let wrong =
                |why: &dyn Display| Failure::usage(format!("{name} {}: {why}", path.display()));
            let in_home = path.strip_prefix("~").ok().zip(std::env::home_dir());
            let full = in_home.map_or_else(|| base.join(&*path), |(rest, home)| home.join(rest));
            let full = full.canonicalize().map_err(|error| wrong(&error))?;
            if full.to_str().is_none() {
                return Err(wrong(&"its name is not UTF-8"));
            }
            if full.is_dir() != is_dir {
                return Err(wrong(&if is_dir { "it is not a folder" } else { "it is a folder" }));
            }
            *path = full;
            Ok(())
        };
        for list in [&mut self.add_dir, &mut self.mcp_config].into_iter().flatten() {
            list.retain(|path| path != NONE);
        }
        self.folder.iter_mut().try_for_each(|path| anchor("folder", path, true))?;
        self.add_dir.iter_mut().flatten().try_for_each(|path| anchor("add-dir", path, true))?;
        self.mcp_config
            .iter_mut()
            .flatten()
            .try_for_each(|path| anchor("mcp-config", path, false))?;
        Ok(self)
    }
}

const NONE: &str = "none";

/// A value, or the word `none`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OrNone<T>(Option<T>);

/// A setting's value, if it has one.
pub fn value<T: Clone>(setting: &Option<OrNone<T>>) -> Option<T> {
    setting.clone()?.0
}

impl<T: FromStr> FromStr for OrNone<T> {
    type Err = T::Err;

    fn from_str(word: &str) -> Result<Self, T::Err> {
        (word != NONE).then(|| word.parse()).transpose().map(Self)
    }
}

impl<T: Serialize> Serialize for OrNone<T> {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Some(value) => value.serialize(out),
            None => out.serialize_str(NONE),
        }
    }
}

impl<'de, T: serde::de::DeserializeOwned> Deserialize<'de> for OrNone<T> {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let value = Some(Value::deserialize(input)?).filter(|value| value != NONE);
        value.map(T::deserialize).transpose().map(Self).map_err(serde::de::Error::custom)
    }
}

/// A duration as people write it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = |_| format!("{text:?} is not a duration such as 90s or 8h");
        humantime::parse_duration(text).map(Self).map_err(wrong)
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Span> for String {
    fn from(Span(duration): Span) -> Self {
        humantime::format_duration(duration).to_string()
    }
}

/// Never NaN or infinite, which JSON would turn into no limit at all.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Dollars(f64);

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        let is_amount = amount.is_finite() && amount >= 0.0;
        is_amount.then_some(Self(amount)).ok_or("give zero or more dollars, such as 2.50")
    }
}

impl FromStr for Dollars {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim_start_matches('$').parse().unwrap_or(f64::NAN).try_into()
    }
}
