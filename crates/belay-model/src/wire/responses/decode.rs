//! Reads a stream of Responses events.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::wire::event::{Event, PendingCall, arguments_text, broken, parse_field, piece, update};
use crate::wire::json::{elements, text_in};
use crate::wire::{Decoder, Flow, refusal, without_nulls};
use crate::{Draft, Error, Native, Stop};

/// Items are taken from `output_item.done`; deltas serve only to show their text early.
#[derive(Default)]
pub struct Responses {
    /// Bytes of text, and of reasoning, that were shown and whose items are not done yet.
    shown_text: usize,
    shown_reasoning: usize,
    /// The latest call. One that was cut off is done too, so it waits for what follows.
    call: Option<PendingCall>,
    calls_added: usize,
    calls_done: usize,
    call_ids: HashSet<String>,
    any_done: bool,
    /// Reasoning came that cannot be sent back, so later items must go back without their ids.
    unlinked: bool,
    stop: Option<Stop>,
}

impl Decoder for Responses {
    fn event(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<Flow, Error> {
        let event = Event::read(data)?;
        let delta = || piece(event.delta);
        match event.kind.trim_start_matches("response.") {
            "output_text.delta" | "refusal.delta" => {
                let piece = delta()?;
                self.shown_text += piece.len();
                draft.text(&piece)?;
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta" => {
                let piece = delta()?;
                self.shown_reasoning += piece.len();
                draft.reasoning(&piece)?;
            }
            "function_call_arguments.delta" => draft.reserve(delta()?.len())?,
            "output_item.added" => {
                let item: Value = parse_field(event.item)?;
                self.calls_added += usize::from(item["type"] == "function_call");
                self.settle(Stop::Done, draft)?;
            }
            "output_item.done" => self.item(&parse_field(event.item)?, draft)?,
            kind @ ("completed" | "incomplete" | "failed" | "done") => {
                let response: Value = parse_field(event.response)?;
                record_usage(&response["usage"], draft);
                if kind == "failed" || response["status"] == "failed" {
                    return Err(refusal::in_stream(data));
                }
                self.conclude(kind, &response, draft)?;
                return Ok(Flow::Ended);
            }
            _ => {}
        }
        Ok(Flow::Open)
    }

    fn finish(&mut self, draft: &mut Draft<'_>) -> Result<Stop, Error> {
        let stop = self.stop.unwrap_or(Stop::Done);
        if stop == Stop::Done && self.calls_done < self.calls_added {
            return Err(broken("a call that never ended"));
        }
        self.settle(stop, draft)?;
        Ok(stop)
    }
}

impl Responses {
    fn item(&mut self, item: &Value, draft: &mut Draft<'_>) -> Result<(), Error> {
        self.any_done = true;
        self.settle(Stop::Done, draft)?;
        let id = item["id"].as_str().filter(|_| !self.unlinked);
        let native = Native::new(without_nulls(json!({"id": id, "phase": item["phase"]})));
        match text_in(item, "type") {
            "message" => {
                draft.text(&unshown(item, &mut self.shown_text))?;
                draft.sign_text(native)
            }
            "reasoning" => {
                draft.reasoning(&unshown(item, &mut self.shown_reasoning))?;
                // With nothing stored on the server, an id alone cannot be sent back.
                if text_in(item, "encrypted_content").is_empty() && item["content"][0].is_null() {
                    self.unlinked = true;
                    draft.end_block();
                    return Ok(());
                }
                draft.sign_reasoning(Native::new(without_nulls(item.clone())))
            }
            "function_call" => {
                self.calls_done += 1;
                self.call_ids.insert(text_in(item, "call_id").to_owned());
                self.call = Some(PendingCall {
                    id: text_in(item, "call_id").to_owned(),
                    name: text_in(item, "name").to_owned(),
                    arguments: arguments_text(&item["arguments"]),
                    native: Some(native),
                });
                if item["status"] == "incomplete" {
                    self.settle(Stop::Length, draft)
                } else {
                    Ok(())
                }
            }
            "" => Err(broken("an item with no type")),
            _ => draft.opaque(Native::new(item.clone())),
        }
    }

    fn settle(&mut self, stop: Stop, draft: &mut Draft<'_>) -> Result<(), Error> {
        self.call.take().map_or(Ok(()), |call| call.settle(stop, draft))
    }

    fn conclude(
        &mut self,
        kind: &str,
        response: &Value,
        draft: &mut Draft<'_>,
    ) -> Result<(), Error> {
        self.stop = Some(match text_in(&response["incomplete_details"], "reason") {
            "content_filter" => Stop::Filtered,
            _ if kind == "incomplete" || response["status"] == "incomplete" => Stop::Length,
            _ => Stop::Done,
        });
        // Some servers give items only here.
        let had_none = !self.any_done;
        for item in elements(&response["output"]) {
            let is_missed_call = item["type"] == "function_call"
                && self.calls_done < self.calls_added
                && !self.call_ids.contains(text_in(item, "call_id"));
            if had_none || is_missed_call {
                self.item(item, draft)?;
            }
        }
        Ok(())
    }
}

/// The text of a finished item, unless deltas have shown it. Takes its length off `shown`.
fn unshown(item: &Value, shown: &mut usize) -> String {
    let parts = elements(&item["summary"]).chain(elements(&item["content"]));
    let text: String =
        parts.flat_map(|part| [text_in(part, "text"), text_in(part, "refusal")]).collect();
    let was_shown = *shown > 0;
    *shown = shown.saturating_sub(text.len());
    if was_shown { String::new() } else { text }
}

fn record_usage(counts: &Value, draft: &mut Draft<'_>) {
    let (usage, cache) = (draft.usage_mut(), &counts["input_tokens_details"]);
    update(&mut usage.input_tokens, counts["input_tokens"].as_u64());
    update(&mut usage.cached_tokens, cache["cached_tokens"].as_u64());
    update(&mut usage.cache_write_tokens, cache["cache_write_tokens"].as_u64());
    update(&mut usage.output_tokens, counts["output_tokens"].as_u64());
}
