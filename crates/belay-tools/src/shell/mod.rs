//! The `bash` and `jobs` tools.

mod bash;
mod capture;
mod jobs;
mod process;
mod running;

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use belay::call::{Command, Keepers, Stdio};
use belay::{AnyTool, Cx};

pub(crate) use self::bash::Bash;
use self::capture::Capture;
use self::process::Process;
pub(crate) use self::running::Running;
pub use self::running::Writer;
use crate::scope::Scopes;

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
        Self { scopes, keepers, hidden_env, running }
    }

    /// Gets ready for a command while the model streams. If that fails, so does the command.
    pub fn warm_up(self: &Arc<Self>) {
        let shell = self.clone();
        tokio::task::spawn_blocking(move || shell.keepers.warm_up());
    }

    /// Commits, and starts the command.
    async fn start(&self, cx: &Cx, call: &Bash) -> Result<Process> {
        let layout = self.scopes.layout()?;
        let mut command = Command::new(&*PROGRAM, ["-c", &call.command]);
        command.dir = layout.rights.folder.clone().into();
        command.env.retain(|(name, _)| !self.hidden_env.contains(name));
        command.env.extend(UNATTENDED.map(|(name, value)| (name.into(), value.into())));
        command.env.push(("PWD".into(), command.dir.clone()));

        let pod = &self.scopes.pod;
        let entry = self.running.add(pod.name(), &call.command, None, Capture::new(pod.clone()));
        let (stdio, pipe) = Stdio::captured()?;
        let child = self.keepers.spawn(cx, command, stdio).await?;
        Ok(Process::new(child, pipe, entry))
    }
}
