//! A pod's socket: [`Method`]s in, [`Reply`]s and [`Event`]s out, as [JSON-RPC](crate::rpc).

mod client;
mod server;

use schemars::JsonSchema;

pub use self::client::{Client, Subscription};
pub(crate) use self::server::Server;
use crate::{ErrorKind, Event, Method, Reply};

/// The JSON Schema of what travels on the socket.
pub fn protocol_schema() -> serde_json::Value {
    /// What travels on a pod's socket, inside JSON-RPC 2.0 messages.
    #[derive(JsonSchema)]
    #[expect(dead_code, reason = "only its schema is used")]
    struct Protocol {
        /// The `method` and `params` of a request.
        request: Method,
        /// The `result` of a response.
        result: Reply,
        /// The `error.data.kind` of a response.
        error_kind: ErrorKind,
        /// The `params` of a notification of method `event`, and each line of `--json`.
        event: Event,
    }
    schemars::schema_for!(Protocol).to_value()
}
