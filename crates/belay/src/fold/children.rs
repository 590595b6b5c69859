//! What a pod knows of its children, and what it has to tell its parent.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;

use crate::event::{Approval, Child, PodEvent};
use crate::settings::Spend;
use crate::util::fingerprint;

#[derive(Debug, Default)]
pub(crate) struct SpawnedPodRegistry {
    open: BTreeMap<String, Child>,
    /// Kept apart, so that a step costs nothing for each child that there has ever been.
    stopped: BTreeMap<String, Child>,
    stopped_spend: Spend,
    heard: BTreeMap<String, Heard>,
    /// The write scopes of descendants below the children.
    pub delegated: BTreeMap<String, Vec<PathBuf>>,
    /// The open questions of descendants, and who asks each.
    pub questions: Vec<(String, Approval)>,
}

/// What a child has reported.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Heard {
    /// The entry, in the child's journal, of its latest report.
    pub through: u64,
    pub last_answer: u64,
}

impl SpawnedPodRegistry {
    pub fn get(&self, name: &str) -> Option<&Child> {
        self.open.get(name).or_else(|| self.stopped.get(name))
    }

    pub fn open(&self) -> impl Iterator<Item = &Child> + Clone {
        self.open.values()
    }

    pub fn stopped(&self) -> impl Iterator<Item = &Child> {
        self.stopped.values()
    }

    pub fn heard(&self, name: &str) -> Heard {
        self.heard.get(name).copied().unwrap_or_default()
    }

    /// Of all descendants, open or not.
    pub fn spend(&self) -> Spend {
        self.open().map(|child| child.standing.spend).fold(self.stopped_spend, std::ops::Add::add)
    }

    pub(super) fn note(&mut self, child: Child) {
        let name = child.name.clone();
        if child.open && self.open.contains_key(&name) {
            self.open.insert(name, child);
            return;
        }
        self.remove(&name);
        if child.open {
            self.open.insert(name, child);
        } else {
            self.stopped_spend += child.standing.spend;
            self.stopped.insert(name, child);
        }
    }

    pub(super) fn forget(&mut self, name: &str) {
        // What it spent stays spent.
        let spend = self.remove(name).map(|child| child.standing.spend).unwrap_or_default();
        self.stopped_spend += spend;
        self.heard.remove(name);
    }

    fn remove(&mut self, name: &str) -> Option<Child> {
        self.delegated.retain(|below, _| !crate::name::is_within(below, name));
        let stopped = self.stopped.remove(name);
        stopped.iter().for_each(|child| self.stopped_spend.take_back(child.standing.spend));
        stopped.or_else(|| self.open.remove(name))
    }

    pub(super) fn hear(&mut self, child: String, event: PodEvent, entry: Option<u64>) {
        let heard = self.heard.entry(child).or_default();
        heard.through = entry.unwrap_or(heard.through);
        match event {
            PodEvent::TurnEnded { answer, .. } => heard.last_answer = fingerprint(&answer),
            PodEvent::ScopeSubDelegated { to, scope } if scope.is_empty() => {
                self.delegated.retain(|below, _| !crate::name::is_within(below, &to));
            }
            PodEvent::ScopeSubDelegated { to, scope } => _ = self.delegated.insert(to, scope),
            PodEvent::Errored { .. } | PodEvent::ShutDown => {}
        }
    }
}

/// A report that the parent has not had.
#[derive(Debug)]
pub(crate) struct Report {
    pub seq: u64,
    pub event: PodEvent,
    /// The parent's latest Cancel when the work that this tells of began.
    pub since: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Outbox {
    /// How far the parent has heard. `None` if no parent hosts this pod, and none is kept.
    pub heard: Option<u64>,
    pub reports: VecDeque<Report>,
}

impl Outbox {
    pub(super) fn add(&mut self, report: Report) {
        if self.heard.is_some_and(|heard| heard < report.seq) {
            self.reports.push_back(report);
        }
    }
}
