//! Keeps a pod's parent informed of all that it writes.

use std::sync::atomic::Ordering::Relaxed;

use super::Ledger;
use crate::event::Standing;
use crate::fold::Fold;
use crate::pen::Pen;

impl Ledger {
    /// Keeps the parent informed from now on.
    pub fn link_up(&self, pen: &mut Pen) {
        self.linked.store(true, Relaxed);
        self.inform_parent(pen);
    }

    /// Ends that. Once this returns, no news of this pod is on its way.
    pub fn unlink(&self) {
        self.read(|_| self.linked.store(false, Relaxed));
    }

    /// A parent also waits for reports that are on their way, unless they cannot be written.
    pub fn standing(&self, fold: &Fold) -> Standing {
        let mut standing = fold.standing(&self.pod);
        standing.busy |= !fold.outbox.reports.is_empty() && !self.is_failing();
        standing
    }

    pub(super) fn inform_parent(&self, pen: &mut Pen) {
        let Some(parent) = self.parent.as_ref().filter(|_| self.linked.load(Relaxed)) else {
            return;
        };
        let durable = self.feed.published();
        parent.write(|above| {
            let (was_quiet, items) = (above.is_quiet(), above.inbox.len());
            while let Some(report) = pen.next_report(durable) {
                above.take_report(&self.pod, report);
            }
            above.relay_questions(&self.pod, Some(pen));
            above.update_child(&self.pod, self.standing(pen));
            if (was_quiet, items) != (above.is_quiet(), above.inbox.len()) {
                parent.attention.notify_one();
            }
        });
    }
}
