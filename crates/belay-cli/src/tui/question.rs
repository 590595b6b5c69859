//! A pod's question, as it is put to the user.

use belay::{Approval, EventKind, Method};

use super::menu::Choice;
use super::records;
use super::render::Line;
use super::render::blocks::{Call, Fit};
use super::render::style::{BOLD, DIM, PLAIN, WARN};
use crate::home::Store;

#[derive(Clone, PartialEq)]
pub struct Question {
    /// The pod whose call waits.
    pub pod: String,
    pub asked: Approval,
}

impl Question {
    /// A question that was heard from `pod`, which may only have passed it on.
    pub fn new(pod: &str, asked: Approval) -> Self {
        Self { pod: belay::asker_of(&asked.id).unwrap_or(pod).into(), asked }
    }

    /// All that there is to approve, with nothing folded: the command, or the diff.
    pub async fn lines(&self, store: &Store, viewer: &str) -> Vec<Line> {
        let mut text = self.asked.question.lines();
        let who = if self.pod == viewer { String::new() } else { format!("{}: ", self.pod) };
        let title = Line::marked("? ", WARN.bold()).and(who, DIM);
        let mut lines = vec![title.and(text.next().unwrap_or_default(), BOLD)];
        lines.extend(text.map(|line| Line::marked("  ", PLAIN).and(line, PLAIN)));
        match self.call(store).await {
            Some(call) => lines.extend(call.change(Fit::Whole)),
            None => lines.push(
                Line::marked("  ", PLAIN).and("The call is further back: ctrl-o shows it.", DIM),
            ),
        }
        lines
    }

    async fn call(&self, store: &Store) -> Option<Call> {
        let events = records::tail(store, &self.pod).await.ok()?.events;
        events.into_iter().rev().find_map(|event| match event.kind {
            EventKind::ToolCall { id, name, arguments } if id == self.asked.call => {
                Some(Call { name, arguments })
            }
            _ => None,
        })
    }

    pub fn choices(&self) -> Vec<Choice<Method>> {
        let approve = |always| Method::Approve { id: self.asked.id.clone(), always };
        let always = |rule: &String| Choice::new("Always", rule, approve(true)).on('a');
        let yes = Choice::new("Yes", "", approve(false)).on('y');
        let no = Choice::new("No", "", self.refusal(None)).on('n');
        [yes].into_iter().chain(self.asked.rule.as_ref().map(always)).chain([no]).collect()
    }

    pub fn refusal(&self, reason: Option<String>) -> Method {
        Method::Deny { id: self.asked.id.clone(), reason }
    }
}
