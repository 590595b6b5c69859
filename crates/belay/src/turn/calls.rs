//! Runs a reply's calls as a group, and records each result as it comes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use belay_call::{Claim, Group, Handle, Label, Late, Report, Task, Verdict};
use futures_util::StreamExt;

use super::tell::{bounded, tell};
use super::vet::Vetted;
use super::{Flow, Halt, Turn};
use crate::event::{EventKind, Outcome, Reason};
use crate::fold::entry::{Entry, Item, text_of};
use crate::hooks::{Call, CallResult, OnResult};
use crate::ledger::Ledger;
use crate::tool::{Excerpt, Output};
use crate::util::lock;

/// How much of what an interrupted call had printed the model is shown.
const PRINTED: usize = 16 << 10;

struct Member {
    call: Call,
    printed: Arc<Mutex<Excerpt>>,
}

impl Turn {
    /// After a stop, the calls that had not committed stay open, for a Resume to run.
    pub(super) async fn run_calls(&mut self) -> Flow {
        let (mut group, mut members) = (Group::new(self.shared.parallel_calls), Vec::new());
        let mut handles = BTreeMap::new();
        for (call, vetted) in self.vet_all().await? {
            let member = Member { call, printed: Arc::new(Mutex::new(Excerpt::new(PRINTED))) };
            let (task, claim) = self.equip(&member, vetted);
            handles.insert(member.call.id.clone(), task.handle());
            group.push_claiming(task, claim);
            members.push(member);
        }
        if members.is_empty() {
            return Ok(());
        }
        self.brake.enrol(group.handle(), handles)?;

        let pause = Mutex::new(None);
        let finish = |(index, report)| self.finish(&members[index], report, &pause);
        group.for_each_concurrent(None, finish).await;
        if let Some(reason) = lock(&pause).take() {
            return Err(Halt::new(Reason::Paused, reason).into());
        }
        self.brake.check()?;
        self.guard_against_loops()
    }

    /// In order, and all before any runs: a stop meanwhile leaves nothing half done.
    async fn vet_all(&self) -> Flow<Vec<(Call, Vetted)>> {
        let open = self
            .read(|fold| Vec::from_iter(fold.history.open_calls().map(|open| open.call.clone())));
        let mut vetted = Vec::new();
        for call in open {
            let id = call.id.clone();
            let cancelled_alone =
                self.ledger().until(|fold| fold.history.open_call(&id).is_none().then_some(()));
            let vetting = async {
                tokio::select! {
                    biased;
                    _ = cancelled_alone => None,
                    vetted = self.vet(call) => Some(vetted),
                }
            };
            vetted.extend(self.brake.unless_stopped(vetting).await?);
        }
        Ok(vetted)
    }

    fn equip(&self, Member { call, printed }: &Member, vetted: Vetted) -> (Task<Output>, Claim) {
        let (ledger, id) = (self.ledger().clone(), call.id.clone());
        let (task, claim) = match vetted {
            Vetted::Run(task, claim) => {
                (task.guard(move |call| record_intent(ledger, id, call)), claim)
            }
            Vetted::Intercepted(verdict) => {
                let never_run = Task::plain(async { Ok(Output::default()) });
                (never_run.guard(|_| async { verdict }), Claim::Free)
            }
        };
        let label = Label {
            id: self.read(|fold| format!("{}-{}", fold.uid, call.id)).into(),
            name: call.name.as_str().into(),
            arguments: Some(call.arguments.clone()),
            model: Some(self.shared.model().id().into()),
        };
        let (feed, id, printed) = (self.ledger().feed.clone(), call.id.clone(), printed.clone());
        let on_output = move |text: &str| {
            lock(&printed).push(text.as_bytes());
            feed.live(EventKind::ToolOutput { id: id.clone(), text: Excerpt::of(text, PRINTED) });
        };
        (task.label(label).grace(self.shared.grace).on_output(on_output), claim)
    }

    async fn finish(
        &self,
        member: &Member,
        mut report: Report<Output>,
        pause: &Mutex<Option<String>>,
    ) {
        let late = report.late.take();
        let (outcome, output) = tell(report, &lock(&member.printed));
        if outcome == Outcome::NotStarted && self.brake.check().is_err() {
            return;
        }
        let mut result = CallResult { call: member.call.clone(), outcome, output };
        // After a stop the hooks get the grace. The outcome is recorded whatever they do.
        tokio::select! {
            biased;
            reason = self.review(&mut result) => if let Some(reason) = reason {
                lock(pause).get_or_insert(reason);
                self.brake.coast();
            },
            () = self.brake.grace_over(self.shared.grace) => withhold(&mut result, "a hook was cut short"),
        }
        self.ledger().write(|pen| pen.close_call(&member.call.id, outcome, bounded(result.output)));
        if let Some(late) = late {
            tokio::spawn(record_late(self.ledger().clone(), member.call.clone(), late));
        }
    }

    /// Gives the reason to pause, if a hook has one.
    async fn review(&self, result: &mut CallResult) -> Option<String> {
        for hook in &self.shared.hooks.result {
            match hook.run(result.clone()).await {
                Ok(OnResult::Keep) => {}
                Ok(OnResult::Replace(output)) => result.output = output,
                Ok(OnResult::Pause(reason)) => return Some(reason),
                Err(error) => {
                    withhold(result, &format!("a hook failed: {error:#}"));
                    break;
                }
            }
        }
        None
    }
}

/// For output that a hook has not passed: the hook may be there to redact.
fn withhold(result: &mut CallResult, because: &str) {
    let outcome = result.outcome;
    result.output =
        format!("This call ended as `{outcome}`, but its output is withheld, as {because}").into();
}

/// Keeps the window shut until the intent is durable. The entry is appended at spawn, not at the
/// first poll, so that it shares a transaction with the reply.
fn record_intent(
    ledger: Arc<Ledger>,
    id: String,
    call: Handle,
) -> impl Future<Output = anyhow::Result<Verdict<Output>>> {
    let intent = ledger.write(|pen| {
        if pen.history.open_call(&id).is_none() {
            call.interrupt();
        }
        (!call.interrupted()).then(|| pen.append(Entry::Intent { call: id }))
    });
    async move {
        // An interrupted call cannot commit, so it may be entered, for its cleanup to run.
        tokio::select! {
            () = ledger.durable(intent.unwrap_or(0)) => {}
            () = call.until_interrupted() => {}
        }
        Ok(Verdict::Allow)
    }
}

/// What an abandoned call comes to goes with the next turn: a cancel's echo wakes nobody.
async fn record_late(ledger: Arc<Ledger>, Call { id, name, .. }: Call, late: Late<Output>) {
    let Some(report) = late.wait().await else { return };
    let (outcome, output) = tell(report, &Excerpt::new(0));
    let output = text_of(&bounded(output));
    let text = format!(
        "The call {id} of `{name}`, which was left running, ended as `{outcome}`: {output}"
    );
    ledger.write(|pen| {
        pen.enqueue(Item { held: true, ..Item::notification("abandoned call", text) })
    });
}
