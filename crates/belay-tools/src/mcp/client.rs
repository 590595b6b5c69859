//! What belay does with a server's own messages.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use belay::Cx;
use rmcp::model::{
    ClientCapabilities, ClientConfig, Implementation, ProgressNotificationParam, ProgressToken,
    ProtocolVersion,
};
use rmcp::service::NotificationContext;
use rmcp::{ClientHandler, RoleClient};
use tokio::sync::Notify;

use crate::lock;

#[derive(Clone, Default)]
pub struct Client(Arc<Shared>);

#[derive(Default)]
struct Shared {
    watchers: Mutex<HashMap<ProgressToken, Cx>>,
    stale: Notify,
}

/// Sends a call's progress to its live output, until it is dropped.
pub struct Watching<'a>(&'a Client, ProgressToken);

impl Client {
    pub fn watch(&self, token: ProgressToken, cx: &Cx) -> Watching<'_> {
        lock(&self.0.watchers).insert(token.clone(), cx.clone());
        Watching(self, token)
    }

    /// Has the tools listed again, which also shows whether the server is still there.
    pub fn list_again(&self) {
        self.0.stale.notify_one();
    }

    /// Cancel safe.
    pub async fn must_list(&self) {
        self.0.stale.notified().await;
    }
}

impl Drop for Watching<'_> {
    fn drop(&mut self) {
        lock(&self.0.0.watchers).remove(&self.1);
    }
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let belay = Implementation::new("belay", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(ClientCapabilities::default(), belay)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_progress(
        &self,
        progress: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let Some(cx) = lock(&self.0.watchers).get(&progress.progress_token).cloned() else {
            return;
        };
        let total = progress.total.map(|total| format!("/{total}")).unwrap_or_default();
        let message = progress.message.map(|message| format!(" {message}")).unwrap_or_default();
        cx.output(&format!("[{}{total}]{message}\n", progress.progress));
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.list_again();
    }
}
