//! A scratch home and folder, and the binary run in them.

mod editor;
mod model;
mod process;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub use self::editor::Editor;
pub use self::model::{Mock, Reply, Request};
pub use self::process::{Ran, Running, ended, is_alive};

pub struct Rig {
    scratch: TempDir,
    pub home: PathBuf,
    pub work: PathBuf,
    pub model: Mock,
}

impl Rig {
    /// The model gives `replies` in order, and after them "done".
    pub fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::with(Mock::new(replies))
    }

    pub fn with(model: Mock) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let (home, work) = (root.join("home"), root.join("work"));
        std::fs::create_dir(&work).unwrap();
        Self { scratch, home, work, model }
    }

    /// The folder that holds `home` and `work`. It is the command's `HOME`.
    pub fn root(&self) -> &Path {
        self.scratch.path()
    }

    /// `belay ARGS` in `work`, with the mock as its model, `BELAY_APPROVE=all` and no stdin.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_belay"));
        command.args(args).current_dir(&self.work).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.root());
        command.env("BELAY_HOME", &self.home).env("BELAY_APPROVE", "all");
        command.env("BELAY_MODEL", "openai-chat/mock").env("BELAY_BASE_URL", self.model.url());
        command.stdin(Stdio::null());
        command
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::start(&mut self.command(args))
    }

    pub fn belay(&self, args: &[&str]) -> Ran {
        self.spawn(args).wait()
    }

    /// The stdout of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        self.belay(args).exits(0).stdout
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.ok(args)).unwrap()
    }

    /// The pod's entry in `belay ls --json`.
    #[track_caller]
    pub fn listed(&self, name: &str) -> Value {
        let pods = self.json(&["ls", "--json"]);
        pods.as_array().unwrap().iter().find(|pod| pod["name"] == name).unwrap().clone()
    }

    /// The pod's recorded events of one type.
    #[track_caller]
    pub fn logged(&self, name: &str, kind: &str) -> Vec<Value> {
        self.belay(&["log", name, "--json"]).exits(0).events(kind)
    }

    /// Writes a file, with its folders. A relative `path` starts at `work`.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.work.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.work.join(path)).unwrap()
    }
}

impl Drop for Rig {
    /// Stops the detached pods of this home, which a failed test leaves up.
    fn drop(&mut self) {
        for dir in std::fs::read_dir(self.home.join("pods")).into_iter().flatten().flatten() {
            if dir.path().join("host.json").exists() {
                let name = dir.file_name().to_string_lossy().replace('+', "/");
                let _ = self.command(&["stop", &name]).output();
            }
        }
    }
}
