//! The `jobs` tool.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Context, Result};
use belay::{AnyTool, Job};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Shell;
use super::capture::SHOWN;
use crate::lock;
use crate::schema::schema;
use crate::wording::noted;

#[derive(Deserialize, JsonSchema)]
struct Jobs {
    action: Action,
    id: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    List,
    Read,
    Stop,
}

pub(super) fn tool(shell: Arc<Shell>) -> AnyTool {
    let mut schema = schema(&[("action", "string"), ("id?", "integer")]);
    schema["properties"]["action"]["enum"] = ["list", "read", "stop"].into();
    let description = "List background jobs, read one's output, or stop one.";
    belay::tool("jobs", description, move |call| run(shell.clone(), call)).schema(schema).into()
}

async fn run(shell: Arc<Shell>, Jobs { action, id }: Jobs) -> Result<String> {
    let jobs = shell.scopes.pod.jobs();
    if action == Action::List {
        let lines: Vec<_> = jobs.list().iter().map(describe).collect();
        return Ok(if lines.is_empty() { "There are no jobs.".into() } else { lines.join("\n") });
    }
    let id = id.context("Say which job, with `id`.")?;
    let job = if action == Action::Stop { jobs.stop(id).await? } else { jobs.get(id)? };
    Ok(noted(output(&shell, &job), &describe(&job)))
}

fn describe(Job { id, label, ended, .. }: &Job) -> String {
    format!("Job {id} ({label}) {}", ended.as_deref().unwrap_or("is running"))
}

fn output(shell: &Shell, job: &Job) -> String {
    let running = shell.running.of(shell.scopes.pod.name());
    match (running.iter().find(|entry| *lock(&entry.job) == Some(job.id)), &job.output) {
        (Some(entry), _) => lock(&entry.capture).text(),
        (None, Some(path)) => {
            end_of(path).unwrap_or_else(|error| format!("[Its output is gone: {error}]"))
        }
        (None, None) => "[Its output was not saved]".into(),
    }
}

fn end_of(path: &str) -> io::Result<String> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    let start = length.saturating_sub(SHOWN as u64);
    let mut bytes = vec![0; (length - start) as usize];
    file.read_exact_at(&mut bytes, start)?;
    let before = if start > 0 { format!("[What came before is in {path}]\n") } else { "".into() };
    Ok(before + &String::from_utf8_lossy(&bytes))
}
