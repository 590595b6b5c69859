//! The tools with which a pod delegates work to children.

mod delegation;
mod report;
mod rights;
mod spawn;
pub mod worktree;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use belay::call::Keepers;
use belay::hooks::Call;
use belay::{AnyTool, Children, Claim, Cx, Tool, tool};
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::delegation::Delegation;
pub(crate) use self::rights::in_tree;
use crate::schema::schema;
use crate::scope::Scopes;
use crate::shell::Running;

const HOW_TO_WAIT: &str = "You are told its answer, so to wait for it, end your turn.";

/// What one pod's tools for children work with.
pub(crate) struct Pods {
    pub scopes: Arc<Scopes>,
    pub running: Running,
    pub keepers: Keepers,
    pub worktrees: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
struct Named {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct Message {
    name: String,
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

pub(crate) fn tools(pods: Pods) -> Vec<AnyTool> {
    let pods = Arc::new(pods);
    if !pods.children().are_allowed() {
        return Vec::new();
    }
    let [to_send, to_read, to_stop, to_list] = [(); 4].map(|()| pods.clone());
    let named = || schema(&[("name", "string")]);
    let send = move |message, cx| to_send.clone().send(message, cx);
    let read = move |Named { name }| report::read(to_read.children(), name);
    let stop = move |Named { name }| {
        let children = to_stop.children();
        async move { Ok(children.stop(&name).await.map(|()| format!("{name} is stopped."))?) }
    };
    let list = move |Nothing {}| std::future::ready(Ok(report::list(&to_list.children())));
    vec![
        spawn::tool(pods),
        Tool::cooperative("send_to_pod", "Steer your pod, or give it more to do.", send)
            .schema(schema(&[("name", "string"), ("text", "string")]))
            .claims(|_| Claim::Any)
            .into(),
        tool("read_pod", "See what your pod did lately.", read).schema(named()).into(),
        tool("stop_pod", "Stop your pod, and take its scope back.", stop)
            .schema(named())
            // So that it keeps its place among the messages and commands of its reply.
            .claims(|Named { name }| Claim::Write(format!("pod:{name}").into()))
            .into(),
        tool("list_pods", "List your pods.", list).schema(schema(&[])).into(),
    ]
}

/// Has idle children give back what `call` may write. A command does not say where that is.
pub(crate) async fn reclaim(scopes: &Scopes, call: &Call) {
    match (call.name.as_str(), call.arguments["path"].as_str()) {
        ("write" | "edit", Some(path)) => call.pod.children().reclaim(&scopes.resolve(path)).await,
        ("bash", _) => call.pod.children().reclaim(Path::new("/")).await,
        _ => {}
    }
}

impl Pods {
    fn children(&self) -> Children {
        self.scopes.pod.children()
    }

    async fn send(self: Arc<Self>, Message { name, text }: Message, cx: Cx) -> Result<String> {
        let child = self.children().get(&name)?;
        if !child.open {
            self.running.check_no_writers(self.scopes.pod.name(), &child.scope)?;
        }
        let warning = self.children().send(&cx, &name, text).await?;
        Ok(format!("Sent to {}. {}", child.name, warning.as_deref().unwrap_or(HOW_TO_WAIT)))
    }
}
