//! A `[[hooks]]` entry.

use serde::{Deserialize, Serialize};

use super::values::Span;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Moment {
    Prompt,
    BeforeRequest,
    BeforeCall,
    AfterCall,
    TurnEnd,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    pub on: Moment,
    pub command: String,
    /// Names, each of which may end in `*`. With none, every tool.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
}

impl Hook {
    /// A guard that never ran would look just like one that allows everything.
    pub fn check(&self) -> Result<(), String> {
        let is_name =
            |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let is_pattern =
            |tool: &&String| !tool.is_empty() && is_name(tool.strip_suffix('*').unwrap_or(tool));
        if self.command.trim().is_empty() {
            Err("`command` is empty".into())
        } else if !self.tools.is_empty()
            && !matches!(self.on, Moment::BeforeCall | Moment::AfterCall)
        {
            Err("`tools` goes only with before-call and after-call".into())
        } else if let Some(tool) = self.tools.iter().find(|tool| !is_pattern(tool)) {
            Err(format!(
                r#"{tool:?} is no tool's name: write such as ["write", "edit", "github__*"]"#
            ))
        } else {
            Ok(())
        }
    }

    pub fn covers(&self, tool: &str) -> bool {
        let names = |pattern: &String| match pattern.strip_suffix('*') {
            Some(start) => {
                tool.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start))
            }
            None => tool.eq_ignore_ascii_case(pattern),
        };
        self.tools.is_empty() || self.tools.iter().any(names)
    }
}
