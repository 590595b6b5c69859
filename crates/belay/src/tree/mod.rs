//! Pod trees: what a pod's tools can do with its children.

mod family;
mod link;

use std::path::{Path, PathBuf};

use belay_call::Cx;
use futures_util::future::{BoxFuture, join_all};
use serde_json::{Map, Value};
use tokio::sync::OwnedSemaphorePermit;

pub(crate) use self::family::{Family, Leaving, Tree};
use self::link::{Link, Obeyed};
use crate::context::PodContext;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Child, Event, Standing};
use crate::fold::entry::{Item, ItemKind};
use crate::handle::PodHandle;
use crate::journal::no_such_pod;
use crate::looping::Looping;
use crate::method::{Method, Mode};
use crate::name::{check_name, is_within, parent_of};
use crate::order::Directive;
use crate::pen::Pen;
use crate::stored::StoredPod;
use crate::util::{fingerprint, lock};

/// How large a tree may grow. An idle child is stopped when its place is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caps {
    /// Generations below the root. 3 by default.
    pub depth: usize,
    /// Live children of one pod. 16 by default.
    pub children: usize,
    /// Live descendants of the root. 64 by default.
    pub pods: usize,
}

impl Default for Caps {
    fn default() -> Self {
        Self { depth: 3, children: 16, pods: 64 }
    }
}

/// A child to spawn.
#[derive(Clone, Debug, Default)]
pub struct NewChild {
    /// Its own part of its name.
    pub name: String,
    /// Its first prompt.
    pub task: String,
    /// See [`Child::scope`].
    pub scope: Vec<PathBuf>,
    /// See [`Child::settings`].
    pub settings: Map<String, Value>,
}

/// A pod's children. Each is named by its whole name, or by its own part of that.
#[derive(Clone, Debug)]
pub struct Children(pub(crate) PodContext);

/// What came of a try at reaching a child.
enum Reached {
    Link(Link, Option<Obeyed>),
    /// This idle pod has to make room first.
    Blocked(Link),
    /// The tree has no slot free.
    Crowded,
}

impl Children {
    /// Whether the pod can have any.
    #[doc(hidden)]
    pub fn are_allowed(&self) -> bool {
        self.0.family.tree.is_some()
    }

    /// The whole name that a new child called `name` would have, if there can be such a child.
    #[doc(hidden)]
    pub fn check_new(&self, name: &str) -> Result<String> {
        let (name, caps) = (self.whole_name(name)?, self.tree()?.caps);
        if name.matches('/').count() > caps.depth {
            let depth = caps.depth;
            return Err(full(format!("pods may be nested only {depth} deep: do this yourself")));
        }
        match self.0.ledger.read(|fold| fold.children.get(&name).is_some()) {
            true => Err(name_is_taken(&name)),
            false => Ok(name),
        }
    }

    /// Commits `cx`, starts a child, and returns its whole name once its task is durable.
    pub async fn spawn(&self, cx: &Cx, new: NewChild) -> anyhow::Result<String> {
        let NewChild { name, task, scope, settings } = new;
        let (name, standing) = (self.check_new(&name)?, Standing::default());
        let child = Child { name: name.clone(), open: true, scope, settings, standing };
        self.reach(&child, true, Some((cx, &message(task)?))).await?;
        Ok(name)
    }

    /// Commits `cx`, and gives a child input that joins its turn or starts one. A stopped child is
    /// started again. Returns a warning for the model, if the two keep saying the same.
    pub async fn send(&self, cx: &Cx, name: &str, text: String) -> anyhow::Result<Option<String>> {
        let child = self.get(name)?;
        let warning = self.guard_against_loops(&child.name, &text)?;
        self.reach(&child, false, Some((cx, &message(text)?))).await?;
        Ok(warning)
    }

    /// Shuts a child down, and returns once all its processes are gone. No notification follows.
    pub async fn stop(&self, name: &str) -> Result<()> {
        if let Some(link) = self.link(&self.get(name)?.name) {
            link.send(Directive::Dismiss { if_idle: false });
            link.ended().await;
        }
        Ok(())
    }

    /// Stops the idle children whose scope overlaps `path`, so that this pod can write there.
    #[doc(hidden)]
    pub async fn reclaim(&self, path: &Path) {
        let wanted = |child: &Child| child.standing.is_idle() && child.overlaps(path);
        let names = self.list().into_iter().filter(wanted).map(|child| child.name);
        join_all(names.filter_map(|name| self.link(&name)).map(retire)).await;
    }

    /// The children that are open.
    pub fn list(&self) -> Vec<Child> {
        self.0.ledger.read(|fold| fold.children.open().cloned().collect())
    }

    /// Those that are up now.
    #[doc(hidden)]
    pub fn live(&self) -> Vec<PodHandle> {
        lock(&self.0.family.state).links.values().filter_map(Link::pod).collect()
    }

    /// The children that were stopped.
    pub fn stopped(&self) -> Vec<Child> {
        self.0.ledger.read(|fold| fold.children.stopped().cloned().collect())
    }

    /// The descendants that hold a write scope, and their scopes.
    #[doc(hidden)]
    pub fn writers(&self) -> Vec<(String, Vec<PathBuf>)> {
        self.0.ledger.read(|fold| {
            let own = fold.children.open().map(|child| (&child.name, &child.scope));
            let all = own.chain(&fold.children.delegated).filter(|(_, scope)| !scope.is_empty());
            all.map(|(name, scope)| (name.clone(), scope.clone())).collect()
        })
    }

    /// One child, open or stopped.
    pub fn get(&self, name: &str) -> Result<Child> {
        let name = self.whole_name(name)?;
        let child = self.0.ledger.read(|fold| fold.children.get(&name).cloned());
        child.ok_or_else(|| no_such_pod(&name))
    }

    /// The events of the last `entries` entries of a child's journal.
    pub async fn recent(&self, name: &str, entries: u64) -> Result<Vec<Event>> {
        let pod =
            StoredPod::in_journal(self.0.ledger.journal.clone(), &self.get(name)?.name).await?;
        let mut transcript = pod.transcript(pod.head().last_seq.saturating_sub(entries));
        let mut events = Vec::new();
        while let Some(page) = transcript.next_page().await? {
            events.extend(page);
        }
        Ok(events)
    }

    /// The descendant with the whole name `name`, which is started if it is stopped.
    pub(crate) fn open(self, name: String) -> BoxFuture<'static, Result<PodHandle>> {
        Box::pin(async move {
            let own = self.0.name();
            let mut lineage = std::iter::successors(Some(name.as_str()), |name| parent_of(name));
            let next = lineage.find(|name| parent_of(name) == Some(own));
            let next =
                next.ok_or_else(|| Error::not_found(format!("{own} has no descendant {name}")))?;
            let reached = self.reach(&self.get(next)?, false, None).await;
            let pod = reached.map_err(|error| error.downcast().unwrap_or_else(Error::invalid))?;
            // Its own children are hosted by the time that it answers.
            pod.request(Method::Status {}).await?;
            if next == name { Ok(pod) } else { pod.descendant(&name).await }
        })
    }

    fn tree(&self) -> Result<&Tree> {
        let tree = self.0.family.tree.as_deref();
        tree.ok_or_else(|| Error::invalid("this pod's host gives it no children"))
    }

    fn whole_name(&self, name: &str) -> Result<String> {
        let parent = self.0.name();
        let own = name.rsplit_once('/').filter(|(to, _)| *to == parent).map_or(name, |it| it.1);
        if own.contains('/') {
            return Err(Error::invalid(format!("{name:?} is not the name of a child of {parent}")));
        }
        let name = format!("{parent}/{own}");
        check_name(own).and_then(|()| check_name(&name)).map(|()| name)
    }

    fn link(&self, name: &str) -> Option<Link> {
        lock(&self.0.family.state).links.get(name).cloned()
    }

    /// Input from anyone else in between makes an exchange a new one.
    fn guard_against_loops(&self, child: &str, text: &str) -> Result<Option<String>> {
        let exchange = self.0.ledger.read(|fold| {
            fingerprint(&(text, fold.children.heard(child).last_answer, fold.last_outside_input))
        });
        let mut state = lock(&self.0.family.state);
        match state.exchanges.entry(child.into()).or_default().observe(exchange) {
            Looping::No => Ok(None),
            Looping::Nudge(rounds) => Ok(Some(format!(
                "You and {child} have exchanged the same messages {rounds} times. Try something \
                 else, or say what stands in your way."
            ))),
            Looping::Stop(rounds) => {
                let cause =
                    format!("it is in a loop with {child}: the same messages {rounds} times");
                state.exchanges.remove(child);
                Err(Error::new(
                    ErrorKind::Limit,
                    format!("Not sent: {}", state.looping.insert(cause)),
                ))
            }
        }
    }

    /// Gets the child hosted, making room if need be, and hands it `task`.
    async fn reach(
        &self,
        child: &Child,
        is_new: bool,
        task: Option<(&Cx, &Item)>,
    ) -> anyhow::Result<PodHandle> {
        let reach = async {
            loop {
                match self.0.ledger.write(|pen| self.try_to_reach(pen, child, is_new, task))? {
                    Reached::Blocked(link) => retire(link).await,
                    Reached::Crowded => retire(self.idle_in_tree()?).await,
                    Reached::Link(link, obeyed) => return anyhow::Ok((link, obeyed)),
                }
            }
        };
        let (link, obeyed) = match task {
            Some((cx, _)) => cx.interruptible(reach).await??,
            None => reach.await?,
        };
        let taken = match obeyed {
            Some(obeyed) => obeyed.wait().await,
            None => Ok(()),
        };
        let is_delivered = task.is_some() && taken.is_ok();
        match taken.and(link.opened().await) {
            // It was on its way out, and took nothing.
            Err(error) if error.kind() == ErrorKind::Stopped && !is_new && !is_delivered => {
                Box::pin(self.reach(child, false, task)).await
            }
            reached => Ok(reached?),
        }
    }

    /// Stops are handled under this lock too: either the commit fails, or the child gets the stop
    /// after its task.
    fn try_to_reach(
        &self,
        pen: &mut Pen,
        child: &Child,
        is_new: bool,
        task: Option<(&Cx, &Item)>,
    ) -> anyhow::Result<Reached> {
        let commit = || task.map_or(Ok(()), |(cx, _)| cx.commit());
        let known = pen.children.get(&child.name).cloned();
        match (self.0.family.is_closing(), is_new, &known) {
            (true, ..) => {
                return Err(commit().err().map_or_else(|| Error::stopped().into(), Into::into));
            }
            (_, true, Some(_)) => return Err(name_is_taken(&child.name).into()),
            (_, false, None) => return Err(no_such_pod(&child.name).into()),
            _ => {}
        }
        let link = match self.link(&child.name) {
            Some(link) => commit().map(|()| link)?,
            None => {
                let slot = match self.find_room(pen, child)? {
                    Ok(slot) => slot,
                    Err(not_yet) => return Ok(not_yet),
                };
                commit()?;
                self.0.host_child(pen, known.unwrap_or_else(|| child.clone()), Some(slot), false)
            }
        };
        let obeyed = task.map(|(_, item)| link.send(Directive::Task(item.clone())));
        if let (Some(pause), Some(_)) = (lock(&self.0.family.state).pausing.clone(), task) {
            link.send(pause);
        }
        Ok(Reached::Link(link, obeyed))
    }

    fn find_room(&self, pen: &Pen, child: &Child) -> Result<Result<OwnedSemaphorePermit, Reached>> {
        let (tree, open) = (self.tree()?, pen.children.open());
        let blocked = |by: &Child| self.link(&by.name).map(|link| Err(Reached::Blocked(link)));
        let rivals =
            open.clone().filter(|other| child.scope.iter().any(|path| other.overlaps(path)));
        if let Some(rival) = rivals.min_by_key(|rival| rival.standing.is_idle()) {
            let taken =
                format!("the pod {} writes in that scope: wait for it, or stop it", rival.name);
            return blocked(rival).filter(|_| rival.standing.is_idle()).ok_or_else(|| full(taken));
        }
        if open.clone().count() >= tree.caps.children {
            let idle = open.clone().find(|other| other.standing.is_idle());
            return idle.and_then(blocked).ok_or_else(|| no_room("a pod", tree.caps.children));
        }
        Ok(tree.slots.clone().try_acquire_owned().map_err(|_| Reached::Crowded))
    }

    /// An idle pod that can give up its slot: a child of this pod if there is one.
    fn idle_in_tree(&self) -> Result<Link> {
        fn below(pod: &PodContext, asker: &str) -> Option<Link> {
            let children = pod.children();
            let all = children.list();
            let spare = |child: &&Child| child.standing.is_idle() && !is_within(asker, &child.name);
            all.iter().filter(spare).find_map(|child| children.link(&child.name)).or_else(|| {
                let mut up = all.iter().filter_map(|child| children.link(&child.name)?.pod());
                up.find_map(|pod| below(&pod.shared.context, asker))
            })
        }
        let mut lineage = std::iter::successors(Some(&self.0), |pod| pod.family.parent.as_ref());
        let cap = self.tree()?.caps.pods;
        lineage.find_map(|pod| below(pod, self.0.name())).ok_or_else(|| no_room("a tree", cap))
    }
}

/// Stops a child, unless it has found work since it was seen idle.
async fn retire(link: Link) {
    if link.send(Directive::Dismiss { if_idle: true }).wait().await.is_ok() {
        link.ended().await;
    }
}

fn message(text: String) -> Result<Item> {
    if text.trim().is_empty() {
        return Err(Error::invalid("the text for the pod is empty"));
    }
    let item = Item::new(ItemKind::Prompt(Mode::Steer), text);
    crate::fold::inbox::check_room(&item, 0, 0).map(|()| item)
}

fn full(message: String) -> Error {
    Error::new(ErrorKind::Full, message)
}

fn no_room(holder: &str, cap: usize) -> Error {
    full(format!("{holder} may have only {cap} live children: wait for one to finish, or stop one"))
}

fn name_is_taken(name: &str) -> Error {
    Error::invalid(format!("there is a pod named {name} already: send to it, or take another name"))
}
