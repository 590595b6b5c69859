//! A pod's questions, as requests for permission.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use agent_client_protocol_schema::v1::{
    PermissionOption, PermissionOptionKind as Kind, RequestPermissionOutcome as Outcome,
    RequestPermissionResponse,
};
use belay::rpc::Fault;
use belay::{Approval, Method};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

const ALLOW: &str = "allow";
const ALWAYS: &str = "always";
const REJECT: &str = "reject";

pub enum Choice {
    Answer(Method),
    Cancel,
}

/// The requests that the editor has yet to answer, each with its question's id.
#[derive(Clone, Default)]
pub struct Questions(Arc<Mutex<Vec<(Value, String)>>>);

impl Questions {
    /// The id for a request about `asked`.
    pub fn pose(&self, asked: &Approval) -> Value {
        static REQUESTS: AtomicU64 = AtomicU64::new(1);
        let request = Value::from(REQUESTS.fetch_add(1, Ordering::Relaxed));
        self.0.lock().push((request.clone(), asked.id.clone()));
        request
    }

    /// The id of the request about this question, if one was open.
    pub fn withdraw(&self, question: &str) -> Option<Value> {
        self.0.lock().extract_if(.., |(_, id)| id == question).next().map(|(request, _)| request)
    }

    /// An editor that cancels closes its own dialogues.
    pub fn forget(&self) {
        self.0.lock().clear();
    }

    /// Anything but a clear yes is a no.
    pub fn answer(&self, request: &Value, response: &Result<Value, Fault>) -> Option<Choice> {
        let (_, id) = self.0.lock().extract_if(.., |(open, _)| open == request).next()?;
        let response =
            response.as_ref().ok().and_then(|it| RequestPermissionResponse::deserialize(it).ok());
        Some(Choice::Answer(match response.map(|response| response.outcome) {
            Some(Outcome::Cancelled) => return Some(Choice::Cancel),
            Some(Outcome::Selected(chosen)) => match &*chosen.option_id.0 {
                option @ (ALLOW | ALWAYS) => Method::Approve { id, always: option == ALWAYS },
                _ => Method::Deny { id, reason: None },
            },
            _ => Method::Deny { id, reason: Some("the editor could not put the question".into()) },
        }))
    }
}

pub fn options(asked: &Approval) -> Vec<PermissionOption> {
    let always =
        |rule| PermissionOption::new(ALWAYS, format!("Always allow {rule}"), Kind::AllowAlways);
    let options = [
        Some(PermissionOption::new(ALLOW, "Allow", Kind::AllowOnce)),
        asked.rule.as_ref().map(always),
        Some(PermissionOption::new(REJECT, "Reject", Kind::RejectOnce)),
    ];
    options.into_iter().flatten().collect()
}
