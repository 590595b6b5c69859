//! The git worktrees of child pods.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use belay::Cx;
use belay::call::{Command, Keepers, Stdio};
use tokio::io::AsyncReadExt;

/// Git runs here with no sandbox, so it is kept from starting the repository's programs.
const NO_PROGRAMS: [&str; 4] = ["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"];
const MAX_OUTPUT: u64 = 16 << 10;

/// The folder under `home` with the worktrees of the tree that `pod` is in.
pub(super) fn of_tree(home: &Path, pod: &str) -> PathBuf {
    home.join(belay::root_of(pod))
}

/// Where under `home` the worktree of the child `pod` is, if it has one.
pub fn path_of(home: &Path, pod: &str) -> PathBuf {
    of_tree(home, pod).join(pod.replace('/', "+"))
}

/// Its branch. With `/`, that of a child would block those of its children.
pub(super) fn branch_of(pod: &str) -> String {
    format!("belay/{}", pod.replace('/', "+"))
}

/// Adds a worktree of the repository around `folder`, and gives the same folder in it.
pub(super) async fn add(
    keepers: &Keepers,
    cx: &Cx,
    folder: &Path,
    home: &Path,
    pod: &str,
) -> Result<PathBuf> {
    let git = async |arguments: &[&OsStr]| {
        let mut command = Command::new("git", NO_PROGRAMS.map(OsStr::new).iter().chain(arguments));
        command.dir = folder.into();
        let (stdio, pipe) = Stdio::captured()?;
        let mut child = keepers.spawn(cx, command, stdio).await?;
        let (mut pipe, mut output) = (pipe.take(MAX_OUTPUT), Vec::new());
        cx.interruptible(pipe.read_to_end(&mut output)).await??;
        drop(pipe);
        let (status, output) = (child.wait(cx).await?.status, String::from_utf8_lossy(&output));
        ensure!(status.success(), "Cannot add a worktree: {}", output.trim());
        anyhow::Ok(output.trim_end_matches('\n').to_owned())
    };
    let inside = git(&["rev-parse", "--show-prefix"].map(OsStr::new)).await?;
    let (path, branch) = (path_of(home, pod), branch_of(pod));
    let add = ["worktree", "add", "--quiet", "-b", &branch].map(OsStr::new);
    git(&[&add[..], &[path.as_os_str(), "HEAD".as_ref()]].concat()).await?;
    let own = path.join(inside);
    // Git has no folder that holds nothing committed.
    std::fs::create_dir_all(&own)?;
    Ok(own.canonicalize()?)
}

/// Deletes the worktree around `folder` and its branch, unless it holds work that no other branch
/// has. It blocks.
pub fn remove(folder: &Path) -> Result<()> {
    let git = |dir: &Path, arguments: &[&str]| {
        let mut git = std::process::Command::new("git");
        let output = git.current_dir(dir).args(NO_PROGRAMS).args(arguments).output();
        let output = output.context("cannot run git")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned())
    };
    let common = crate::scope::git_dir(folder).context("its repository is gone")?;
    let top = git(folder, &["rev-parse", "--show-toplevel"])?;
    let branch = branch_of(&Path::new(&top).file_name().unwrap_or_default().to_string_lossy());
    let changes = git(folder, &["status", "--porcelain", "-unormal", "--ignore-submodules"])?;
    ensure!(changes.is_empty(), "it has changes that are not committed");
    let others = format!("--exclude={branch}");
    let unmerged = ["rev-list", "-1", "HEAD", &branch, "--not", &others, "--branches", "--"];
    ensure!(git(folder, &unmerged)?.is_empty(), "its branch {branch} is not merged");
    git(&common, &["worktree", "remove", &top])?;
    git(&common, &["branch", "--quiet", "-D", &branch]).map(drop)
}
