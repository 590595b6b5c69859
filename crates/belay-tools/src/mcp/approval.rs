//! Decides which calls ask. A server runs outside the sandbox, so a call of it goes beyond that.

use belay::hooks::{Call, OnCall};

use crate::{Approve, Rights};

/// `read_only` is the server's own word that the tool changes nothing.
pub fn judge(call: &Call, read_only: bool, rights: &Rights) -> OnCall {
    let Call { name, arguments, .. } = call;
    let covers = |rule: &&String| *rule == name || rule.ends_with("__") && name.starts_with(*rule);
    if let Some(rule) = rights.deny.iter().find(covers) {
        return OnCall::Deny(format!("the tool matches the deny rule `{rule}`."));
    }
    match rights.approve {
        _ if rights.read_only && !read_only => {
            OnCall::Deny("this pod is read-only, and the tool may change things.".into())
        }
        Approve::All => OnCall::Allow,
        Approve::Auto if read_only => OnCall::Allow,
        _ if rights.allow.iter().any(|rule| covers(&rule)) => OnCall::Allow,
        _ => OnCall::Ask {
            question: format!("Call the MCP tool {name}?\n{arguments}"),
            rule: Some(format!("call {name}")),
        },
    }
}
