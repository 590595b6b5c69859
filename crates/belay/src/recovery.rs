//! What is recorded when a pod is opened after its host died.

use crate::event::{Reason, State};
use crate::fold::entry::Entry;
use crate::name::root_of;
use crate::pen::Pen;

impl Pen {
    /// Accounts for what a host that died had under way.
    pub fn recover(&mut self, may_carry_on: bool) {
        if self.carries_on && !may_carry_on {
            self.append(Entry::CarryOn(false));
        }
        for id in Vec::from_iter(self.jobs.running().map(|job| job.id)) {
            self.end_job(id, "was lost when its host died, and has no exit status", Some(""), true);
        }
        for child in Vec::from_iter(self.children.open().map(|child| child.name.clone())) {
            self.child_stopped(&child);
        }
        if self.status == State::Running {
            let pod = self.name().to_owned();
            self.set_paused_with(root_of(&pod));
            self.lose_calls();
            if self.cancelling {
                self.give_up();
            }
            let cause = Some("the host died in mid-turn".to_owned());
            self.set_status(State::Paused, Some(Reason::Error), cause.clone());
            self.append(Entry::TurnEnd { turn: self.turn, reason: Reason::Error, cause });
            match may_carry_on {
                true => _ = self.append(Entry::CarryOn(true)),
                false => self.report_turn(),
            }
        }
    }
}
