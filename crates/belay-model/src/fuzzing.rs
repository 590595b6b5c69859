//! The wire formats with no HTTP, for the targets in `fuzz/`. This is no stable API.

use std::sync::Arc;

use crate::wire::{Flow, Target, anthropic, chat, gemini, responses};
use crate::{Conversation, Draft, Error, Facts, Stop};

pub struct Wire(Arc<Target>);

impl Wire {
    pub const MODEL: &str = "fuzzed/model";

    pub fn all() -> [Self; 4] {
        [&anthropic::WIRE, &chat::WIRE, &gemini::WIRE, &responses::WIRE].map(|wire| {
            let (id, model, facts) = (Self::MODEL.into(), "model".into(), Facts::default());
            Self(Arc::new(Target { wire, id, model, effort: None, max_output_tokens: None, facts }))
        })
    }

    /// `None` if the events end before the reply does.
    pub fn decode(&self, events: &[&str], draft: &mut Draft<'_>) -> Result<Option<Stop>, Error> {
        let (mut decoder, mut flow) = ((self.0.wire.decoder)(), Flow::Open);
        for event in events {
            flow = decoder.event(event, draft)?;
            if flow == Flow::Ended {
                break;
            }
        }
        (flow != Flow::Open).then(|| decoder.finish(draft)).transpose()
    }

    pub fn encode(&self, conversation: &Conversation) -> Vec<u8> {
        conversation.encoded.body(conversation, &self.0).concat()
    }
}
