//! The tools and system prompt that a pod has now.

use std::collections::{BTreeMap, HashSet};

use belay_model::{Conversation, ToolSpec};

use super::AnyTool;
use crate::error::{Error, Result};

#[derive(Default)]
pub(crate) struct Registry {
    /// By name of their set, so that the order does not depend on which set came first.
    sets: BTreeMap<String, Vec<AnyTool>>,
    system: String,
    /// Spares each step the comparing.
    changed: bool,
}

impl Registry {
    pub fn set_system(&mut self, system: String) {
        (self.system, self.changed) = (system, true);
    }

    pub fn add_to_system(&mut self, paragraph: &str) {
        self.set_system(format!("{}\n\n{paragraph}", self.system).trim_matches('\n').into());
    }

    pub fn set_tools(&mut self, set: &str, tools: Vec<AnyTool>) -> Result<()> {
        let others = self.sets.iter().filter(|(name, _)| *name != set).flat_map(|(_, tools)| tools);
        let mut names = HashSet::new();
        for ToolSpec { name, parameters, .. } in others.chain(&tools).map(AnyTool::spec) {
            if !names.insert(name) {
                return Err(Error::invalid(format!("two tools are named `{name}`")));
            }
            if parameters.get("type").is_none_or(|kind| kind != "object") {
                return Err(Error::invalid(format!("the arguments of `{name}` must be a struct")));
            }
        }
        self.sets.insert(set.into(), tools);
        self.changed = true;
        Ok(())
    }

    pub fn tools(&self) -> impl Iterator<Item = &AnyTool> {
        self.sets.values().flatten()
    }

    fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.tools().map(AnyTool::spec)
    }

    /// The system prompt and tool list, if they are not those that `sent` begins with.
    pub fn change_from(&mut self, sent: &Conversation) -> Option<(String, Vec<ToolSpec>)> {
        self.changed = self.changed
            && (sent.cache_key().is_none()
                || sent.system() != self.system
                || self.specs().ne(sent.tools()));
        self.changed.then(|| (self.system.clone(), self.specs().cloned().collect()))
    }
}
