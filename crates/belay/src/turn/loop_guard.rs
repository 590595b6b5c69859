//! Notices a model that makes the same calls, gets the same results, and goes round again.

use std::hash::{DefaultHasher, Hash, Hasher};

use belay_model::{Arguments, Block, Message, Part};

use super::{Flow, Halt, Turn};
use crate::event::Reason;
use crate::looping::Looping;

impl Turn {
    pub(super) fn guard_against_loops(&mut self) -> Flow {
        let step = self.read(|fold| fingerprint(fold.history.conversation.messages()));
        if let Some(cause) = self.shared.context.family.take_looping() {
            return Err(Halt::new(Reason::Limit, cause).into());
        }
        match step.map_or(Looping::No, |step| self.loop_guard.observe(step)) {
            Looping::No => {}
            Looping::Nudge(rounds) => self.note(format!(
                "[You have made the same calls, with the same results, {rounds} times in a row. \
                 Try something else, or say what stands in your way.]"
            )),
            Looping::Stop(rounds) => {
                let cause = format!(
                    "the model is in a loop: the same calls gave the same results {rounds} times"
                );
                return Err(Halt::new(Reason::Limit, cause).into());
            }
        }
        Ok(())
    }
}

/// Of the last step's calls and results, without their ids, which a result may quote.
fn fingerprint(messages: &[Message]) -> Option<u64> {
    let [.., Message::Assistant { blocks, .. }, Message::Results(results)] = messages else {
        return None;
    };
    let mut hasher = DefaultHasher::new();
    for (call, result) in blocks.iter().filter_map(Block::as_call).zip(results) {
        call.name.hash(&mut hasher);
        if let Arguments::Json(arguments) = &call.arguments {
            arguments.hash(&mut hasher);
        }
        for part in &result.content {
            match part {
                Part::Text(text) if call.id.len() < 4 => text.hash(&mut hasher),
                Part::Text(text) => text.split(&call.id).for_each(|piece| piece.hash(&mut hasher)),
                Part::Image(image) => image.data.hash(&mut hasher),
            }
        }
    }
    Some(hasher.finish())
}
