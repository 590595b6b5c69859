//! One budget for a tree: a pod's limits count all that it and its descendants spend.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use belay_model::Model;

use super::Ledger;
use crate::fold::Fold;

/// Leave to make one request, which counts against a limit of steps until it is dropped.
pub(crate) struct Step(Arc<Ledger>);

impl Drop for Step {
    fn drop(&mut self) {
        self.0.steps_in_flight.fetch_sub(1, Relaxed);
        self.0.wake_waiters();
    }
}

impl Ledger {
    fn lineage(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        std::iter::successors(Some(self), |ledger| ledger.parent.as_ref())
    }

    /// The nearest ancestor whose limit keeps a pod with `model` from going on, and why.
    pub fn spent_above(self: &Arc<Self>, model: &Model) -> Option<(Arc<str>, String)> {
        self.lineage().skip(1).find_map(|ancestor| {
            let spent = ancestor.read(|fold| {
                let limits = &fold.settings.limits;
                let unpriced = limits.check(model).err().map(|error| error.to_string());
                unpriced.or_else(|| limits.spent(&fold.tree_spend(), SystemTime::now()))
            });
            Some((ancestor.pod.clone(), spent?))
        })
    }

    /// Waits while the steps that are left are all under way elsewhere in the tree, so that pods
    /// that ask side by side never overshoot. Check the limits afterwards. Cancel safe.
    pub async fn reserve_step(self: &Arc<Self>) -> Vec<Step> {
        let mut steps = Vec::new();
        for ledger in self.lineage() {
            let reserve = |fold: &Fold| {
                let Some(max) = fold.settings.limits.max_steps else { return Some(None) };
                let left = max.saturating_sub(fold.tree_spend().steps);
                (left == 0 || ledger.steps_in_flight.load(Relaxed) < left).then(|| {
                    ledger.steps_in_flight.fetch_add(1, Relaxed);
                    Some(Step(ledger.clone()))
                })
            };
            steps.extend(ledger.until(reserve).await.ok().flatten());
        }
        steps
    }
}
