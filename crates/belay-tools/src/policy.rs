//! Decides which calls run unasked, which ask, and which are refused.

use std::path::Path;

use anyhow::{Context, Result};
use belay::hooks::{Call, OnCall};
use serde::Deserialize;

use crate::fetch::{self, Fetch};
use crate::rights::{Approve, Rights};
use crate::scope::{Need, Scopes, Standing, resolve};
use crate::shell::{Bash, Reach};
use crate::{rules, sandbox};

pub(crate) fn judge(scopes: &Scopes, call: &Call) -> Result<OnCall> {
    match call.name.as_str() {
        "read" | "glob" | "grep" => judge_path(scopes, call, Need::Read),
        "write" | "edit" => judge_path(scopes, call, Need::Write),
        "bash" => Ok(judge_command(&scopes.rights(), &Bash::deserialize(&*call.arguments)?)),
        "fetch" => Ok(judge_fetch(&scopes.rights(), &Fetch::deserialize(&*call.arguments)?)),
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

fn judge_command(rights: &Rights, call: &Bash) -> OnCall {
    let command = &call.command;
    if let Some(rule) = rules::denying(&rights.deny, command) {
        return OnCall::Deny(format!("the command matches the deny rule `{rule}`."));
    }
    if !rights.confines() {
        return OnCall::Allow;
    }
    let is_allowed = rules::allow(&[&rights.allow[..], &rights.allow_outside].concat(), command);
    let how = match (sandbox::missing(), call.reach()) {
        (Some(_), _) | (_, Reach::Off) if rights.read_only => {
            return OnCall::Deny(
                "this pod is read-only, so it runs commands only in a sandbox.".into(),
            );
        }
        (Some(_), _) if is_allowed => return OnCall::Allow,
        (Some(why), _) => {
            let question =
                format!("Run this with no sandbox? There is none here: {why}.\n{command}");
            return ask(question, format!("run with no sandbox: {command}"));
        }
        (None, Reach::Off) => "with no sandbox",
        (None, Reach::Network) if !rights.allow_net => "with the network",
        _ if is_allowed || rights.approve != Approve::Ask => return OnCall::Allow,
        _ => return ask(format!("Run this?\n{command}"), format!("run: {command}")),
    };
    // On one line, and first, so that it cannot pass for a part of the command.
    let reason = Vec::from_iter(call.reason.iter().flat_map(|reason| reason.split_whitespace()));
    match rights.approve {
        Approve::All => OnCall::Allow,
        _ if rules::allow(&rights.allow_outside, command) => OnCall::Allow,
        _ if reason.is_empty() => {
            OnCall::Deny(format!("to run it {how}, give the user a `reason`."))
        }
        _ => {
            let question =
                format!("Run this {how}? The model says: {}\n{command}", reason.join(" "));
            ask(question, format!("run {how}: {command}"))
        }
    }
}

fn judge_fetch(rights: &Rights, call: &Fetch) -> OnCall {
    match call.url() {
        Ok(url) if !fetch::is_free(rights) => {
            let host = fetch::host(&url);
            ask(format!("Fetch from {host}?\n{url}"), format!("fetch from {host}"))
        }
        // The tool says what is wrong with a URL.
        _ => OnCall::Allow,
    }
}

fn ask(question: String, rule: String) -> OnCall {
    OnCall::Ask { question, rule: Some(rule) }
}
