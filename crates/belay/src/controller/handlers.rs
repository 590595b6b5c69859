//! What each method does. A handler never awaits, and never runs a turn.

use belay_model::Model;
use serde_json::{Map, Value};
use tokio::sync::oneshot;

use super::PodController;
use super::table::Signal;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{PodEvent, Reason, State};
use crate::fold::entry::{Answer, Entry, Item, ItemKind};
use crate::fold::inbox::check_room;
use crate::jobs::Stopper;
use crate::kin::notice;
use crate::mail::notification;
use crate::method::{Done, Method};
use crate::name::check_name;
use crate::order::{Ack, Awaited, Directive, Envelope, Order};
use crate::pen::Pen;
use crate::status::Ending;

/// How many entries may wait for a journal that fails, before input is refused outright.
const MAX_UNWRITTEN: usize = 1000;

pub(super) enum Handled {
    Now(Ack),
    /// A stop is answered when the turn has ended.
    WhenSettled(Ack),
}

impl PodController {
    pub(super) fn on_order(&mut self, envelope: Option<Envelope>) {
        let Some(Envelope { order, reply }) = envelope else { return self.leave() };
        let ledger = self.shared.ledger().clone();
        let handled = match order {
            Order::Configure(patch, model) => self.configure(&patch, model),
            Order::Method(Method::Configure(patch)) => self.configure(&patch, None),
            Order::Method(Method::StopJob { id }) => {
                self.shared.context.jobs.interrupt(id, Stopper::User).map(now)
            }
            Order::Prompt(item) => ledger.write(|pen| self.prompt(pen, item)),
            Order::Directive(directive) => ledger.write(|pen| self.obey(pen, directive)),
            Order::Mail(letters) => ledger.write(|pen| {
                pen.take_mail(letters);
                self.signal(pen, Signal::Inbox).map(now)
            }),
            Order::Method(method) => ledger.write(|pen| self.method(pen, method)),
        };
        match handled {
            Ok(Handled::Now(ack)) => self.replies.push((reply, ack)),
            Ok(Handled::WhenSettled(ack)) => {
                self.settling.retain(|(earlier, _)| !earlier.is_closed());
                self.settling.push((reply, ack));
            }
            Err(error) => _ = reply.send(Err(error)),
        }
    }

    pub(super) fn method(&mut self, pen: &mut Pen, method: Method) -> Result<Handled> {
        match method {
            Method::Notify { text, key } => self.notify(pen, notification(text, key)?),
            Method::PodEvent { child, event, key } => self.pod_event(pen, child, event, key),
            Method::Compact {} => self.notify(pen, Item::new(ItemKind::Compact, String::new())),
            Method::Resume {} => self.resume(pen, self.own_name()),
            Method::Pause { gentle } => self.pause(pen, self.own_name(), gentle),
            Method::Cancel { turn: Some(turn), .. } if !is_current(pen, turn) => {
                Err(Error::not_found(format!("turn {turn} is neither running nor paused")))
            }
            Method::Cancel { call: Some(call), .. } => self.cancel_call(pen, call),
            Method::Cancel { .. } => self.cancel(pen),
            Method::Shutdown {} => self.shut_down_by_itself(pen),
            Method::Withdraw { input } => self.withdraw(pen, input),
            Method::Approve { ref id, always: false } => {
                self.answer(pen, id, Answer::Once, &method)
            }
            Method::Approve { ref id, always: true } => {
                self.answer(pen, id, Answer::Always, &method)
            }
            Method::Deny { ref id, ref reason } => {
                self.answer(pen, id, Answer::Deny(reason.clone()), &method)
            }
            // These only keep their place in the order: the handle does the rest.
            Method::Status {} | Method::Wait {} | Method::Open { .. } => Ok(now(())),
            Method::Run(_)
            | Method::Configure(_)
            | Method::StopJob { .. }
            | Method::Collect {}
            | Method::Subscribe { .. } => Err(Error::invalid("that method needs a socket")),
        }
    }

    /// Whether the inbox takes `item`, which it does not if it has seen its key.
    fn admits(&self, pen: &Pen, item: &Item) -> Result<bool> {
        if pen.inbox.has_seen(item.key.as_ref()) {
            return Ok(false);
        }
        if pen.unwritten() > MAX_UNWRITTEN && self.shared.ledger().is_failing() {
            let journal = self.shared.ledger().journal.name();
            return Err(Error::storage(format!("{journal} cannot be written")));
        }
        check_room(item, pen.inbox.len(), pen.inbox.bytes()).map(|()| true)
    }

    pub(super) fn prompt(&mut self, pen: &mut Pen, item: Item) -> Result<Handled> {
        let (ItemKind::Prompt(mode), true) = (item.kind.clone(), self.admits(pen, &item)?) else {
            return Ok(Handled::Now(Ack {
                ending: item.key.map(Awaited::Repeated),
                ..Ack::default()
            }));
        };
        let input = pen.inbox.next_id();
        self.signal(pen, Signal::Run { input, mode })?;
        pen.enqueue(item);
        pen.remind_of_paused_children();
        let (waiter, ending) = oneshot::channel();
        self.prompts.push((input, waiter));
        let done = Done { input: Some(input), ..Done::default() };
        Ok(Handled::Now(Ack { done, ending: Some(Awaited::Told(ending)), ..Ack::default() }))
    }

    fn notify(&mut self, pen: &mut Pen, item: Item) -> Result<Handled> {
        let input = self.admits(pen, &item)?.then(|| pen.enqueue(item));
        self.signal(pen, Signal::Inbox)?;
        Ok(Handled::Now(Ack { done: Done { input, ..Done::default() }, ..Ack::default() }))
    }

    fn pod_event(
        &mut self,
        pen: &mut Pen,
        child: String,
        event: PodEvent,
        key: Option<String>,
    ) -> Result<Handled> {
        check_name(&child)?;
        let notice = notice(&child, &event);
        let item = notice.clone().unwrap_or_else(|| Item::notification("", String::new()));
        if !self.admits(pen, &Item { key: key.clone(), ..item })? {
            return Ok(now(()));
        }
        pen.hear(&child, event, key, None);
        notice.map_or(Ok(now(())), |item| self.notify(pen, item))
    }

    fn answer(&self, pen: &mut Pen, id: &str, answer: Answer, method: &Method) -> Result<Handled> {
        let unknown = Error::not_found(format!("no question {id:?} is open"));
        if pen.history.open_questions().any(|question| question.id == id) {
            Ok(now(pen.append(Entry::Answered { id: id.into(), answer })))
        } else if pen.children.questions.iter().any(|(_, question)| question.id == id) {
            Ok(self.here_or_below(Err(unknown), &Directive::Answer(method.clone())))
        } else {
            Err(unknown)
        }
    }

    /// With no intent on record a call cannot commit, and this lock keeps it from getting one.
    fn cancel_call(&mut self, pen: &mut Pen, call: String) -> Result<Handled> {
        let open = pen.history.open_call(&call);
        match open.map(|open| open.intended) {
            None => return Err(Error::not_found(format!("no call {call:?} is under way"))),
            Some(true) => {}
            Some(false) => pen.skip_call(&call),
        }
        self.brake.cancel_call(call);
        Ok(now(()))
    }

    fn withdraw(&mut self, pen: &mut Pen, input: u64) -> Result<Handled> {
        if pen.compacting == Some(input) && pen.status == State::Running {
            return Err(Error::new(ErrorKind::WrongState, "that compaction has begun: cancel it"));
        }
        let retractable = pen.history.retractable(input).filter(|_| pen.status != State::Running);
        let (text, entry) = match (pen.inbox.get(input), retractable) {
            (Some(item), _) => (item.text.clone(), Entry::Withdrawn { input }),
            (None, Some(text)) => (text.into(), Entry::Retracted { input }),
            (None, None) => return Err(Error::not_found(format!("the inbox has no item {input}"))),
        };
        let seq = pen.append(entry);
        for (_, waiter) in self.prompts.extract_if(.., |(waiting, _)| *waiting == input) {
            let cause = Some("it was withdrawn".into());
            let _ = waiter.send((Ending::without_answer(pen.turn, Reason::Cancelled, cause), seq));
        }
        let done = Done { text: Some(text), ..Done::default() };
        Ok(Handled::Now(Ack { done, ..Ack::default() }))
    }

    fn configure(&mut self, patch: &Map<String, Value>, model: Option<Model>) -> Result<Handled> {
        let ledger = self.shared.ledger();
        let before = ledger.read(|fold| fold.settings.clone());
        let settings = before.patched(patch)?;
        let model = match (model, &self.configurer) {
            (Some(model), _) => model,
            (None, _) if settings.host == before.host => self.shared.model(),
            (None, Some(configurer)) => belay_call::Panic::catch(|| configurer(&settings))
                .unwrap_or_else(|panic| Err(panic.into()))
                .map_err(|error| Error::invalid(format!("{error:#}")))?,
            (None, None) => return Err(Error::invalid("this pod's host lets only limits be set")),
        };
        settings.check(&model)?;
        ledger.write(|pen| {
            self.shared.configure(model, &settings);
            pen.append(Entry::Settings(Box::new(settings)));
        });
        Ok(now(()))
    }
}

pub(super) fn now<T>(_: T) -> Handled {
    Handled::Now(Ack::default())
}

fn is_current(pen: &Pen, turn: u64) -> bool {
    turn == pen.turn && (pen.status == State::Running || pen.history.owed)
}
