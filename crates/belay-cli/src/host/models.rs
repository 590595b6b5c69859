//! From a pod's settings to its model, with secrets kept out of what is stored.

use std::collections::BTreeMap;

use belay::Model;
use belay::model::{Facts, ModelOptions};
use serde_json::Value;
use url::Url;

use crate::config::{Options, Patch, value};
use crate::failure::{Failure, Result};

#[derive(Clone, Default)]
pub struct Models {
    facts: BTreeMap<String, Facts>,
    /// Base URLs that hold secrets, by the form in which they are stored.
    endpoints: BTreeMap<String, String>,
    /// For a pod that will make no request.
    needs_no_key: bool,
    /// For when Configure clears the model.
    pub default: Option<String>,
}

/// `url` without its credentials and query, if it has any.
fn without_secrets(url: &str) -> Option<String> {
    let whole = Url::parse(url).ok()?;
    let mut bare = whole.clone();
    bare.set_query(None);
    let _ = (bare.set_username(""), bare.set_password(None));
    (bare != whole).then(|| bare.into())
}

/// Refuses a base URL that must not be stored.
pub fn check_base_url(options: &Options) -> Result {
    if value(&options.base_url).as_deref().and_then(without_secrets).is_some() {
        return Err(Failure::usage(
            "a base URL with credentials or a query is never stored: give it when the pod starts",
        ));
    }
    Ok(())
}

impl Models {
    pub fn new(facts: BTreeMap<String, Facts>, needs_no_key: bool) -> Self {
        Self { facts, needs_no_key, ..Self::default() }
    }

    /// Takes the secrets out of the base URL in `settings`, and keeps them for this process.
    pub fn keep_secrets(&mut self, settings: &mut Patch) {
        if let Some(Value::String(url)) = settings.get_mut("base_url")
            && let Some(bare) = without_secrets(url)
        {
            self.endpoints.insert(bare.clone(), std::mem::replace(url, bare));
        }
    }

    pub fn open(&self, options: &Options) -> Result<Model> {
        let base_url = value(&options.base_url);
        check_base_url(options)?;
        let mut wanted = ModelOptions {
            model: value(&options.model).or_else(|| self.default.clone()),
            base_url: base_url.map(|url| self.endpoints.get(&url).cloned().unwrap_or(url)),
            key: self.needs_no_key.then(|| "unused".into()),
            effort: options.effort.and_then(|level| level.0),
            max_output_tokens: value(&options.max_output_tokens),
            stall_timeout: value(&options.stall_timeout).map(|span| span.0),
            max_retries: value(&options.max_retries),
            facts: Facts::default(),
        };
        let model = Model::open(&wanted)?;
        let Some(facts) = self.facts.get(model.id()) else { return Ok(model) };
        wanted.facts = facts.clone();
        Ok(Model::open(&wanted)?)
    }
}
