//! One step: a request to the model, and the record of its reply.

use std::collections::HashSet;
use std::sync::Arc;

use belay_model::{Arguments, Block, Conversation, Draft, ErrorKind, Model, Stop, ToolSpec, Usage};
use tracing::Instrument;
use tracing::field::{Empty, debug};

use super::relay::{Relay, record_failed_attempt};
use super::{Exit, Flow, Halt, Turn};
use crate::event::{Outcome, Reason};
use crate::fold::entry::Entry;
use crate::hooks::{OnRequest, Request};
use crate::pen::Pen;
use crate::util::{MAX_NESTING, lock, nests_deeper};

/// The most calls in one reply.
const MAX_CALLS: usize = 1024;

/// What came of a request.
pub(super) struct Streamed {
    pub blocks: Vec<Block>,
    pub usage: Usage,
    /// `None` if it was interrupted.
    pub stop: Option<Stop>,
}

impl Turn {
    pub(super) async fn ask_model(&mut self) -> Flow {
        self.compact_ahead().await?;
        self.consult_request_hooks().await?;
        if let Some((system, tools)) = self.new_prefix() {
            self.ledger().write(|pen| pen.append(Entry::Prefix { system, tools }));
        }
        let mut overflows = 0;
        loop {
            let step = self.take_step().await?;
            // Finished work is on record before the model can build on it. The sync goes on
            // meanwhile: a power cut before its end would take the reply too.
            self.brake.unless_stopped(self.ledger().stored(self.ledger().seq())).await?;
            let model = self.shared.model();
            let conversation = self.conversation();
            let streamed = self.stream(&model, &conversation, true).await;
            // Or recording the reply would copy it.
            drop(conversation);
            match streamed {
                Ok(reply) => return self.record_reply(&model, reply),
                Err(error) if error.kind() == ErrorKind::Overflow => {
                    drop(step);
                    self.compact_after_overflow(&mut overflows, &error).await?;
                }
                Err(error) => return Err(Halt::error(error).into()),
            }
        }
    }

    fn conversation(&self) -> Arc<Conversation> {
        self.read(|fold| fold.history.conversation.clone())
    }

    fn new_prefix(&self) -> Option<(String, Vec<ToolSpec>)> {
        let sent = self.conversation();
        lock(&self.shared.context.registry).change_from(&sent)
    }

    /// A new prefix is recorded only after the hooks, which may change it again.
    fn next_request(&self) -> Arc<Conversation> {
        let Some((system, tools)) = self.new_prefix() else { return self.conversation() };
        let mut request = Conversation::new(system, tools);
        request.extend(self.conversation().messages().iter().cloned());
        Arc::new(request)
    }

    async fn consult_request_hooks(&self) -> Flow {
        for hook in &self.shared.hooks.request {
            let (pod, model) = (self.shared.context.clone(), self.shared.model().id().into());
            let conversation = self.next_request();
            match self.brake.unless_stopped(hook.run(Request { pod, model, conversation })).await? {
                Ok(OnRequest::Send) => {}
                Ok(OnRequest::Add(text)) => self.note(text),
                Ok(OnRequest::Pause(reason)) => {
                    return Err(Halt::new(Reason::Paused, reason).into());
                }
                Err(error) => {
                    return Err(Halt::error(error.context("a request hook failed")).into());
                }
            }
        }
        Ok(())
    }

    /// A stop drops the request, which hangs up; the draft keeps what had come.
    pub(super) async fn stream(
        &self,
        model: &Model,
        conversation: &Conversation,
        shows_text: bool,
    ) -> Result<Streamed, belay_model::Error> {
        let span = tracing::info_span!(
            "request",
            model = model.id(),
            input_tokens = Empty,
            cached_tokens = Empty,
            output_tokens = Empty,
            cost = Empty,
            stop = Empty,
            error = Empty,
            interrupted = Empty,
        );
        let relay = Relay::new(self.ledger(), model, shows_text);
        let mut draft = Draft::new(|progress| relay.watch(progress));
        let request = async {
            tokio::select! {
                biased;
                stop = model.ask(conversation, &mut draft) => stop,
                never = relay.run() => match never {},
            }
        };
        let ended = self.brake.unless_stopped(request).instrument(span.clone()).await;
        let usage = draft.usage();
        span.record("input_tokens", usage.input_tokens);
        span.record("cached_tokens", usage.cached_tokens);
        span.record("output_tokens", usage.output_tokens);
        span.record("cost", model.cost(&usage));
        match &ended {
            Ok(Ok(stop)) => _ = span.record("stop", debug(stop)),
            Ok(Err(error)) => _ = span.record("error", debug(error.kind())),
            Err(_) => {}
        }
        span.record("interrupted", ended.is_err());
        match ended {
            Ok(Ok(stop)) => Ok(Streamed { blocks: draft.finish(), usage, stop: Some(stop) }),
            Err(_) => Ok(Streamed { blocks: draft.interrupted(), usage, stop: None }),
            Ok(Err(error)) => {
                let shown = if shows_text { draft.interrupted() } else { Vec::new() };
                self.ledger().write(|pen| record_failure(pen, model, shown, usage));
                Err(error)
            }
        }
    }

    fn record_reply(&mut self, model: &Model, Streamed { blocks, usage, stop }: Streamed) -> Flow {
        let calls = blocks.iter().filter_map(Block::as_call).count();
        if calls > MAX_CALLS {
            let shown = blocks.into_iter().filter(|block| matches!(block, Block::Text { .. }));
            self.ledger().write(|pen| record_failure(pen, model, shown.collect(), usage));
            let cause =
                format!("the model made {calls} calls in one reply; {MAX_CALLS} is the most");
            return Err(Halt::error(cause).into());
        }
        self.ledger().write(|pen| {
            let calls = record_blocks(pen, blocks);
            pen.append(Entry::Replied {
                model: model.id().into(),
                stop,
                usage,
                cost: model.cost(&usage),
            });
            for call in calls.iter().filter(|_| stop == Some(Stop::Filtered)) {
                let why = "The provider's filter ended this reply, so nothing was run.";
                pen.close_call(call, Outcome::NotStarted, vec![why.into()]);
            }
        });
        match stop {
            None => Err(Exit::Stopped),
            Some(Stop::Filtered) => {
                Err(Halt::error("the provider's content filter ended the reply").into())
            }
            Some(Stop::Length) if calls == 0 => {
                const CUT: &str = "the reply was cut off at the model's output limit";
                self.shared.context.alert(CUT);
                self.end = Halt::new(Reason::Finished, CUT);
                Ok(())
            }
            Some(_) => {
                self.end = Halt::FINISHED;
                Ok(())
            }
        }
    }
}

/// What clients were shown of a request that failed for good is kept, as after an interrupt.
fn record_failure(pen: &mut Pen, model: &Model, shown: Vec<Block>, usage: Usage) {
    if shown.is_empty() {
        return record_failed_attempt(pen, model, usage);
    }
    record_blocks(pen, shown);
    let (model, cost) = (model.id().into(), model.cost(&usage));
    pen.append(Entry::Replied { model, stop: None, usage, cost });
}

/// Returns the ids of the calls. Some servers repeat ids, but here an id names one call for good.
fn record_blocks(pen: &mut Pen, blocks: Vec<Block>) -> Vec<String> {
    let (mut calls, mut ids) = (Vec::new(), HashSet::new());
    for (place, block) in blocks.into_iter().enumerate() {
        match block {
            Block::Call(mut call) => {
                if pen.history.has_call_id(&call.id) || !ids.insert(call.id.clone()) {
                    call.id = format!("call_{:016x}", fastrand::u64(..));
                }
                if let Arguments::Json(json) = &call.arguments
                    && nests_deeper(json, MAX_NESTING)
                {
                    call.arguments = Arguments::Malformed(json.to_string());
                }
                calls.push((place, call));
            }
            block => _ = pen.append(Entry::Block(block)),
        }
    }
    let ids = calls.iter().map(|(_, call)| call.id.clone()).collect();
    calls.into_iter().for_each(|(place, call)| _ = pen.append(Entry::Call { place, call }));
    ids
}
