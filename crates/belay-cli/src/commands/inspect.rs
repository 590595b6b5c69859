//! `belay status` and `belay jobs`.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};

use belay::{Job, Status};

use crate::failure::{Failure, Result};
use crate::home::{Store, folder_of};
use crate::output::{context, cost, count, first_line, inert, json_line, say, table, tokens};

pub async fn status(store: &Store, name: &str, json: bool) -> Result {
    let status = store.status(name).await?;
    if json {
        return say(json_line(&status).trim_end());
    }
    let Status { summary, model, .. } = &status;
    let (spend, mut rows) = (summary.tree_spend, Vec::new());
    let mut row = |label: &str, text: String| rows.push([label.to_owned(), text]);
    let waiting = match &summary.waiting_on {
        // The question itself has a row below.
        Some(on) if on.starts_with("question ") => ": a question waits".into(),
        Some(on) => format!(": {on}"),
        None => String::new(),
    };
    row("status", format!("{}{waiting}", summary.status));
    let folder = folder_of(&summary.settings).map(|folder| folder.display().to_string());
    row("folder", folder.unwrap_or_default());
    row("model", model.clone());
    row("context", context(&status));
    let (turns, steps) =
        (count(summary.turn as usize, "turn"), count(spend.steps as usize, "step"));
    let (input, output) = (tokens(spend.input_tokens), tokens(spend.output_tokens));
    let cost = cost(spend.cost);
    row("spent", format!("{turns}, {steps}, {input} tokens in, {output} out, cost {cost}"));
    let limits = serde_json::json!(summary.settings.limits);
    for (name, limit) in limits.as_object().into_iter().flatten() {
        row(&name.replace('_', "-"), limit.as_str().map_or_else(|| limit.to_string(), Into::into));
    }
    status.calls.iter().for_each(|id| row("call", id.clone()));
    for asked in &status.approvals {
        row(&format!("question {}", asked.id), asked.question.clone());
    }
    for item in &status.inbox {
        let held = if item.held { ", held" } else { "" };
        row(
            &format!("inbox {}", item.id),
            format!("{}{held}: {}", item.kind, first_line(&item.text, 80)),
        );
    }
    for child in &status.children {
        row(&format!("pod {}", child.name), child.standing.status.to_string());
    }
    rows.extend(status.jobs.iter().filter(|job| job.ended.is_none()).map(job_row));
    say(table(&rows))
}

fn job_row(job: &Job) -> [String; 2] {
    let running = if job.waited { "running, waited for" } else { "running" };
    let state = job.ended.as_deref().unwrap_or(running);
    [format!("job {}", job.id), format!("{state}: {}", first_line(&job.label, 80))]
}

pub async fn jobs(store: &Store, name: &str, id: Option<u64>) -> Result {
    let jobs = store.status(name).await?.jobs;
    let Some(id) = id else {
        return if jobs.is_empty() {
            Ok(())
        } else {
            say(table(&Vec::from_iter(jobs.iter().map(job_row))))
        };
    };
    let job = jobs.into_iter().find(|job| job.id == id);
    let job = job.ok_or_else(|| Failure::failed(format!("`{name}` has no job {id}")))?;
    let Some(path) = job.output else { return Ok(()) };
    let file = File::open(&path).map_err(|error| Failure::cannot_use(path.as_ref(), error))?;
    let (mut file, mut line, mut out) =
        (BufReader::new(file), Vec::new(), std::io::stdout().lock());
    while (&mut file).take(1 << 20).read_until(b'\n', &mut line)? > 0 {
        out.write_all(inert(&String::from_utf8_lossy(&line)).as_bytes())?;
        line.clear();
    }
    Ok(out.flush()?)
}
