//! The rules of history that every provider enforces.

use std::collections::HashSet;

use crate::{Block, Message};

/// Says what a server would find wrong with `messages`.
pub fn check(messages: &[Message], may_end_on_reply: bool) -> Result<(), String> {
    let mut used = HashSet::new();
    let mut unanswered: Vec<&str> = Vec::new();
    for message in messages {
        if let Message::Results(results) = message {
            let answered: Vec<&str> = results.iter().map(|result| &*result.call_id).collect();
            if answered != unanswered || answered.is_empty() {
                return Err(format!("the results {answered:?} follow the calls {unanswered:?}"));
            }
            unanswered.clear();
        } else if !unanswered.is_empty() {
            break;
        } else if let Message::Assistant { blocks, .. } = message {
            unanswered.extend(blocks.iter().filter_map(Block::as_call).map(|call| &*call.id));
            if let Some(id) = unanswered.iter().find(|id| !used.insert(**id)) {
                return Err(format!("two calls have the id {id:?}"));
            }
        }
    }
    match messages.last() {
        _ if !unanswered.is_empty() => Err(format!("the calls {unanswered:?} have no results")),
        None => Err("it has no messages".into()),
        Some(Message::Assistant { .. }) if !may_end_on_reply => Err("it ends on a reply".into()),
        Some(_) => Ok(()),
    }
}
