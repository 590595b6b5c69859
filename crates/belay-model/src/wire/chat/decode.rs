//! Reads a stream of Chat Completions chunks.

use std::mem;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::wire::event::{
    PendingCall, Str, arguments_text, broken, filled, is_error, parse, update,
};
use crate::wire::json::{elements, text_in};
use crate::wire::{DONE, Decoder, Flow, refusal};
use crate::{Draft, Error, Native, Stop, Usage};

/// Each fragment searches the calls before it, so their number needs a bound.
const MAX_CALLS: usize = 4096;

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Counts>,
    x_groq: Option<Groq>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    index: Option<u64>,
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    finish_reason: Option<Str<'a>>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    /// A string, or Mistral's list of parts.
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    refusal: Option<Str<'a>>,
    reasoning_content: Option<Str<'a>>,
    reasoning: Option<Str<'a>>,
    reasoning_details: Option<&'a RawValue>,
    tool_calls: Option<Vec<Fragment<'a>>>,
}

#[derive(Deserialize)]
struct Fragment<'a> {
    index: Option<i64>,
    #[serde(borrow)]
    id: Option<Str<'a>>,
    function: Option<Function<'a>>,
    /// Where Gemini's compatible endpoint puts a call's signature.
    extra_content: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Option<Str<'a>>,
    #[serde(default)]
    arguments: Value,
}

#[derive(Deserialize)]
struct Groq {
    usage: Option<Counts>,
}

#[derive(Deserialize)]
struct Counts {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    prompt_cache_hit_tokens: Option<u64>,
    prompt_tokens_details: Option<CacheCounts>,
}

#[derive(Default, Deserialize)]
struct CacheCounts {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

#[derive(Default)]
pub struct Chat {
    stop: Option<Stop>,
    /// Each with the index that its fragments come under.
    calls: Vec<(Option<i64>, PendingCall)>,
    /// The field in which the open reasoning block is arriving.
    reasoning_field: Option<&'static str>,
    details: Vec<Value>,
}

impl Decoder for Chat {
    fn event(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<Flow, Error> {
        if data == DONE {
            return Ok(Flow::Ended);
        }
        let chunk: Chunk<'_> = parse(data)?;
        if let Some(counts) = chunk.usage.or(chunk.x_groq.and_then(|groq| groq.usage)) {
            counts.record(draft.usage_mut());
        }
        if is_error(chunk.error) {
            return Err(refusal::in_stream(data));
        }
        let choices = chunk.choices.into_iter().flatten();
        for choice in choices.filter(|choice| choice.index.unwrap_or(0) == 0) {
            if let Some(delta) = choice.delta {
                self.delta(delta, draft)?;
            }
            // A gateway may add a plain `stop` after the real reason.
            if let Some(reason) = filled(&choice.finish_reason) {
                let stop = stop(reason)?;
                if matches!(self.stop, None | Some(Stop::Done)) {
                    self.stop = Some(stop);
                }
            }
        }
        Ok(if self.stop.is_some() { Flow::MayEnd } else { Flow::Open })
    }

    fn finish(&mut self, draft: &mut Draft<'_>) -> Result<Stop, Error> {
        let stop = self.stop.unwrap_or(Stop::Done);
        self.end_reasoning(draft)?;
        if !self.details.is_empty() {
            draft.sign_reasoning(Native::new(mem::take(&mut self.details)))?;
        }
        // With no finish reason, nothing says that empty arguments were meant to be.
        let ending = self.stop.unwrap_or(Stop::Length);
        self.calls.drain(..).try_for_each(|(_, call)| call.settle(ending, draft))?;
        Ok(stop)
    }
}

impl Chat {
    fn delta(&mut self, delta: Delta<'_>, draft: &mut Draft<'_>) -> Result<(), Error> {
        // Some servers send the same reasoning in both fields.
        let reasoning = filled(&delta.reasoning_content).map(|piece| ("reasoning_content", piece));
        if let Some((field, piece)) =
            reasoning.or(filled(&delta.reasoning).map(|piece| ("reasoning", piece)))
        {
            self.reasoning_field = Some(field);
            draft.reasoning(piece)?;
        }
        if let Some(details) = delta.reasoning_details.filter(|details| details.get() != "[]") {
            draft.reserve(details.get().len())?;
            elements(&parse(details.get())?).for_each(|detail| self.detail(detail));
        }
        match delta.content.map(RawValue::get) {
            Some(parts) if parts.starts_with('[') => self.parts(&parse(parts)?, draft)?,
            Some(piece) => self.text(&parse::<Str<'_>>(piece)?, draft)?,
            None => {}
        }
        self.text(filled(&delta.refusal).unwrap_or_default(), draft)?;
        delta.tool_calls.into_iter().flatten().try_for_each(|one| self.fragment(one, draft))
    }

    fn text(&mut self, piece: &str, draft: &mut Draft<'_>) -> Result<(), Error> {
        if !piece.is_empty() {
            self.end_reasoning(draft)?;
        }
        draft.text(piece)
    }

    fn parts(&mut self, parts: &Value, draft: &mut Draft<'_>) -> Result<(), Error> {
        for part in elements(parts) {
            elements(&part["thinking"])
                .try_for_each(|one| draft.reasoning(text_in(one, "text")))?;
            self.text(text_in(part, "text"), draft)?;
        }
        Ok(())
    }

    /// Reasoning goes back in the field that it came in, unless it came with details.
    fn end_reasoning(&mut self, draft: &mut Draft<'_>) -> Result<(), Error> {
        match self.reasoning_field.take() {
            Some(field) if self.details.is_empty() => draft.sign_reasoning(Native::new(field)),
            _ => Ok(()),
        }
    }

    /// Joins a fragment of OpenRouter's `reasoning_details` to the detail that it continues.
    fn detail(&mut self, fragment: &Value) {
        let Some(fields) = fragment.as_object() else { return };
        let continues = |last: &&mut Value| {
            let is_whole = last.get("data").is_some() || !text_in(last, "signature").is_empty();
            !is_whole && ["type", "index"].iter().all(|&field| last[field] == fragment[field])
        };
        let Some(last) = self.details.last_mut().filter(continues) else {
            return self.details.push(fragment.clone());
        };
        for (field, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            match (&**field, &mut last[field], value) {
                ("text" | "summary", Value::String(text), Value::String(more)) => *text += more,
                (_, old, _) => *old = value.clone(),
            }
        }
    }

    fn fragment(&mut self, fragment: Fragment<'_>, draft: &mut Draft<'_>) -> Result<(), Error> {
        let function = fragment.function.unwrap_or_default();
        let (id, name) = (filled(&fragment.id), filled(&function.name));
        let arguments = arguments_text(&function.arguments);
        draft.reserve(arguments.len())?;

        let at = self.continued(fragment.index, id, name, &arguments).unwrap_or(self.calls.len());
        if at == self.calls.len() {
            if id.is_none() && name.is_none() && arguments.is_empty() {
                return Ok(());
            } else if at == MAX_CALLS {
                return Err(broken(format!("more than {MAX_CALLS} calls")));
            }
            self.calls.push((fragment.index, PendingCall::default()));
        }
        let call = &mut self.calls[at].1;
        for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
            if let Some(value) = value.filter(|_| field.is_empty()) {
                draft.reserve(value.len())?;
                field.push_str(value);
            }
        }
        call.arguments += &arguments;
        if let Some(extra) = fragment.extra_content {
            draft.reserve(extra.get().len())?;
            call.native = Some(parse(extra.get())?);
        }
        Ok(())
    }

    /// The call that a fragment continues. Servers omit or reuse both indexes and ids.
    fn continued(
        &self,
        index: Option<i64>,
        id: Option<&str>,
        name: Option<&str>,
        arguments: &str,
    ) -> Option<usize> {
        let latest = |fits: &dyn Fn(&PendingCall) -> bool| {
            self.calls
                .iter()
                .rposition(|(at, call)| (index.is_none() || *at == index) && fits(call))
        };
        let by_id = id.and_then(|id| latest(&|call| call.id == id));
        let at = by_id.or_else(|| latest(&|_| true))?;
        let call = &self.calls[at].1;
        let Some(name) = name.filter(|_| !call.name.is_empty()) else { return Some(at) };

        let has_new_id = id.is_some() && by_id.is_none();
        let starts_over = arguments.starts_with('{')
            && call.arguments.ends_with('}')
            && serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok();
        (!has_new_id && name == call.name && !starts_over).then_some(at)
    }
}

impl Counts {
    fn record(self, usage: &mut Usage) {
        let cache = self.prompt_tokens_details.unwrap_or_default();
        update(&mut usage.input_tokens, self.prompt_tokens);
        update(&mut usage.cached_tokens, cache.cached_tokens.or(self.prompt_cache_hit_tokens));
        update(&mut usage.cache_write_tokens, cache.cache_write_tokens);
        update(&mut usage.output_tokens, self.completion_tokens);
    }
}

fn stop(reason: &str) -> Result<Stop, Error> {
    match reason {
        "length" | "model_length" | "max_tokens" => Ok(Stop::Length),
        "content_filter" | "sensitive" => Ok(Stop::Filtered),
        "error" | "abort" | "network_error" | "insufficient_system_resource" => {
            Err(broken(format!("the finish reason `{reason}`")))
        }
        _ => Ok(Stop::Done),
    }
}
