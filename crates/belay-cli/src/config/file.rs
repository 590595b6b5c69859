//! One `config.toml`.

use std::collections::BTreeMap;
use std::path::Path;

use belay::model::Facts;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::hooks::Hook;
use super::options::{Options, Patch};
use super::servers::Servers;
use super::text::read_exact_text;
use crate::failure::{Failure, Result};

/// The keys that are no flags.
const TABLES: [&str; 6] = ["allow", "allow-outside", "deny", "hooks", "mcp-servers", "models"];

#[derive(Clone, Debug, Default)]
pub struct ConfigFile {
    pub options: Options,
    /// Rules for commands that run unasked.
    pub allow: Vec<String>,
    /// Rules for commands that also get what they ask for beyond the sandbox.
    pub allow_outside: Vec<String>,
    /// Rules for commands that never run.
    pub deny: Vec<String>,
    /// What is known of models, by `PROVIDER/MODEL`.
    pub models: BTreeMap<String, Facts>,
    pub servers: Servers,
    pub hooks: Vec<Hook>,
}

impl ConfigFile {
    /// A file that is not there is an empty one. Relative paths in it start at `base`.
    pub fn load(path: &Path, base: &Path) -> Result<Self> {
        let Some(text) = read_exact_text(path)? else { return Ok(Self::default()) };
        let named = |why| Failure::usage(format!("{}: {why}", path.display()));
        Self::parse(&text, base).map_err(named)
    }

    fn parse(text: &str, base: &Path) -> Result<Self> {
        let mut keys: Patch = toml::from_str(text).map_err(|error| syntax(text, &error))?;
        let known = Options::names().into_iter().filter(|name| name != "folder");
        let known: Vec<_> = known.chain(TABLES.map(String::from)).collect();
        if let Some(key) = keys.keys().find(|key| !known.contains(key)) {
            return Err(Failure::usage(format!("unknown key {key:?}: use {}", known.join(", "))));
        }
        // TOML's `nan` and `inf` arrive as null.
        if let Some((key, _)) = keys.iter().find(|(_, value)| value.is_null()) {
            return Err(Failure::usage(format!("`{key}` must be a finite number")));
        }
        let (allow, deny): (Vec<String>, Vec<String>) =
            (take(&mut keys, "allow")?, take(&mut keys, "deny")?);
        let allow_outside: Vec<String> = take(&mut keys, "allow-outside")?;
        for rule in allow.iter().chain(&allow_outside).chain(&deny) {
            belay_tools::check_rule(rule).map_err(|why| Failure::usage(format!("{why:#}")))?;
        }
        let models = take(&mut keys, "models")?;
        let servers: Servers = take(&mut keys, "mcp-servers")?;
        for (name, server) in &servers {
            server.check().map_err(|why| Failure::usage(format!("`mcp-servers.{name}`: {why}")))?;
        }
        if keys.get("hooks").is_some_and(|hooks| !hooks.is_array()) {
            return Err(Failure::usage("`hooks` is a list: begin each with [[hooks]]"));
        }
        let hooks: Vec<Hook> = take(&mut keys, "hooks")?;
        for (at, hook) in hooks.iter().enumerate() {
            hook.check().map_err(|why| Failure::usage(format!("`hooks.[{at}]`: {why}")))?;
        }
        for list in ["add-dir", "mcp-config"] {
            if let Some(one @ Value::String(_)) = keys.get_mut(list) {
                *one = vec![one.take()].into();
            }
        }
        let settings = keys.into_iter().map(|(key, value)| (key.replace('-', "_"), value));
        Ok(Self {
            options: Options::read(settings.collect())?.anchored(base)?,
            allow,
            allow_outside,
            deny,
            models,
            servers,
            hooks,
        })
    }
}

fn take<T: DeserializeOwned + Default>(keys: &mut Patch, key: &str) -> Result<T> {
    let Some(value) = keys.remove(key) else { return Ok(T::default()) };
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = format!("{key}.{}", error.path());
        Failure::usage(format!("`{}`: {}", path.trim_end_matches('.'), error.inner()))
    })
}

/// Names the line and does not quote it, since it may hold a secret.
fn syntax(text: &str, error: &toml::de::Error) -> Failure {
    let at = error.span().map_or(0, |span| span.start);
    let (before, rest) = text.split_at_checked(at).unwrap_or_default();
    let line = before.matches('\n').count() + 1;
    let around = before.rsplit('\n').take(1).chain(rest.lines().take(1)).flat_map(str::chars);
    let hint = match around.filter(|c| !c.is_ascii()).find(|c| !c.is_alphanumeric()) {
        Some(odd) => format!(" (it holds U+{:04X}: use plain quotes and spaces)", u32::from(odd)),
        None => String::new(),
    };
    Failure::usage(format!("line {line}: {}{hint}", error.message()))
}
