//! `belay ls`.

use belay::State;

use crate::failure::Result;
use crate::home::{Listed, Store};
use crate::output::{age, cost, first_line, json_line, say, table, tokens};

pub async fn ls(store: &Store, json: bool) -> Result {
    let pods = store.list().await?;
    if json {
        return say(json_line(&pods).trim_end());
    }
    let row = |pod: &Listed| {
        let reopens = (pod.status == State::Stopped && pod.paused_by.is_some()).then_some("resume");
        [
            "  ".repeat(pod.name.matches('/').count()) + &pod.name,
            pod.status.to_string(),
            pod.tree_spend.steps.to_string(),
            tokens(pod.tokens()),
            cost(pod.tree_spend.cost),
            age(pod.created_ms),
            first_line(pod.waiting_on.as_deref().or(reopens).unwrap_or_default(), 60),
        ]
    };
    let head = ["NAME", "STATUS", "STEPS", "TOKENS", "COST", "AGE", "WAITING ON"].map(String::from);
    say(table(&Vec::from_iter([head].into_iter().chain(pods.iter().map(row)))))
}
