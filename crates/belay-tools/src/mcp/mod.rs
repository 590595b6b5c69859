//! Gives a pod the tools of MCP servers, over stdio or streamable HTTP.

mod approval;
mod client;
mod config;
mod connect;
mod link;
mod offer;
mod process;
mod result;
mod session;
mod variables;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use belay::call::{Keepers, Task};
use belay::hooks::{OnCall, OnRequest};
use belay::{Builder, PodContext};
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout_at};

pub use self::config::{Server, parse_config};
use self::connect::Host;
use self::link::Link;
use crate::rights::{Rights, RightsOf};

const PATIENCE: Duration = Duration::from_secs(5);
/// More than it takes to close a server's stdin, send it TERM, and send it KILL.
const PARTING: Duration = Duration::from_secs(5);

/// The MCP servers of a pod. Each pod that it is installed in runs its own.
///
/// ```
/// use belay_tools::mcp::{Mcp, parse_config};
///
/// # fn pod(builder: belay::Builder) -> anyhow::Result<belay::Builder> {
/// let servers = parse_config(&std::fs::read_to_string(".mcp.json")?)?;
/// let builder = Mcp::new(servers, ".").install(builder);
/// # Ok(builder) }
/// ```
#[derive(Clone)]
pub struct Mcp {
    servers: BTreeMap<String, Server>,
    host: Host,
    patience: Duration,
    rights: Option<RightsOf>,
}

/// A pod's links, and when it stops waiting for them.
struct Links {
    all: Vec<Arc<Link>>,
    deadline: Instant,
    awaited: OnceCell<()>,
}

impl Mcp {
    /// `servers` by name. Those that are programs run in `folder`.
    pub fn new(servers: BTreeMap<String, Server>, folder: impl Into<PathBuf>) -> Self {
        let hidden = belay::model::KEY_VARIABLES.iter().map(Into::into).collect();
        let host = Host { folder: folder.into(), keepers: Keepers::default(), hidden };
        Self { servers, host, patience: PATIENCE, rights: None }
    }

    /// Runs programs under these keepers.
    #[must_use]
    pub fn keepers(mut self, keepers: Keepers) -> Self {
        self.host.keepers = keepers;
        self
    }

    /// Keeps these variables from programs, as well as the model vendors' usual keys, unless a
    /// server's own `env` names them.
    #[must_use]
    pub fn hide_env(mut self, names: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.host.hidden.extend(names.into_iter().map(Into::into));
        self
    }

    /// Makes calls ask as the pod's rights say, which are looked up anew for each. Without this,
    /// they run unasked.
    #[must_use]
    pub fn rights(self, rights: impl Fn(&PodContext) -> Rights + Send + Sync + 'static) -> Self {
        Self { rights: Some(Arc::new(rights)), ..self }
    }

    /// How long after the pod's start a request still waits for servers. Five seconds by default.
    /// A server that is later joins at the request after it is ready.
    #[must_use]
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Starts the servers with the pod, side by side, and ends them with it.
    pub fn install(self, builder: Builder) -> Builder {
        if self.servers.is_empty() {
            return builder;
        }
        let links = Arc::new(OnceLock::<Links>::new());
        let (started, awaited) = (links.clone(), links.clone());
        let rights = self.rights.clone();
        builder
            .tools(move |pod| {
                started.get_or_init(|| self.start(pod));
                Vec::new()
            })
            .before_request(move |_| {
                let links = awaited.clone();
                async move {
                    if let Some(links) = links.get() {
                        links.awaited.get_or_init(|| links.wait()).await;
                    }
                    Ok(OnRequest::Send)
                }
            })
            .before_call(move |call| {
                let mut all = links.get().into_iter().flat_map(|links| &links.all);
                let verdict = match (all.find_map(|link| link.is_read_only(&call.name)), &rights) {
                    (Some(read_only), Some(rights)) => {
                        approval::judge(&call, read_only, &rights(&call.pod))
                    }
                    _ => OnCall::Allow,
                };
                async { Ok(verdict) }
            })
    }

    fn start(self, pod: &PodContext) -> Links {
        let prefixes = offer::prefixes(self.servers.keys().map(String::as_str));
        let start = |((name, server), prefix)| {
            let link = Link::new(name, server, prefix, self.host.clone(), pod.clone());
            let maintained = link.clone();
            pod.attend(Task::cooperative(|cx| maintained.maintain(cx)).grace(PARTING));
            link
        };
        let all = self.servers.into_iter().zip(prefixes).map(start).collect();
        Links { all, deadline: Instant::now() + self.patience, awaited: OnceCell::new() }
    }
}

impl fmt::Debug for Mcp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mcp").field("servers", &self.servers).finish_non_exhaustive()
    }
}

impl Links {
    async fn wait(&self) {
        for link in &self.all {
            if timeout_at(self.deadline, link.tried()).await.is_err() {
                let name = &link.name;
                link.pod.alert(format!("MCP server `{name}` is not ready: going on without it"));
            }
        }
    }
}
