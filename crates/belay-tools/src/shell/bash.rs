//! The `bash` tool.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use belay::call::Task;
use belay::{AnyTool, Claim, Cx, JobEnd, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::Shell;
use crate::wording::noted;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
/// Linux refuses a longer argument.
const MAX_COMMAND: usize = (128 << 10) - 1;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Bash {
    pub command: String,
    timeout_s: Option<f64>,
    background: Option<bool>,
    sandbox: Option<Reach>,
    pub reason: Option<String>,
}

/// How far a command asks to go.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Reach {
    #[serde(alias = "")]
    On,
    Network,
    Off,
}

impl Bash {
    pub fn reach(&self) -> Reach {
        self.sandbox.unwrap_or(Reach::On)
    }

    fn in_background(&self) -> bool {
        self.background == Some(true)
    }

    /// Models that must fill in every argument send 0 for none.
    fn timeout(&self) -> Option<Duration> {
        let seconds = self.timeout_s.filter(|&seconds| seconds > 0.0)?;
        Some(Duration::from_secs_f64(seconds.min(u32::MAX.into())))
    }
}

pub(super) fn tool(shell: Arc<Shell>) -> AnyTool {
    let description = "Run a command in a new shell in the working folder, with no stdin. Scratch files go in $TMPDIR.";
    // By hand, because it is half as long as a derived one.
    let schema = json!({
        "type": "object",
        "properties": {
            "command": {"type": "string"},
            "timeout_s": {"type": "number", "description": "Default 600"},
            "background": {"type": "boolean", "description": "Run as a job; you are told when it ends"},
            "sandbox": {"type": "string", "enum": ["on", "network", "off"], "description": "If the sandbox stopped it: ask the user for more, with a reason"},
            "reason": {"type": "string"},
        },
        "required": ["command"],
    });
    Tool::cooperative("bash", description, move |call, cx| run(shell.clone(), call, cx))
        .timeout_from(|call| {
            (!call.in_background()).then(|| call.timeout().unwrap_or(DEFAULT_TIMEOUT))
        })
        .claims(|_| Claim::Any)
        .schema(schema)
        .into()
}

async fn run(shell: Arc<Shell>, call: Bash, cx: Cx) -> Result<String> {
    ensure!(!call.command.contains('\0'), "The command has a NUL character, so nothing was run.");
    ensure!(
        call.command.len() <= MAX_COMMAND,
        "The command is over 128 KiB, so nothing was run. Write it to a file, and run that."
    );
    if call.in_background() {
        return start_job(&shell, &call, &cx).await;
    }
    let ended = shell.start(&cx, &call).await?.finish(&cx, shell.scopes.pod.jobs()).await?;
    if !ended.status.success() {
        let how = ended.how();
        bail!(noted(ended.output, &format!("The command {how}")));
    }
    Ok(if ended.output.is_empty() { "[No output]".into() } else { ended.output })
}

async fn start_job(shell: &Shell, call: &Bash, cx: &Cx) -> Result<String> {
    let jobs = shell.scopes.pod.jobs();
    jobs.check_room()?;
    let id = shell.start(cx, call).await?.into_job(jobs, true, |process| {
        let jobs = jobs.clone();
        let task = Task::cooperative(|cx| async move {
            let ended = process.finish(&cx, &jobs).await?;
            Ok(JobEnd { how: ended.how(), output: ended.output })
        });
        match call.timeout() {
            Some(limit) => task.timeout(limit),
            None => task,
        }
    })?;
    Ok(format!("Started job {id}. You are told when it ends, so to wait for it, end your turn."))
}
