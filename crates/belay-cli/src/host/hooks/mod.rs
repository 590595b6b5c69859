//! The hook commands of a config, over the library's hooks.

mod command;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use anyhow::{Result, bail};
use belay::hooks::{
    Call, CallResult, FinalReply, OnCall, OnPrompt, OnRequest, OnResult, OnTurnEnd, Prompt, Request,
};
use belay::model::Part;
use belay::{Builder, PodContext};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use self::command::Launcher;
use self::command::Said;
use crate::config::{Hook, Moment};

/// How often in a row a hook may keep a turn from ending.
const MAX_ROUNDS: u32 = 20;

/// Add them before the policy, so that it judges a call as they leave it.
pub fn install(builder: Builder, hooks: Vec<Hook>, launcher: Launcher) -> Builder {
    let launcher = Arc::new(launcher);
    hooks.into_iter().fold(builder, |builder, hook| {
        let on = hook.on;
        let hook = Arc::new(Installed { hook, launcher: launcher.clone(), rounds: 0.into() });
        match on {
            Moment::Prompt => builder.on_prompt_submit(move |prompt| hook.clone().prompt(prompt)),
            Moment::BeforeRequest => {
                builder.before_request(move |request| hook.clone().request(request))
            }
            Moment::BeforeCall => builder.before_call(move |call| hook.clone().call(call)),
            Moment::AfterCall => builder.after_call(move |result| hook.clone().result(result)),
            Moment::TurnEnd => builder.at_turn_end(move |reply| hook.clone().turn_end(reply)),
        }
    })
}

struct Installed {
    hook: Hook,
    launcher: Arc<Launcher>,
    rounds: AtomicU32,
}

/// Declares what a hook may print at one moment: an object with one of these keys.
macro_rules! answers {
    ($($key:ident($value:ty)),*) => {
        #[derive(Deserialize)]
        #[serde(rename_all = "lowercase")]
        enum Answer { $($key($value)),* }
    };
}

impl Installed {
    /// `None` if it has nothing to say. An objection by exit status becomes `objection`.
    async fn ask<A: DeserializeOwned>(
        &self,
        pod: &PodContext,
        facts: Value,
        objection: fn(String) -> A,
    ) -> Result<Option<A>> {
        let mut input =
            json!({"event": self.hook.on, "pod": pod.name(), "folder": self.launcher.folder});
        if let (Value::Object(input), Value::Object(facts)) = (&mut input, facts) {
            input.extend(facts);
        }
        let said = self.launcher.run(&self.hook, format!("{input}\n")).await;
        let answer = said.and_then(|said| match said {
            Said::Objection(why) => Ok(Some(objection(why))),
            Said::Printed(text) => read_answer(&text),
        });
        answer.map_err(|why| {
            let why = why.context(format!("the hook `{}`", self.hook.command));
            pod.alert(format!("{why:#}"));
            why
        })
    }

    async fn prompt(self: Arc<Self>, Prompt { pod, text, .. }: Prompt) -> Result<OnPrompt> {
        answers!(Text(String), Add(String), Deny(String));
        Ok(match self.ask(&pod, json!({ "text": text }), Answer::Deny).await? {
            None => OnPrompt::Accept,
            Some(Answer::Text(text)) if text.trim().is_empty() => bail!("the hook left no text"),
            Some(Answer::Text(text)) => OnPrompt::Rewrite(text),
            Some(Answer::Add(text)) => OnPrompt::Add(Vec::from_iter(unless_blank(text))),
            Some(Answer::Deny(why)) => OnPrompt::Cancel(why),
        })
    }

    async fn request(self: Arc<Self>, Request { pod, model, .. }: Request) -> Result<OnRequest> {
        answers!(Add(String), Pause(String));
        Ok(match self.ask(&pod, json!({ "model": model }), Answer::Pause).await? {
            None => OnRequest::Send,
            Some(Answer::Add(text)) => unless_blank(text).map_or(OnRequest::Send, OnRequest::Add),
            Some(Answer::Pause(why)) => OnRequest::Pause(why),
        })
    }

    async fn call(self: Arc<Self>, call: Call) -> Result<OnCall> {
        answers!(Arguments(Value), Output(String), Ask(String), Deny(String));
        if !self.hook.covers(&call.name) {
            return Ok(OnCall::Allow);
        }
        Ok(match self.ask(&call.pod, facts_of(&call), Answer::Deny).await? {
            None => OnCall::Allow,
            Some(Answer::Arguments(arguments)) => OnCall::Edit(arguments),
            Some(Answer::Output(text)) => OnCall::Answer(text.into()),
            Some(Answer::Ask(question)) => OnCall::Ask { question, rule: None },
            Some(Answer::Deny(why)) => OnCall::Deny(why),
        })
    }

    async fn result(
        self: Arc<Self>,
        CallResult { call, outcome, mut output, .. }: CallResult,
    ) -> Result<OnResult> {
        answers!(Output(String), Add(String), Pause(String));
        if !self.hook.covers(&call.name) {
            return Ok(OnResult::Keep);
        }
        let texts = output.0.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            Part::Image(_) => None,
        });
        let mut facts = facts_of(&call);
        facts["outcome"] = json!(outcome);
        facts["output"] = Vec::from_iter(texts).join("\n").into();
        Ok(match self.ask(&call.pod, facts, Answer::Add).await? {
            None => OnResult::Keep,
            Some(Answer::Output(text)) => OnResult::Replace(text.into()),
            Some(Answer::Add(text)) => {
                output
                    .0
                    .extend(unless_blank(text).map(|text| format!("\nA hook adds: {text}").into()));
                OnResult::Replace(output)
            }
            Some(Answer::Pause(why)) => OnResult::Pause(why),
        })
    }

    async fn turn_end(
        self: Arc<Self>,
        FinalReply { pod, answer, .. }: FinalReply,
    ) -> Result<OnTurnEnd> {
        answers!(Add(String));
        let round = self.rounds.swap(0, Relaxed);
        let said = self.ask(&pod, json!({"answer": answer, "round": round}), Answer::Add).await?;
        match said.and_then(|Answer::Add(text)| unless_blank(text)) {
            None => Ok(OnTurnEnd::Finish),
            Some(_) if round >= MAX_ROUNDS => {
                bail!("`{}` still objects after {MAX_ROUNDS} rounds", self.hook.command)
            }
            Some(text) => {
                self.rounds.store(round + 1, Relaxed);
                Ok(OnTurnEnd::GoOn(text))
            }
        }
    }
}

fn facts_of(call: &Call) -> Value {
    json!({"id": call.id, "tool": call.name, "arguments": call.arguments})
}

/// Providers refuse an empty message.
fn unless_blank(text: String) -> Option<String> {
    (!text.trim().is_empty()).then_some(text)
}

/// The answer begins at the first line that begins with `{`. What a formatter or a linter prints
/// before that is none, but one that cannot be read may have been a denial.
fn read_answer<A: DeserializeOwned>(printed: &str) -> Result<Option<A>> {
    let lines = printed.trim_start_matches('\u{feff}').split_inclusive('\n');
    let json: String = lines.skip_while(|line| !line.trim_start().starts_with('{')).collect();
    if json.is_empty() {
        return Ok(None);
    }
    let read = match serde_json::from_str::<serde_json::Map<_, _>>(&json) {
        Ok(keys) if keys.is_empty() => return Ok(None),
        Ok(keys) if keys.len() > 1 => bail!("its answer must have one key, and has {}", keys.len()),
        keys => keys.and_then(|keys| serde_json::from_value(keys.into())),
    };
    read.map(Some).map_err(|why| anyhow::anyhow!("its answer cannot be read: {why}"))
}
