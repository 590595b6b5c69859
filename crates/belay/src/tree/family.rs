//! Hosts a pod's children: opens each, and records its end.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

use futures_util::future::BoxFuture;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Caps;
use super::link::{Link, Stage, Staging};
use crate::builder::Builder;
use crate::context::PodContext;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Child, PodEvent, Reason, Standing, State};
use crate::fold::children::Report;
use crate::fold::entry::Entry;
use crate::handle::PodHandle;
use crate::looping::LoopGuard;
use crate::order::{Below, Directive, Envelope};
use crate::pen::Pen;
use crate::shared::Life;
use crate::util::lock;

type Describe =
    dyn Fn(PodContext, Child) -> BoxFuture<'static, anyhow::Result<Builder>> + Send + Sync;

/// What all the pods of a tree share.
pub(crate) struct Tree {
    describe: Box<Describe>,
    pub(super) caps: Caps,
    pub(super) slots: Arc<Semaphore>,
}

impl Tree {
    pub fn new(caps: Caps, describe: Box<Describe>) -> Self {
        let slots = Arc::new(Semaphore::new(caps.pods.min(Semaphore::MAX_PERMITS)));
        Self { describe, caps, slots }
    }
}

/// A pod's place in a tree.
#[derive(Default)]
pub(crate) struct Family {
    pub parent: Option<PodContext>,
    pub tree: Option<Arc<Tree>>,
    /// Whether a turn that a change of host cut short goes on by itself.
    pub carries_on: bool,
    /// Set for the whole tree, before a Shutdown that is only for a change of host.
    pub handing_over: Arc<AtomicBool>,
    /// Set once the pod is told to shut down.
    pub leaving: OnceLock<Leaving>,
    /// May be locked inside the ledger's lock, never the other way round.
    pub(super) state: Mutex<Hosted>,
    hosts: TaskTracker,
    closing: CancellationToken,
}

#[derive(Clone, Copy)]
pub(crate) enum Leaving {
    /// With the parent's latest Cancel at the time.
    ByItself {
        since: u64,
    },
    Dismissed,
    /// It comes back when its parent does.
    WithParent,
}

#[derive(Default)]
pub(super) struct Hosted {
    pub links: BTreeMap<String, Link>,
    /// A Pause that lets calls finish. What they set going must get it too.
    pub pausing: Option<Directive>,
    pub exchanges: HashMap<String, LoopGuard>,
    /// Why the turn must stop, once a child is in a loop with it.
    pub looping: Option<String>,
}

/// A child that is registered, and not yet open.
struct Opening {
    child: Child,
    is_new: bool,
    /// No call or method waits to hear whether it could be opened.
    is_unasked: bool,
    directives: mpsc::Receiver<Envelope>,
}

impl Family {
    pub fn new(parent: Option<PodContext>, tree: Option<Arc<Tree>>, carries_on: bool) -> Self {
        let (tree, carries_on, handing_over) = match parent.as_ref().map(|parent| &parent.family) {
            Some(above) => (above.tree.clone(), above.carries_on, above.handing_over.clone()),
            None => (tree, carries_on, Arc::default()),
        };
        Self { parent, tree, carries_on, handing_over, ..Self::default() }
    }

    /// Call it inside the ledger's lock, so that a child being spawned either gets it or never is.
    pub fn pass_on(&self, directive: &Directive) -> Vec<Below> {
        let mut state = lock(&self.state);
        match directive {
            Directive::Pause { .. } => state.pausing = Some(directive.clone()),
            Directive::Shutdown { .. } => {
                self.hosts.close();
                self.closing.cancel();
            }
            _ => {}
        }
        state.links.values().map(|link| link.send(directive.clone()).into_reply()).collect()
    }

    pub fn turn_begins(&self) {
        let mut state = lock(&self.state);
        (state.pausing, state.looping) = (None, None);
    }

    pub fn take_looping(&self) -> Option<String> {
        lock(&self.state).looping.take()
    }

    pub(super) fn is_closing(&self) -> bool {
        self.closing.is_cancelled()
    }

    /// After a Shutdown was passed on: waits until every child has ended.
    pub async fn all_ended(&self) {
        self.hosts.wait().await;
    }
}

impl PodContext {
    /// Hosts the children that were open when the pod last stopped.
    pub(crate) fn reopen_children(&self, pen: &mut Pen) {
        let Some(tree) = &self.family.tree else { return };
        for child in Vec::from_iter(pen.children.open().cloned()) {
            // They were within the caps once, and work is not dropped for a cap that was lowered.
            let slot = tree.slots.clone().try_acquire_owned().ok();
            self.host_child(pen, child, slot, true);
        }
    }

    /// Registers the child as open, and opens it in a task of its own.
    pub(super) fn host_child(
        &self,
        pen: &mut Pen,
        child: Child,
        slot: Option<OwnedSemaphorePermit>,
        is_unasked: bool,
    ) -> Link {
        let is_new = pen.children.get(&child.name).is_none();
        let standing = Standing { busy: true, ..child.standing };
        let child = Child { open: true, standing, ..child };
        pen.append(Entry::Child(Box::new(child.clone())));
        if !child.scope.is_empty() {
            let (to, scope) = (child.name.clone(), child.scope.clone());
            pen.report(PodEvent::ScopeSubDelegated { to, scope }, pen.obeyed);
        }
        let (link, directives, stage) = Link::new();
        let paused_by = (pen.paused_by == Some(Reason::Paused) && !pen.carries_on)
            .then(|| pen.paused_with.as_deref().unwrap_or(self.name()).into());
        link.send(Directive::Wake { cancel: pen.last_cancel, paused_by });
        lock(&self.family.state).links.insert(child.name.clone(), link.clone());
        let opening = Opening { child, is_new, is_unasked, directives };
        self.family.hosts.spawn(self.clone().host(opening, stage, slot));
        link
    }

    fn host(
        self,
        opening: Opening,
        stage: Staging,
        slot: Option<OwnedSemaphorePermit>,
    ) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let (name, is_unasked, mut exists) =
                (opening.child.name.clone(), opening.is_unasked, true);
            let opened = self.open_child(opening, &mut exists);
            let opened = self.family.closing.run_until_cancelled(opened).await;
            let opened = opened.unwrap_or_else(|| Err(Error::stopped()));
            if let Ok(pod) = &opened {
                stage.set(Stage::Up(pod.clone()));
                let _ = pod.shared.life_reaches(|life| !matches!(life, Life::Alive)).await;
            }
            self.ledger.write(|pen| {
                lock(&self.family.state).links.remove(&name);
                drop(slot);
                self.record_end(pen, &name, &opened, exists, is_unasked);
            });
            self.ledger.attention.notify_one();
            stage.set(Stage::Ended(opened.as_ref().err().cloned()));
            if let Ok(pod) = opened {
                let _ = pod.stopped().await;
            }
        })
    }

    async fn open_child(&self, opening: Opening, exists: &mut bool) -> Result<PodHandle> {
        let Opening { child, is_new, directives, .. } = opening;
        let (name, tree) = (child.name.clone(), self.family.tree.as_ref());
        *exists = !is_new;
        let head = self.ledger.journal.head(&name).await?;
        match (is_new, head.is_some_and(|head| head.last_seq > 0)) {
            (true, true) => return Err(super::name_is_taken(&name)),
            (false, false) => {
                *exists = false;
                return Err(Error::not_found(format!("the pod {name} is not in the journal")));
            }
            _ => {}
        }
        let describe = &tree.ok_or_else(Error::stopped)?.describe;
        let builder = belay_call::catch_async(async { describe(self.clone(), child).await }).await;
        let builder = builder.map_err(|error| Error::invalid(format!("{error:#}")))?;
        // No child is ever on record without its parent knowing of it.
        self.ledger.confirm(self.ledger.seq()).await?;
        let spawned = builder.spawn_under(self.clone(), name, directives).await;
        // Its journal may have been begun, unless its description was refused.
        *exists |= !spawned.as_ref().is_err_and(|error| error.kind() == ErrorKind::Invalid);
        spawned
    }

    fn record_end(
        &self,
        pen: &mut Pen,
        name: &str,
        opened: &Result<PodHandle>,
        exists: bool,
        is_unasked: bool,
    ) {
        let leaving = opened.as_ref().map(|pod| pod.shared.context.family.leaving.get().copied());
        let Some(child) = pen.children.get(name).cloned() else { return };
        let report = |event, since| Report { seq: 0, event, since };
        match leaving {
            Ok(Some(Leaving::WithParent)) => return pen.child_stopped(name),
            Err(_) if self.family.is_closing() => return pen.child_stopped(name),
            Ok(Some(Leaving::ByItself { since })) => {
                pen.take_report(name, report(PodEvent::ShutDown, since));
            }
            Ok(_) => pen.hear(name, PodEvent::ShutDown, None, None),
            Err(error) if exists && is_unasked => {
                let cause = format!("it could not be started: {error}");
                pen.take_report(name, report(PodEvent::Errored { cause }, pen.last_cancel));
            }
            Err(_) => {}
        }
        pen.relay_questions(name, None);
        if !child.scope.is_empty() {
            pen.report(
                PodEvent::ScopeSubDelegated { to: name.into(), scope: Vec::new() },
                pen.obeyed,
            );
        }
        let Standing { turn, spend, .. } = child.standing;
        let standing = Standing { status: State::Stopped, turn, spend, ..Standing::default() };
        pen.append(Entry::Child(Box::new(Child { open: false, standing, ..child })));
        if !exists {
            pen.append(Entry::ChildForgotten { name: name.into() });
        }
    }
}
