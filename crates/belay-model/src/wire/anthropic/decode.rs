//! Reads a stream of Messages events.

use std::collections::BTreeMap;
use std::mem;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json::parse_json;
use crate::wire::event::{
    Event, PendingCall, Str, arguments_text, broken, parse_field, piece, update,
};
use crate::wire::json::{elements, text_in};
use crate::wire::{Decoder, Flow};
use crate::{Draft, Error, Native, Stop};

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(borrow, default, rename = "type")]
    kind: Str<'a>,
    text: Option<&'a RawValue>,
    thinking: Option<&'a RawValue>,
    signature: Option<&'a RawValue>,
    partial_json: Option<&'a RawValue>,
}

/// A block that has started and not stopped.
struct Open {
    /// The block as it started.
    block: Value,
    /// The signature of thinking, or the input of a tool, so far.
    held: String,
}

#[derive(Default)]
pub struct Anthropic {
    open: BTreeMap<u64, Open>,
    /// Calls that have stopped. A call that was cut off stops too, so they wait for what follows.
    stopped: Vec<PendingCall>,
    stop: Option<Stop>,
    uncached_tokens: u64,
}

impl Decoder for Anthropic {
    fn event(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<Flow, Error> {
        let event = Event::read(data)?;
        let index = || parse_field::<u64>(event.index);
        match &*event.kind {
            "content_block_delta" => self.delta(index()?, &parse_field(event.delta)?, draft)?,
            "content_block_start" => {
                draft.reserve(data.len())?;
                self.start(index()?, parse_field(event.content_block)?, draft)?;
            }
            "content_block_stop" => self.close(index()?, draft)?,
            "message_start" => {
                let message: Value = parse_field(event.message)?;
                for (index, block) in (0..).zip(elements(&message["content"])) {
                    self.start(index, block.clone(), draft)?;
                    self.close(index, draft)?;
                }
                self.summary(&message, &message["usage"], draft)?;
            }
            "message_delta" => {
                self.summary(&parse_field(event.delta)?, &parse_field(event.usage)?, draft)?;
            }
            "message_stop" => return Ok(Flow::Ended),
            _ => {}
        }
        Ok(Flow::Open)
    }

    fn finish(&mut self, draft: &mut Draft<'_>) -> Result<Stop, Error> {
        // Of the blocks that never stopped, only calls are kept, and they do not count as whole.
        let stop = self.stop.unwrap_or(Stop::Done);
        self.settle(stop, draft)?;
        let calls =
            mem::take(&mut self.open).into_values().filter(|open| open.kind() == "tool_use");
        self.stopped.extend(calls.map(Open::into_call));
        self.settle(Stop::Length, draft)?;
        Ok(stop)
    }
}

impl Anthropic {
    fn start(&mut self, index: u64, block: Value, draft: &mut Draft<'_>) -> Result<(), Error> {
        self.settle(Stop::Done, draft)?;
        draft.end_block();
        let open = Open { held: text_in(&block, "signature").to_owned(), block };
        match open.kind() {
            "text" => draft.text(text_in(&open.block, "text"))?,
            "thinking" => draft.reasoning(text_in(&open.block, "thinking"))?,
            "" => return Err(broken("a block with no type")),
            _ => {}
        }
        match self.open.insert(index, open) {
            Some(_) => Err(broken("a block that started twice")),
            None => Ok(()),
        }
    }

    fn delta(&mut self, index: u64, delta: &Delta<'_>, draft: &mut Draft<'_>) -> Result<(), Error> {
        let open = self.open.get_mut(&index).ok_or_else(|| broken("a piece of no open block"))?;
        let held = match &*delta.kind {
            "text_delta" => return draft.text(&piece(delta.text)?),
            "thinking_delta" => return draft.reasoning(&piece(delta.thinking)?),
            "input_json_delta" => piece(delta.partial_json)?,
            "signature_delta" => piece(delta.signature)?,
            _ => return Ok(()),
        };
        draft.reserve(held.len())?;
        open.held += &held;
        Ok(())
    }

    fn close(&mut self, index: u64, draft: &mut Draft<'_>) -> Result<(), Error> {
        let Some(mut open) = self.open.remove(&index) else { return Ok(()) };
        match open.kind() {
            "thinking" if !open.held.is_empty() => draft.sign_reasoning(Native::new(open.held))?,
            "text" | "thinking" => draft.end_block(),
            "redacted_thinking" => draft.sign_reasoning(Native::new(open.block))?,
            "tool_use" => self.stopped.push(open.into_call()),
            _ if open.held.is_empty() => draft.opaque(Native::new(open.block))?,
            // A server's tool whose input was cut off never ran, and cannot be sent back.
            _ => {
                if let Ok(input) = parse_json(&open.held) {
                    open.block["input"] = input;
                    draft.opaque(Native::new(open.block))?;
                }
            }
        }
        Ok(())
    }

    fn settle(&mut self, stop: Stop, draft: &mut Draft<'_>) -> Result<(), Error> {
        self.stopped.drain(..).try_for_each(|call| call.settle(stop, draft))
    }

    fn summary(
        &mut self,
        message: &Value,
        counts: &Value,
        draft: &mut Draft<'_>,
    ) -> Result<(), Error> {
        let usage = draft.usage_mut();
        update(&mut self.uncached_tokens, counts["input_tokens"].as_u64());
        update(&mut usage.cached_tokens, counts["cache_read_input_tokens"].as_u64());
        update(&mut usage.cache_write_tokens, counts["cache_creation_input_tokens"].as_u64());
        update(&mut usage.output_tokens, counts["output_tokens"].as_u64());
        let cache = usage.cached_tokens.saturating_add(usage.cache_write_tokens);
        usage.input_tokens = self.uncached_tokens.saturating_add(cache);

        self.stop = match text_in(message, "stop_reason") {
            "" => self.stop,
            "max_tokens" | "model_context_window_exceeded" => Some(Stop::Length),
            "refusal" => Some(Stop::Filtered),
            "pause_turn" => Some(Stop::Continue),
            "schema_enforcement_failed" => return Err(broken("output that broke its schema")),
            _ => Some(Stop::Done),
        };
        Ok(())
    }
}

impl Open {
    fn kind(&self) -> &str {
        text_in(&self.block, "type")
    }

    fn into_call(self) -> PendingCall {
        // The input that a block starts with is a placeholder, unless it has something in it.
        let input = &self.block["input"];
        let came_whole =
            self.held.is_empty() && input.as_object().is_some_and(|input| !input.is_empty());
        PendingCall {
            id: text_in(&self.block, "id").to_owned(),
            name: text_in(&self.block, "name").to_owned(),
            arguments: if came_whole { arguments_text(input) } else { self.held },
            native: None,
        }
    }
}
