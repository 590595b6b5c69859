//! Reads a stream of Gemini responses.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::wire::event::{
    PendingCall, Str, arguments_text, broken, filled, is_error, parse, update,
};
use crate::wire::json::text_in;
use crate::wire::{DONE, Decoder, Flow, refusal};
use crate::{Draft, Error, ErrorKind, Native, Stop, Usage};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Chunk<'a> {
    #[serde(borrow)]
    candidates: Option<Vec<Candidate<'a>>>,
    prompt_feedback: Option<Feedback<'a>>,
    usage_metadata: Option<Counts>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate<'a> {
    index: Option<u64>,
    #[serde(borrow)]
    content: Option<Content<'a>>,
    finish_reason: Option<Str<'a>>,
}

#[derive(Deserialize)]
struct Content<'a> {
    /// Raw, since a part of an unknown kind is kept as it came.
    #[serde(borrow)]
    parts: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(borrow)]
    text: Option<Str<'a>>,
    thought: Option<bool>,
    thought_signature: Option<Str<'a>>,
    function_call: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Feedback<'a> {
    #[serde(borrow)]
    block_reason: Option<Str<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    prompt_token_count: Option<u64>,
    tool_use_prompt_token_count: Option<u64>,
    cached_content_token_count: Option<u64>,
    candidates_token_count: Option<u64>,
    thoughts_token_count: Option<u64>,
}

#[derive(Default)]
pub struct Gemini {
    stop: Option<Stop>,
    prompt_tokens: u64,
    server_tool_tokens: u64,
    answer_tokens: u64,
    thought_tokens: u64,
}

impl Decoder for Gemini {
    fn event(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<Flow, Error> {
        if data != DONE {
            self.chunk(data, draft)?;
        }
        Ok(if self.stop.is_some() { Flow::MayEnd } else { Flow::Open })
    }

    fn finish(&mut self, _: &mut Draft<'_>) -> Result<Stop, Error> {
        Ok(self.stop.unwrap_or(Stop::Done))
    }
}

impl Gemini {
    fn chunk(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<(), Error> {
        let chunk: Chunk<'_> = parse(data)?;
        self.record(&chunk.usage_metadata.unwrap_or_default(), draft.usage_mut());
        if is_error(chunk.error) {
            return Err(refusal::in_stream(data));
        }
        if chunk.prompt_feedback.is_some_and(|feedback| feedback.block_reason.is_some()) {
            self.stop = Some(Stop::Filtered);
        }
        let candidates = chunk.candidates.into_iter().flatten();
        for candidate in candidates.filter(|candidate| candidate.index.unwrap_or(0) == 0) {
            let before = draft.bytes();
            let mut parts =
                candidate.content.and_then(|content| content.parts).into_iter().flatten();
            parts.try_for_each(|raw| part(raw.get(), draft))?;
            // A finish reason can come in mid-stream, and more content then takes it back.
            match filled(&candidate.finish_reason) {
                Some(reason) => self.stop = stop(reason)?,
                None if draft.bytes() > before => self.stop = None,
                None => {}
            }
        }
        Ok(())
    }

    fn record(&mut self, counts: &Counts, usage: &mut Usage) {
        update(&mut self.prompt_tokens, counts.prompt_token_count);
        update(&mut self.server_tool_tokens, counts.tool_use_prompt_token_count);
        update(&mut self.answer_tokens, counts.candidates_token_count);
        update(&mut self.thought_tokens, counts.thoughts_token_count);
        update(&mut usage.cached_tokens, counts.cached_content_token_count);
        usage.input_tokens = self.prompt_tokens.saturating_add(self.server_tool_tokens);
        usage.output_tokens = self.answer_tokens.saturating_add(self.thought_tokens);
    }
}

fn part(raw: &str, draft: &mut Draft<'_>) -> Result<(), Error> {
    let part: Part<'_> = parse(raw)?;
    let signature = filled(&part.thought_signature).map(Native::new);
    if let Some(call) = part.function_call {
        let (id, name) = (text_in(&call, "id").to_owned(), text_in(&call, "name").to_owned());
        let arguments = arguments_text(&call["args"]);
        return PendingCall { id, name, arguments, native: signature }.settle(Stop::Done, draft);
    }
    if part.text.is_none() {
        let other: Value = parse(raw)?;
        let mut fields = other.as_object().into_iter().flat_map(|fields| fields.keys());
        if fields.any(|field| !field.starts_with("thought") && field != "text") {
            return draft.opaque(Native::new(other));
        }
    }
    // A signature belongs to its own part, which must not be merged with those around it.
    if signature.is_some() {
        draft.end_block();
    }
    let text = part.text.unwrap_or_default();
    if part.thought == Some(true) {
        draft.reasoning(&text)?;
        signature.map_or(Ok(()), |signature| draft.sign_reasoning(signature))
    } else {
        draft.text(&text)?;
        signature.map_or(Ok(()), |signature| draft.sign_text(signature))
    }
}

fn stop(reason: &str) -> Result<Option<Stop>, Error> {
    const FILTERS: &[&str] =
        &["SAFETY", "RECITATION", "PROHIBITED", "BLOCKLIST", "SPII", "LANGUAGE", "PUP_"];
    match reason {
        "FINISH_REASON_UNSPECIFIED" => Ok(None),
        "MAX_TOKENS" | "CONTINUATION" => Ok(Some(Stop::Length)),
        "MALFORMED_FUNCTION_CALL" | "MALFORMED_RESPONSE" | "UNEXPECTED_TOOL_CALL" => {
            Err(broken(format!("the finish reason `{reason}`")))
        }
        "MISSING_THOUGHT_SIGNATURE" => {
            Err(Error::new(ErrorKind::Invalid, "the history lacks a thought signature"))
        }
        _ if FILTERS.iter().any(|filter| reason.contains(filter)) => Ok(Some(Stop::Filtered)),
        _ => Ok(Some(Stop::Done)),
    }
}
