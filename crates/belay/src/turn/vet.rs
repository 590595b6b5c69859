//! Decides whether a call may run: its name, its arguments, the hooks, and whoever they ask.

use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use belay_call::{Claim, Task, Verdict};
use belay_model::{Arguments, ToolCall};
use serde_json::Value;

use super::Turn;
use crate::event::Approval;
use crate::fold::Fold;
use crate::fold::entry::{Answer, Entry};
use crate::hooks::{Call, OnCall};
use crate::name::parent_of;
use crate::tool::{AnyTool, Output};
use crate::util::{MAX_NESTING, clip, lock};

pub(super) enum Vetted {
    Run(Task<Output>, Claim),
    Intercepted(anyhow::Result<Verdict<Output>>),
}

impl Turn {
    /// Also gives the call as the hooks left it.
    pub(super) async fn vet(&self, call: ToolCall) -> (Call, Vetted) {
        let (arguments, whole) = match call.arguments {
            Arguments::Json(arguments) => (arguments, Ok(())),
            Arguments::Malformed(raw) => (Value::Null, Err(malformed(&raw))),
            Arguments::CutOff(_) => (Value::Null, Err(anyhow!(CUT_OFF))),
        };
        let (pod, arguments) = (self.shared.context.clone(), Arc::new(arguments));
        let mut call = Call { pod, id: call.id, name: call.name, arguments };
        let vetted = match whole {
            Ok(()) => self.consult(&mut call).await,
            Err(error) => Err(error),
        };
        (call, vetted.unwrap_or_else(|error| Vetted::Intercepted(Err(error))))
    }

    async fn consult(&self, call: &mut Call) -> anyhow::Result<Vetted> {
        let tool = self.find_tool(&call.name)?;
        let mut prepared = tool.prepare(&call.arguments)?;
        for hook in &self.shared.hooks.call {
            let decision = hook.run(call.clone()).await;
            let verdict = match decision.context("A hook failed, so nothing was run")? {
                OnCall::Allow => continue,
                OnCall::Edit(arguments) => {
                    prepared = tool.prepare(&arguments).context("A hook changed the arguments")?;
                    call.arguments = Arc::new(arguments);
                    continue;
                }
                OnCall::Answer(output) => Verdict::Answer(output),
                OnCall::Deny(reason) => {
                    Verdict::Deny(format!("Denied by the host's rules: {reason}"))
                }
                OnCall::Ask { question, rule } => {
                    match self.ask_user(&call.id, question, rule).await? {
                        Answer::Once | Answer::Always => continue,
                        Answer::Deny(None) => Verdict::Deny("Denied by the user.".into()),
                        Answer::Deny(Some(why)) => {
                            Verdict::Deny(format!("Denied, as the user did not approve: {why}"))
                        }
                    }
                }
            };
            return Ok(Vetted::Intercepted(Ok(verdict)));
        }
        Ok(Vetted::Run(prepared.0, prepared.1))
    }

    fn find_tool(&self, name: &str) -> anyhow::Result<AnyTool> {
        let registry = lock(&self.shared.context.registry);
        if let Some(tool) = registry.tools().find(|tool| tool.spec().name == name) {
            return Ok(tool.clone());
        }
        let names: Vec<_> = registry.tools().map(|tool| tool.spec().name.as_str()).collect();
        bail!("There is no tool named {:?}. The tools are: {}.", clip(name, 200), names.join(", "))
    }

    /// A question that was asked before a pause or a restart is the same question, with its answer.
    async fn ask_user(
        &self,
        call: &str,
        question: String,
        rule: Option<String>,
    ) -> anyhow::Result<Answer> {
        let asked = |fold: &Fold| {
            let mut questions = fold.history.open_call(call)?.questions.iter();
            questions
                .find(|(asked, _)| asked.question == question)
                .map(|(_, answer)| answer.clone())
        };
        let granted = |fold: &Fold| rule.as_ref().is_some_and(|rule| fold.grants.contains(rule));
        self.ledger().write(|pen| {
            if asked(pen).is_none() && !granted(pen) {
                // Ancestors repeat a child's questions, so its ids are its own in the whole tree.
                let asker = parent_of(pen.name()).map(|_| format!("{}:", pen.name()));
                let (id, call) =
                    (format!("{}{}", asker.unwrap_or_default(), pen.seq + 1), call.into());
                let (question, rule) = (question.clone(), rule.clone());
                pen.append(Entry::Asked(Approval { id, call, question, rule }));
            }
        });
        let answer =
            |fold: &Fold| asked(fold).flatten().or(granted(fold).then_some(Answer::Always));
        Ok(self.ledger().until(answer).await?)
    }
}

const CUT_OFF: &str = "Your reply reached its length limit before these arguments ended, so nothing \
                       was run. Make the call again, or do the work in smaller calls.";

fn malformed(raw: &str) -> anyhow::Error {
    let fault = match belay_model::parse_json(raw) {
        Ok(Value::Object(_)) => format!("nest more than {MAX_NESTING} levels deep"),
        Ok(_) => "are not a JSON object".into(),
        Err(error) => format!("are not a JSON object ({error})"),
    };
    anyhow!("The arguments {fault}, so nothing was run. You sent: {}", clip(raw, 500))
}
