mod calls;
mod config;
mod life;
mod reference;
pub mod server;

use std::time::Duration;

use belay_tools::mcp::{Mcp, parse_config};
use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::support::Rig;

pub fn trials() -> Vec<Trial> {
    [calls::trials(), config::trials(), life::trials(), reference::trials()]
        .into_iter()
        .flatten()
        .collect()
}

/// The entry of a [`server`] on stdio.
fn program(manner: &str) -> Value {
    json!({"command": std::env::current_exe().unwrap(), "args": [server::FLAG, manner]})
}

/// A pod with these `mcpServers`, whose first request waits for them however slow the machine.
async fn rig_with(servers: Value, adjust: impl Fn(Mcp) -> Mcp + 'static) -> Rig {
    let servers = parse_config(&json!({ "mcpServers": servers }).to_string()).unwrap();
    Rig::with(move |pod, folder| {
        adjust(Mcp::new(servers.clone(), folder).patience(Duration::from_hours(1))).install(pod)
    })
    .await
}

/// A pod with one server, `s`.
async fn rig(server: Value) -> Rig {
    rig_with(json!({ "s": server }), |mcp| mcp).await
}

async fn tool_names(rig: &mut Rig) -> Vec<String> {
    rig.request().await.tools().iter().map(|tool| tool.name.clone()).collect()
}
