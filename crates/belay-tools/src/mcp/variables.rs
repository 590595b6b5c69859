//! Expands `${VAR}`, and keeps what it stood for out of messages.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Anything shorter is no secret, and hiding it would garble messages.
const SHORTEST_SECRET: usize = 8;

pub struct Variables {
    folder: PathBuf,
    /// Each value, and what is shown in its place.
    secrets: Vec<(String, String)>,
}

impl Variables {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), secrets: Vec::new() }
    }

    pub fn expand(&mut self, mut text: &str) -> Result<String> {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once("${")
            && let Some((reference, after)) = rest.split_once('}')
        {
            expanded += before;
            expanded += &self.value(reference)?;
            text = after;
        }
        Ok(expanded + text)
    }

    fn value(&mut self, reference: &str) -> Result<String> {
        if reference == "workspaceFolder" {
            return Ok(self.folder.display().to_string());
        }
        let reference = reference.strip_prefix("env:").unwrap_or(reference);
        let (name, default) = reference.split_once(":-").unzip();
        let name = name.unwrap_or(reference);
        match std::env::var(name).ok().filter(|value| !value.is_empty() || default.is_none()) {
            Some(value) => {
                self.hide(&value, format!("${{{name}}}"));
                Ok(value)
            }
            None => default.map(Into::into).with_context(|| format!("`${{{name}}}` is not set")),
        }
    }

    pub fn hide(&mut self, secret: &str, shown: String) {
        if secret.len() >= SHORTEST_SECRET && self.secrets.iter().all(|(known, _)| known != secret)
        {
            self.secrets.push((secret.into(), shown));
        }
    }

    /// The latest first, since it may hold earlier ones.
    pub fn redact(&self, text: String) -> String {
        self.secrets.iter().rev().fold(text, |text, (secret, shown)| text.replace(secret, shown))
    }
}
