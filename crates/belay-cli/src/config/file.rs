//! One `config.toml`, and the reading of files that people write.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use belay::model::Facts;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::hooks::Hook;
use super::options::{Options, Patch};
use super::servers::Servers;
use crate::failure::{Failure, Result};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The keys that are no flags.
const TABLES: [&str; 6] = ["allow", "allow-outside", "deny", "hooks", "mcp-servers", "models"];

pub struct Text {
    /// With no byte order mark, and with `\n` at the end of lines.
    pub text: String,
    /// Whether some bytes were neither UTF-8 nor marked UTF-16, and were replaced.
    pub lossy: bool,
}

/// `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<Text>> {
    let wrong = |why: &dyn std::fmt::Display| Failure::usage(format!("{}: {why}", path.display()));
    match path.metadata() {
        Ok(found) if found.is_file() => {}
        // Opening a FIFO would wait for ever.
        Ok(_) => return Err(wrong(&"it is not a file")),
        Err(error) => match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => return Ok(None),
            _ => return Err(wrong(&error)),
        },
    }
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| wrong(&error))? as u64 > MAX_FILE_BYTES {
        return Err(wrong(&"it is over 1 MiB"));
    }
    let (text, _, lossy) = encoding_rs::UTF_8.decode(&bytes);
    if text.contains('\0') {
        return Err(wrong(&"it is not text: save it as UTF-8"));
    }
    Ok(Some(Text { text: text.replace("\r\n", "\n").replace('\r', "\n"), lossy }))
}

/// As [`read_text`], for files where a replaced byte could change the meaning.
pub fn read_exact_text(path: &Path) -> Result<Option<String>> {
    match read_text(path)? {
        Some(Text { lossy: true, .. }) => {
            Err(Failure::usage(format!("{}: it is not UTF-8: save it as that", path.display())))
        }
        found => Ok(found.map(|found| found.text)),
    }
}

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
        let listed = |(key, value): (String, Value)| match (key.as_str(), value) {
            ("add-dir" | "mcp-config", one @ Value::String(_)) => (key, vec![one].into()),
            (_, value) => (key, value),
        };
        let settings = keys.into_iter().map(listed).map(|(k, value)| (k.replace('-', "_"), value));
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
    let (before, rest) = text.split_at_checked(error.span().map_or(0, |span| span.start)).unzip();
    let (before, rest) = (before.unwrap_or_default(), rest.unwrap_or_default());
    let line = before.matches('\n').count() + 1;
    let around = before.rsplit('\n').take(1).chain(rest.lines().take(1)).flat_map(str::chars);
    let hint = match around.filter(|c| !c.is_ascii()).find(|c| !c.is_alphanumeric()) {
        Some(odd) => format!(" (it holds U+{:04X}: use plain quotes and spaces)", u32::from(odd)),
        None => String::new(),
    };
    Failure::usage(format!("line {line}: {}{hint}", error.message()))
}
