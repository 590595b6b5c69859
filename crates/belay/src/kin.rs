//! How a child's news enters its parent's journal.
//!
//! Locks are only ever taken upwards, a child's and then its parent's. A child's standing is
//! mirrored within the write that changes it, so a pod's own fold is true for its whole subtree.

use crate::event::{Child, PodEvent, Reason, Standing, State};
use crate::fold::children::Report;
use crate::fold::entry::{Entry, Item};
use crate::fold::{FROM_CHILD, Fold};
use crate::name::{is_within, parent_of};
use crate::pen::Pen;
use crate::tool::Excerpt;

/// How much of a child's answer its parent is told.
const MAX_ANSWER: usize = 16 << 10;

/// What the model is told of a child's report, if anything.
pub(crate) fn notice(child: &str, event: &PodEvent) -> Option<Item> {
    let text = match event {
        PodEvent::TurnEnded { reason: Reason::Finished, answer } => {
            format!("finished its turn, and answered:\n{answer}")
        }
        PodEvent::TurnEnded { .. } => "was cancelled, and its work is unfinished.".into(),
        PodEvent::Errored { cause } => format!("is paused: {cause}"),
        PodEvent::ShutDown => "was shut down.".into(),
        PodEvent::ScopeSubDelegated { .. } => return None,
    };
    Some(Item::notification(format!("{FROM_CHILD}{child}"), format!("The pod {child} {text}")))
}

impl Pen {
    /// Leaves a report, which the parent gets once it is durable.
    pub fn report(&mut self, event: PodEvent, since: u64) {
        if parent_of(self.name()).is_some() {
            self.append(Entry::Report { event, since });
        }
    }

    /// Reports how the latest turn ended. A pause is no end of the work.
    pub fn report_turn(&mut self) {
        let Some(ended) = &self.last_turn else { return };
        let event = match ended.reason {
            Reason::Paused => return,
            Reason::Limit | Reason::Error => {
                PodEvent::Errored { cause: ended.cause.clone().unwrap_or_default() }
            }
            reason => {
                PodEvent::TurnEnded { reason, answer: Excerpt::of(&ended.answer, MAX_ANSWER) }
            }
        };
        self.report(event, self.obeyed_at_turn_start);
    }

    /// Records a report. That has its side effects, and sends a change of scope on upwards.
    pub fn hear(&mut self, child: &str, event: PodEvent, key: Option<String>, entry: Option<u64>) {
        if matches!(event, PodEvent::ScopeSubDelegated { .. }) {
            self.report(event.clone(), self.obeyed);
        }
        self.append(Entry::Reported { child: child.into(), event, key, entry });
    }

    /// Takes a report of a hosted child. No cap refuses it, and if it tells of work from before a
    /// Cancel, it starts no turn.
    pub fn take_report(&mut self, child: &str, Report { seq, event, since }: Report) {
        let notice = notice(child, &event);
        self.hear(child, event, None, (seq > 0).then_some(seq));
        if let Some(item) = notice {
            self.enqueue(Item { held: since != self.last_cancel, ..item });
        }
    }

    /// Records how a child stands, if that is news.
    pub fn update_child(&mut self, name: &str, standing: Standing) {
        let known = self.children.get(name).filter(|known| known.standing != standing);
        if let Some(known) = known {
            self.append(Entry::Child(Box::new(Child { standing, ..known.clone() })));
        }
    }

    /// Repeats here the questions that are open in a child's subtree, and their ends.
    pub fn relay_questions(&mut self, name: &str, child: Option<&Fold>) {
        let open = || child.into_iter().flat_map(|child| child.questions(name));
        let relayed = self.children.questions.iter().filter(|(pod, _)| is_within(pod, name));
        let relayed = Vec::from_iter(relayed.map(|(pod, asked)| (pod.clone(), asked.id.clone())));
        for (pod, asked) in open() {
            if relayed.iter().all(|(_, id)| *id != asked.id) {
                self.append(Entry::AskedBelow { pod: pod.into(), approval: asked.clone() });
            }
        }
        for (pod, id) in relayed {
            if open().all(|(_, asked)| asked.id != id) {
                let allowed = child.is_some_and(|child| child.last_allowed.as_ref() == Some(&id));
                self.append(Entry::AnsweredBelow { pod, id, allowed });
            }
        }
    }

    /// Notes that nobody hosts the child now.
    pub fn child_stopped(&mut self, name: &str) {
        let Some(Child { standing, .. }) = self.children.get(name) else { return };
        self.update_child(
            name,
            Standing { status: State::Stopped, busy: false, ..standing.clone() },
        );
    }

    /// Tells the model, once for each pause, of children that wait for a Resume which has not come.
    pub fn remind_of_paused_children(&mut self) {
        let waits = |child: &&Child| child.standing.paused_with.is_some();
        let reminder = |Child { name, standing, .. }: &Child| {
            let text = format!("The pod {name} is paused. A message to it sets it going again.");
            let key = Some(format!("pod {name} paused in turn {}", standing.turn));
            Item { key, held: true, ..Item::notification(format!("{FROM_CHILD}{name}"), text) }
        };
        for item in Vec::from_iter(self.children.open().filter(waits).map(reminder)) {
            if !self.inbox.has_seen(item.key.as_ref()) {
                self.enqueue(item);
            }
        }
    }
}
