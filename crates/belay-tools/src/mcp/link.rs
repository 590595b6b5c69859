//! One pod's link to one server: connects, keeps the pod's tools current, and connects again.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use belay::{AnyTool, Claim, Cx, Excerpt, Output, PodContext, Tool};
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientRequest, JsonObject, ProtocolVersion,
};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, PeerRequestOptions, ServiceError};
use rmcp::{Peer, RoleClient};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::client::Client;
use super::config::Server;
use super::connect::{self, Host};
use super::offer::{Offer, offers};
use super::result;
use super::session::{Session, describe, is_hang_up};
use super::variables::Variables;
use crate::lock;

/// Long, because `npx` and its like may first download the server.
const STARTING: Duration = Duration::from_secs(120);
const CALLING: Duration = Duration::from_secs(600);
/// How long an interrupted call waits for its cancellation to go out. It is sent in any case.
const CANCELLING: Duration = Duration::from_millis(100);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// The longest pause between tries. A server that has run this long starts afresh.
const LAST_PAUSE: Duration = Duration::from_secs(300);
const MAX_PAGES: usize = 100;
const MAX_TOOLS: usize = 1000;

pub struct Link {
    pub name: String,
    pub pod: PodContext,
    client: Client,
    server: Server,
    prefix: String,
    host: Host,
    state: watch::Sender<State>,
    /// Cuts a pause short, for a call that waits.
    wanted: Notify,
    offers: Mutex<Vec<Offer>>,
    variables: Mutex<Variables>,
}

#[derive(Clone)]
enum State {
    Starting,
    Ready(Peer<RoleClient>),
    /// It was ready, but a call did not get through. Others wait until it has been asked why.
    Doubted,
    /// It was ready, and will be started again.
    Lost,
    Failed(String),
}

impl Link {
    /// Offers the tools that the pod last knew, so that a call from before a restart finds its own.
    pub fn new(
        name: String,
        server: Server,
        prefix: String,
        host: Host,
        pod: PodContext,
    ) -> Arc<Self> {
        let variables = Mutex::new(Variables::new(&host.folder));
        let (client, wanted, offers) = Default::default();
        let state = watch::Sender::new(State::Starting);
        let link = Arc::new(Self {
            name,
            pod,
            client,
            server,
            prefix,
            host,
            state,
            wanted,
            offers,
            variables,
        });
        let known = link.pod.memo(&link.key()).and_then(|known| serde_json::from_value(known).ok());
        let _ = link.offer(known.unwrap_or_default());
        link
    }

    fn key(&self) -> String {
        format!("mcp:{}", self.prefix)
    }

    /// Until the first try has succeeded or failed. Cancel safe.
    pub async fn tried(&self) {
        drop(self.state.subscribe().wait_for(|state| !matches!(state, State::Starting)).await);
    }

    /// Cancel safe.
    async fn ready(&self) -> Result<Peer<RoleClient>> {
        let mut states = self.state.subscribe();
        loop {
            match &*states.borrow_and_update() {
                State::Ready(peer) if !peer.is_transport_closed() => return Ok(peer.clone()),
                State::Failed(why) => return Err(anyhow!("Nothing was run, because {why}")),
                State::Lost => self.wanted.notify_one(),
                State::Starting | State::Doubted | State::Ready(_) => {}
            }
            states.changed().await?;
        }
    }

    /// Says whether it was in service.
    fn leave_service(&self, next: State) -> bool {
        self.state.send_if_modified(|state| {
            let in_service = matches!(state, State::Ready(_) | State::Doubted);
            if in_service {
                *state = next;
            }
            in_service
        })
    }

    /// Whether the tool of this name, if it is this server's, says that it changes nothing.
    pub fn is_read_only(&self, name: &str) -> Option<bool> {
        let read_only = |offer: &Offer| offer.name == name && offer.read_only;
        name.starts_with(&self.prefix).then(|| lock(&self.offers).iter().any(read_only))
    }

    fn redact(&self, text: String) -> String {
        lock(&self.variables).redact(text)
    }

    /// Runs until `cx` is interrupted, and leaves no process behind.
    pub async fn maintain(self: Arc<Self>, cx: Cx) -> Result<()> {
        let mut pause = FIRST_PAUSE;
        loop {
            let (mut session, began) = (Session::default(), Instant::now());
            let ended = cx.interruptible(self.serve(&mut session)).await;
            let was_ready = self.leave_service(State::Lost);
            let (exit, stderr) = session.close().await;
            // Once it was asked to, a server's own exit is no cause.
            let cause = match (ended?, exit) {
                (cause, Some(exit)) if is_hang_up(&cause) => exit,
                (cause, _) => describe(&cause),
            };
            self.report(was_ready, &cause, stderr.trim());

            if began.elapsed() > LAST_PAUSE {
                pause = FIRST_PAUSE;
            }
            let _ = cx.interruptible(timeout(pause, self.wanted.notified())).await?;
            pause = LAST_PAUSE.min(pause * 2);
        }
    }

    fn report(self: &Arc<Self>, was_ready: bool, cause: &str, stderr: &str) {
        let what = if was_ready { "stopped, and will be restarted" } else { "could not start" };
        let news = format!("MCP server `{}` {what}: {cause}", self.name);
        let news = Excerpt::of(&self.redact(news), 1 << 10);
        // Each further try of a broken server would say the same.
        if !matches!(*self.state.borrow(), State::Failed(_)) {
            self.pod.alert(format!("{news}\n{}", self.redact(stderr.into())).trim_end());
        }
        if !was_ready {
            let _ = self.offer(Vec::new());
            self.state.send_replace(State::Failed(news));
        }
    }

    /// Gives the reason why the session is over.
    async fn serve(self: &Arc<Self>, session: &mut Session) -> anyhow::Error {
        let silent = || anyhow!("it gave no answer for {} s", STARTING.as_secs());
        let peer = match timeout(STARTING, self.start(session)).await {
            Ok(Ok(peer)) => peer,
            Ok(Err(error)) => return error,
            Err(_) => return silent(),
        };
        let follow_changes = async {
            loop {
                self.state.send_replace(State::Ready(peer.clone()));
                self.client.must_list().await;
                match timeout(STARTING, self.list_tools(&peer)).await {
                    Ok(Err(error)) => return error,
                    // A busy server keeps its tools, and its running calls.
                    Ok(Ok(())) | Err(_) => sleep(Duration::from_millis(50)).await,
                }
            }
        };
        tokio::select! {
            error = follow_changes => error,
            () = session.hung_up() => ServiceError::TransportClosed.into(),
        }
    }

    async fn start(self: &Arc<Self>, session: &mut Session) -> Result<Peer<RoleClient>> {
        let peer = match self.connect(session, ClientLifecycleMode::Initialize).await {
            // The newest protocol has no `initialize`. Asking that way first would cost every
            // older server a round trip, and some of them ten seconds.
            Err(refusal)
                if matches!(
                    refusal.downcast_ref(),
                    Some(ClientInitializeError::JsonRpcError(_))
                ) =>
            {
                session.close().await;
                let preferred_versions = vec![ProtocolVersion::LATEST];
                let mode = ClientLifecycleMode::Discover { preferred_versions };
                self.connect(session, mode).await.map_err(|_| refusal)?
            }
            peer => peer?,
        };
        self.list_tools(&peer).await?;
        Ok(peer)
    }

    async fn connect(
        &self,
        session: &mut Session,
        mode: ClientLifecycleMode,
    ) -> Result<Peer<RoleClient>> {
        let target = connect::target(&self.server, &self.host, &mut lock(&self.variables))?;
        session.open(target, &self.host.keepers, self.client.clone(), mode).await
    }

    async fn list_tools(self: &Arc<Self>, peer: &Peer<RoleClient>) -> Result<()> {
        let tools = match peer.list_all_tools_with_max_pages(MAX_PAGES).await {
            Ok(tools) => tools.items,
            Err(ServiceError::McpError(_))
                if peer.peer_info().is_some_and(|info| info.capabilities.tools.is_none()) =>
            {
                Vec::new()
            }
            Err(error) => return Err(error.into()),
        };
        ensure!(tools.len() <= MAX_TOOLS, "it has more than {MAX_TOOLS} tools");
        let offers = offers(&self.prefix, tools);
        self.pod.set_memo(&self.key(), serde_json::to_value(&offers)?);
        self.offer(offers)
    }

    fn offer(self: &Arc<Self>, offers: Vec<Offer>) -> Result<()> {
        let tools = offers.iter().map(|offer| self.tool(offer)).collect();
        *lock(&self.offers) = offers;
        self.pod.set_tools(&self.key(), tools).context("its tools do not fit in")
    }

    fn tool(self: &Arc<Self>, offer: &Offer) -> AnyTool {
        let (link, tool) = (self.clone(), offer.tool.clone());
        let run = move |arguments: JsonObject, cx| {
            let (link, tool) = (link.clone(), tool.clone());
            async move { link.call(&tool, arguments, &cx).await }
        };
        Tool::cooperative(&offer.name, &offer.description, run)
            .schema(offer.schema.clone())
            .timeout(self.server.timeout_s.map_or(CALLING, Duration::from_secs))
            .claims(|_| Claim::Any)
            .into()
    }

    async fn call(&self, tool: &str, arguments: JsonObject, cx: &Cx) -> Result<Output> {
        let peer = cx.interruptible(self.ready()).await??;
        let params = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        cx.commit()?;
        let sending = peer.send_cancellable_request(request, PeerRequestOptions::no_options());
        let mut sent = cx.interruptible(sending).await?.context("The server has just stopped")?;
        let _watching = self.client.watch(sent.progress_token.clone(), cx);

        let reply = tokio::select! {
            biased;
            reply = &mut sent.rx => reply.unwrap_or(Err(ServiceError::TransportClosed)),
            interrupted = cx.until_interrupted() => {
                let _ = timeout(CANCELLING, tokio::spawn(sent.cancel(None))).await;
                return Err(interrupted.into());
            }
        };
        match reply {
            Ok(reply) => result::present(reply, &self.pod),
            Err(ServiceError::McpError(error)) => {
                let data = error.data.map(|data| format!("\n{data}")).unwrap_or_default();
                let text = format!("MCP error {}: {}{data}", error.code.0, error.message);
                bail!(result::bounded(&self.redact(text), &self.pod))
            }
            Err(error) => {
                self.leave_service(State::Doubted);
                self.client.list_again();
                let cause = self.redact(describe(&anyhow!(error)));
                bail!("The server gave no answer ({cause}). The call may have had effects.")
            }
        }
    }
}
