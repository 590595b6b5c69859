//! A pod's rights, as the modes that an editor offers.

use agent_client_protocol_schema::v1::{SessionMode, SessionModeId, SessionModeState};
use belay::{Method, Settings};
use belay_tools::Approve;

use super::editor::{Answer, refusal};
use crate::config::{Options, options_of};
use crate::failure::Failure;

const READ_ONLY: &str = "read-only";
const MODES: [(&str, &str, &str); 4] = [
    (READ_ONLY, "Read only", "Look, but change nothing"),
    ("ask", "Ask", "Ask before every write and command"),
    ("auto", "Auto", "Work in a sandbox, and ask to go beyond it"),
    ("all", "Full access", "No sandbox, no questions"),
];

pub fn current(settings: &Settings) -> SessionModeId {
    match options_of(settings).unwrap_or_default() {
        Options { read_only: Some(true), .. } => READ_ONLY.into(),
        Options { approve, .. } => approve.unwrap_or_default().to_string().into(),
    }
}

pub fn offer(current: SessionModeId) -> SessionModeState {
    let modes = MODES.map(|(id, name, what)| SessionMode::new(id, name).description(what));
    SessionModeState::new(current, modes.into())
}

pub fn choose(mode: &str) -> Answer<Method> {
    let read_only = mode == READ_ONLY;
    let unknown = |_| refusal(Failure::usage(format!("there is no mode {mode:?}")));
    let approve = (!read_only).then(|| mode.parse::<Approve>()).transpose().map_err(unknown)?;
    Ok(Method::Configure(
        Options { approve, read_only: Some(read_only), ..Options::default() }.patch(),
    ))
}
