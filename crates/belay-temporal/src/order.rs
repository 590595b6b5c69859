//! A method on its way to a pod, and its answer. Both are stored formats.

use belay::rpc::Fault;
use belay::{Error, ErrorKind, Method, Reply};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    pub method: Method,
    /// Set if it may start a pod that is stopped: what the worker is to be given.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "even_null")]
    pub start: Option<Value>,
}

/// Keeps `Some(null)` apart from `None`.
fn even_null<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(input).map(Some)
}

pub(crate) type Answer = Result<Reply, Fault>;

pub(crate) fn stopped() -> Error {
    Error::new(ErrorKind::Stopped, "the pod has stopped")
}
