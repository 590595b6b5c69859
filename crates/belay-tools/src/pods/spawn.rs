//! The `spawn_pod` tool.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use belay::{AnyTool, Claim, Cx, NewChild, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Delegation, HOW_TO_WAIT, Pods, worktree};
use crate::rights::Approve;
use crate::schema::schema;
use crate::scope::{Need, Standing};

const MAX_PATHS: usize = 64;

#[derive(Deserialize, JsonSchema)]
struct Spawn {
    name: String,
    task: String,
    scope: Option<Paths>,
    model: Option<String>,
    worktree: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a list of paths")]
enum Paths {
    One(String),
    Many(Vec<String>),
}

impl Spawn {
    /// Models that must fill in every argument send empty text for none.
    fn paths(&self) -> impl Iterator<Item = &String> {
        let paths = self.scope.iter().flat_map(|scope| match scope {
            Paths::One(path) => std::slice::from_ref(path),
            Paths::Many(paths) => paths,
        });
        paths.filter(|path| !path.is_empty())
    }
}

pub(super) fn tool(pods: Arc<Pods>) -> AnyTool {
    let description = "Give a task to a new agent, which works beside you and sees only `task`. \
                       It only reads, unless `scope` hands it files and `folders/` that it alone then writes, or \
                       `worktree` a git branch of its own.";
    let mut schema = schema(&[
        ("name", "string"),
        ("task", "string"),
        ("scope?", "array"),
        ("model?", "string"),
        ("worktree?", "boolean"),
    ]);
    schema["properties"]["scope"]["items"] = json!({"type": "string"});
    let scopes = pods.scopes.clone();
    let claim = move |spawn: &Spawn| {
        let paths = spawn.paths().take(MAX_PATHS).map(|path| scopes.resolve(path));
        paths.reduce(common_folder).map_or(Claim::Any, Claim::Write)
    };
    let run = move |spawn, cx| pods.clone().spawn(spawn, cx);
    Tool::cooperative("spawn_pod", description, run).claims(claim).schema(schema).into()
}

fn common_folder(a: PathBuf, b: PathBuf) -> PathBuf {
    a.iter().zip(&b).take_while(|(a, b)| a == b).map(|(part, _)| part).collect()
}

impl Pods {
    async fn spawn(self: Arc<Self>, spawn: Spawn, cx: Cx) -> Result<String> {
        let children = self.children();
        let name = children.check_new(&spawn.name)?;
        let scope = self.scope_for(&spawn, &cx).await?;
        let worktree = match spawn.worktree {
            Some(true) if !scope.is_empty() => bail!("Give `scope` or `worktree`, not both."),
            Some(true) => Some(self.add_worktree(&name, &cx).await?),
            _ => None,
        };
        let model = spawn.model.clone().filter(|model| !model.is_empty());
        let delegation = Delegation { model, worktree: worktree.clone() };
        let settings = serde_json::from_value(serde_json::to_value(delegation)?)?;
        let new = NewChild { name: spawn.name, task: spawn.task, scope: scope.clone(), settings };
        if let Err(error) = children.spawn(&cx, new).await {
            if let Some(unused) = worktree.filter(|_| children.get(&name).is_err()) {
                let _ = tokio::task::spawn_blocking(move || worktree::remove(&unused)).await;
            }
            return Err(error);
        }
        let rights = match worktree {
            Some(folder) => format!(
                "It works in {}, on the branch {}, which starts at your last commit and is \
                 yours to merge.",
                folder.display(),
                worktree::branch_of(&name)
            ),
            None if scope.is_empty() => "It only reads.".into(),
            None => "Until it is done, you only read in its scope.".into(),
        };
        Ok(format!("Started {name}. {rights} {HOW_TO_WAIT}"))
    }

    /// The real paths of the scope that is asked for, if they are this pod's to give.
    async fn scope_for(&self, spawn: &Spawn, cx: &Cx) -> Result<Vec<PathBuf>> {
        ensure!(spawn.paths().count() <= MAX_PATHS, "A scope has at most {MAX_PATHS} paths.");
        let scope = Vec::from_iter(spawn.paths().map(|path| self.scopes.resolve(path)));
        for path in &scope {
            cx.interruptible(self.children().reclaim(path)).await?;
            self.check_writable(path)?;
        }
        let free = self.running.check_no_writers(self.scopes.pod.name(), &scope);
        free.map_err(|why| anyhow!("{why}, or use `worktree`."))?;
        // The sandbox can give or withhold only what exists.
        for folder in spawn.paths().filter(|path| path.ends_with('/')) {
            cx.commit()?;
            self.scopes.for_call(cx)?.locate(folder.clone() + "any", Need::Write)?.make_parent()?;
        }
        Ok(scope)
    }

    fn check_writable(&self, real: &Path) -> Result<()> {
        let layout = self.scopes.layout()?;
        let why = match layout.standing(real, Need::Write) {
            _ if real.starts_with(&layout.temp) => "is private to this pod",
            Standing::Inside => return Ok(()),
            Standing::Beyond(_) if layout.rights.approve == Approve::All => return Ok(()),
            Standing::Beyond(why) | Standing::Refused(why) => why,
        };
        bail!("You cannot hand over {}: it {why}.", real.display())
    }

    /// Gives the child's working folder.
    async fn add_worktree(&self, child: &str, cx: &Cx) -> Result<PathBuf> {
        let home = self.worktrees.as_deref().context("This pod's host allows no worktrees.")?;
        let rights = self.scopes.layout()?.rights.clone();
        let writes_all = rights.write.iter().any(|root| rights.folder.starts_with(root));
        ensure!(
            writes_all && !rights.read_only,
            "Only a pod that may write its whole folder can add a branch to its repository."
        );
        worktree::add(&self.keepers, cx, &rights.folder, home, child).await
    }
}
