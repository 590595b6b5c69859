//! Sessions as the journal has them: opening, listing and deleting.

use std::path::PathBuf;

use agent_client_protocol_schema::v1::{
    Error, ListSessionsRequest, ListSessionsResponse, McpServer, McpServerHttp, McpServerStdio,
    SessionId, SessionInfo,
};
use belay::{Builder, EventKind};
use belay_tools::mcp::Server;

use super::editor::{Answer, refusal};
use super::session::Session;
use crate::config::Options;
use crate::failure::{Failure, Result};
use crate::home::Store;
use crate::host::{Host, Loan};
use crate::output::{first_line, time_at};

const PAGE: usize = 50;

/// Where the editor has a session work.
pub struct Place {
    folder: PathBuf,
    loan: Loan,
}

impl Place {
    pub fn new(cwd: PathBuf, dirs: Vec<PathBuf>, servers: Vec<McpServer>) -> Answer<Self> {
        if let Some(path) = dirs.iter().chain([&cwd]).find(|path| path.is_relative()) {
            return Err(refusal(Failure::usage(format!(
                "{} is not an absolute path",
                path.display()
            ))));
        }
        let place = Options { folder: Some(cwd), add_dir: Some(dirs), ..Options::default() };
        let Options { folder, add_dir, .. } = place.anchored("".as_ref()).map_err(refusal)?;
        let servers = servers.into_iter().map(server).collect::<Answer<_>>()?;
        let loan = Loan { dirs: add_dir.unwrap_or_default(), servers };
        Ok(Self { folder: folder.unwrap_or_default(), loan })
    }
}

fn server(given: McpServer) -> Answer<(String, Server)> {
    match given {
        McpServer::Stdio(McpServerStdio { name, command, args, env, .. }) => {
            let env = env.into_iter().map(|variable| (variable.name, variable.value)).collect();
            let command = Some(command.display().to_string());
            Ok((name, Server { command, args, env, ..Server::default() }))
        }
        McpServer::Http(McpServerHttp { name, url, headers, .. }) => {
            let headers = headers.into_iter().map(|header| (header.name, header.value)).collect();
            Ok((name, Server { url: Some(url), headers, ..Server::default() }))
        }
        _ => Err(refusal(Failure::usage("an MCP server must use stdio or streamable HTTP"))),
    }
}

/// Describes the pod `name`, or a new one, and gives its folder.
pub async fn prepare(
    host: Host,
    flags: Options,
    name: Option<SessionId>,
    Place { folder, loan }: Place,
) -> Answer<(Builder, PathBuf)> {
    let name = match name {
        Some(name) if host.store.has(&name.0).await.map_err(refusal)? => name.to_string(),
        Some(name) => return Err(Error::session_not_found(name)),
        None => host.store.new_name(&folder).await.map_err(refusal)?,
    };
    let flags = Options { folder: Some(folder.clone()), ..flags };
    Ok((host.lending(loan).prepare(&name, &flags).await.map_err(refusal)?, folder))
}

pub async fn delete(store: &Store, name: &str, open: Option<Session>) -> Result {
    if let Some(session) = open {
        session.close().await?;
    }
    if store.has(name).await? { store.remove(&[name.into()], false).await } else { Ok(()) }
}

/// The pods that have had a turn and are nobody's child, the latest first.
pub async fn list(store: &Store, wanted: ListSessionsRequest) -> Result<ListSessionsResponse> {
    let cursor = |text: &str| {
        text.split_once(':').and_then(|(ms, name)| Some((ms.parse::<u64>().ok()?, name.to_owned())))
    };
    let unknown = || Failure::usage("the cursor is not one that was given out");
    let before = wanted.cursor.map(|text| cursor(&text).ok_or_else(unknown)).transpose()?;
    let folder = wanted.cwd.map(|cwd| cwd.canonicalize().unwrap_or(cwd));
    let mut pods = store.used(folder.as_deref()).await?;
    if let Some((ms, name)) = before {
        pods.retain(|pod| (pod.updated_ms, &pod.name) < (ms, &name));
    }
    let last = pods.get(PAGE - 1).filter(|_| pods.len() > PAGE);
    let next_cursor = last.map(|pod| format!("{}:{}", pod.updated_ms, pod.name));
    let mut sessions = Vec::new();
    for pod in pods.into_iter().take(PAGE) {
        let updated = humantime::format_rfc3339_millis(time_at(pod.updated_ms)).to_string();
        let title = title(store, &pod.name).await.unwrap_or_else(|| pod.name.clone());
        sessions.push(SessionInfo::new(pod.name, pod.folder).title(title).updated_at(updated));
    }
    Ok(ListSessionsResponse::new(sessions).next_cursor(next_cursor))
}

async fn title(store: &Store, name: &str) -> Option<String> {
    let first = store.pod(name).await.ok()?.transcript(0).next_page().await.ok()??;
    first.into_iter().find_map(|event| match event.kind {
        EventKind::Queued { text, .. } if !text.trim().is_empty() => Some(first_line(&text, 80)),
        _ => None,
    })
}
