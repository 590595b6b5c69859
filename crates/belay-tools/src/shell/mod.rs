//! The `bash` and `jobs` tools.

mod bash;
mod capture;
mod jobs;
mod process;
mod running;

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Once};
use std::time::Duration;

use anyhow::{Context, Result};
use belay::call::{Command, Keepers, Stdio, Task};
use belay::{AnyTool, Cx};

pub(crate) use self::bash::{Bash, Reach};
use self::process::Process;
pub(crate) use self::running::Running;
use self::running::{Alarm, Entry};
use crate::lock;
use crate::sandbox::{self, Confinement, Sandbox};
use crate::scope::{Layout, Scopes};

/// By now a request has left, and the machine is idle until the model answers.
const REQUEST_IS_OUT: Duration = Duration::from_millis(50);

/// Nobody is there to answer a prompt or close an editor.
const UNATTENDED: [(&str, &str); 5] = [
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_EDITOR", "true"),
    ("GIT_PAGER", "cat"),
    ("PAGER", "cat"),
    ("TERM", "dumb"),
];

/// Not from `PATH` if that can be helped: the scope may include a folder on it.
static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let on_path = env::var_os("PATH").unwrap_or_default();
    let folders =
        ["/bin", "/usr/bin"].map(PathBuf::from).into_iter().chain(env::split_paths(&on_path));
    let mut programs = folders.map(|folder| folder.join("bash"));
    programs.find(|bash| bash.is_absolute() && bash.is_file()).unwrap_or_else(|| "/bin/sh".into())
});

/// How one pod runs commands.
pub(crate) struct Shell {
    pub scopes: Arc<Scopes>,
    keepers: Keepers,
    hidden_env: Vec<OsString>,
    running: Running,
    sandbox: Sandbox,
    alarm: Alarm,
    told_of_weakness: Once,
    /// Whether any command has been started.
    has_begun: AtomicBool,
}

pub(crate) fn tools(shell: &Arc<Shell>) -> Vec<AnyTool> {
    vec![bash::tool(shell.clone()), jobs::tool(shell.clone())]
}

impl Shell {
    pub fn new(
        scopes: Arc<Scopes>,
        keepers: Keepers,
        hidden_env: Vec<OsString>,
        running: Running,
    ) -> Self {
        let (sandbox, alarm, has_begun) = Default::default();
        let told_of_weakness = Once::new();
        Self { scopes, keepers, hidden_env, running, sandbox, alarm, told_of_weakness, has_begun }
    }

    /// Makes the sandbox while the model streams. If that fails, so does the command.
    pub fn warm_up(self: &Arc<Self>) {
        // For the first pod alone: of many, most may never run a command.
        if self.scopes.rights().confines() && sandbox::take_head_start() {
            let shell = self.clone();
            self.scopes.pod.attend(Task::cooperative(|cx| async move {
                cx.interruptible(tokio::time::sleep(REQUEST_IS_OUT)).await?;
                // Its placeholders would land among the files of a command that has begun.
                if shell.has_begun.load(Relaxed) {
                    return Ok(());
                }
                // To its end, so that a shutdown finds its placeholders to clear away.
                shell.confine(shell.scopes.layout()?, Reach::On).await.map(drop)
            }));
        }
    }

    /// Why the pod must not go on until someone has looked. It is given once.
    pub fn take_alarm(&self) -> Option<String> {
        lock(&self.alarm).take()
    }

    /// `None` if the command runs with no sandbox, which the policy has seen to be allowed.
    async fn confine(&self, layout: Arc<Layout>, reach: Reach) -> Result<Option<Confinement>> {
        let rights = &layout.rights;
        if !rights.read_only
            && (!rights.confines() || reach == Reach::Off || sandbox::missing().is_some())
        {
            self.sandbox.release().await;
            return Ok(None);
        }
        let has_network = rights.allow_net || reach == Reach::Network;
        let confinement = self.sandbox.confine(&self.keepers, layout, has_network).await?;
        if let Some(why) = confinement.weakness() {
            let text = format!(
                "the sandbox is weaker here, with no namespaces ({why}): see `belay doctor`"
            );
            self.told_of_weakness.call_once(|| self.scopes.pod.alert(text));
        }
        Ok(Some(confinement))
    }

    /// Lists the command as running, with the rights that the pod has at that moment.
    async fn enlist(&self, call: &Bash) -> Result<(Arc<Layout>, Arc<Entry>)> {
        self.has_begun.store(true, Relaxed);
        loop {
            let layout = self.scopes.layout()?;
            let confinement = self.confine(layout.clone(), call.reach()).await?;
            let entry = self.running.add(&self.scopes.pod, &call.command, confinement, &self.alarm);
            // Whoever narrowed them meanwhile has not seen it among the writers.
            if Arc::ptr_eq(&layout, &self.scopes.layout()?) {
                return Ok((layout, entry));
            }
        }
    }

    /// Commits, and starts the command.
    async fn start(&self, cx: &Cx, call: &Bash) -> Result<Process> {
        let (layout, entry) =
            cx.interruptible(self.enlist(call)).await?.context("Nothing was run")?;
        let mut command = Command::new(&*PROGRAM, ["-c", &call.command]);
        command.dir = layout.rights.folder.clone().into();
        command.env.retain(|(name, _)| !self.hidden_env.contains(name));
        command.env.extend(UNATTENDED.map(|(name, value)| (name.into(), value.into())));
        command.env.push(("TMPDIR".into(), layout.temp.clone().into()));
        command.env.push(("PWD".into(), command.dir.clone()));
        // Without it, as in CI, each bash would begin by looking its user up.
        if command.env.iter().all(|(name, _)| name != "SHELL") {
            command.env.push(("SHELL".into(), PROGRAM.clone().into()));
        }
        let (mut stdio, pipe) = Stdio::captured()?;
        if let Some(confinement) = &entry.confinement {
            stdio.stdin = confinement.wrap(self.keepers.program()?, &mut command)?;
        }
        let child = self.keepers.spawn(cx, command, stdio).await?;
        Ok(Process::new(child, pipe, entry))
    }
}
