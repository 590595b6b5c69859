//! Decides which calls run unasked, which ask, and which are refused.

use std::path::Path;

use anyhow::{Context, Result};
use belay::hooks::{Call, OnCall};
use serde::Deserialize;

use crate::rights::Approve;
use crate::rules;
use crate::scope::{Need, Scopes, Standing, resolve};
use crate::shell::{Bash, Shell};

pub(crate) async fn judge(shell: &Shell, call: &Call) -> Result<OnCall> {
    match call.name.as_str() {
        "read" | "glob" | "grep" => judge_path(&shell.scopes, call, Need::Read),
        "write" | "edit" => judge_path(&shell.scopes, call, Need::Write),
        "bash" => judge_command(shell, Bash::deserialize(&*call.arguments)?).await,
        _ => Ok(OnCall::Allow),
    }
}

fn judge_path(scopes: &Scopes, call: &Call, need: Need) -> Result<OnCall> {
    let layout = scopes.layout()?;
    let path = call.arguments["path"].as_str().unwrap_or(".");
    let real = resolve(&layout.rights.folder, Path::new(path)).context(path.to_owned())?;
    let (verb, shown) = (if need == Need::Write { "Write" } else { "Read" }, real.display());
    scopes.set_grant(&call.id, None);
    Ok(match (layout.standing(&real, need), layout.rights.approve) {
        (Standing::Refused(why), _) => OnCall::Deny(format!("{shown} {why}.")),
        (Standing::Inside, Approve::Ask) if need == Need::Write => {
            ask(format!("Write {shown}?"), "write inside the scope".into())
        }
        (Standing::Inside, _) | (_, Approve::All) => OnCall::Allow,
        (Standing::Beyond(why), _) => {
            scopes.set_grant(&call.id, Some((real.clone(), need)));
            ask(format!("{verb} {shown}? It {why}."), format!("{} {shown}", verb.to_lowercase()))
        }
    })
}

async fn judge_command(shell: &Shell, Bash { command, .. }: Bash) -> Result<OnCall> {
    let rights = shell.scopes.rights();
    if let Some(rule) = rules::denying(&rights.deny, &command) {
        return Ok(OnCall::Deny(format!("the command matches the deny rule `{rule}`.")));
    }
    Ok(match rights.approve {
        _ if rights.read_only => OnCall::Deny("this pod is read-only.".into()),
        Approve::All => OnCall::Allow,
        _ if rules::allow(&rights.allow, &command) => OnCall::Allow,
        _ => ask(format!("Run this with no sandbox?\n{command}"), format!("run {command}")),
    })
}

fn ask(question: String, rule: String) -> OnCall {
    OnCall::Ask { question, rule: Some(rule) }
}
