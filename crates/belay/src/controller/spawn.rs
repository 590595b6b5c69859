//! How a pod is assembled, and taken apart.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use belay_model::Model;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::table::Phase;
use super::{Configurer, PodController};
use crate::context::PodContext;
use crate::error::Result;
use crate::event::State;
use crate::fold::entry::Entry;
use crate::handle::PodHandle;
use crate::hooks::Hooks;
use crate::journal::Journal;
use crate::ledger::Ledger;
use crate::mail::read_mail;
use crate::name::check_name;
use crate::order::Envelope;
use crate::pages::load;
use crate::runtime_dir::RuntimeDir;
use crate::settings::{Limits, Settings};
use crate::shared::{Life, Shared};
use crate::socket::Server;
use crate::tool::{AnyTool, Registry};
use crate::tree::{Family, Tree};
use crate::util::lock;

/// Handlers take microseconds, so this only smooths bursts.
const ORDER_QUEUE: usize = 64;

pub(crate) type ToolFactory = Box<dyn FnOnce(&PodContext) -> Vec<AnyTool> + Send>;

/// All that a [`Builder`](crate::Builder) collects.
pub(crate) struct Blueprint {
    pub name: String,
    pub model: Model,
    pub journal: Arc<dyn Journal>,
    pub system: String,
    pub tools: Vec<ToolFactory>,
    pub hooks: Hooks,
    pub settings: Option<Settings>,
    pub limits: Option<Limits>,
    pub configurer: Option<Configurer>,
    pub runtime_dir: Option<RuntimeDir>,
    pub grace: Duration,
    pub parallel_calls: usize,
    pub wakes_by_itself: bool,
    pub carries_on: bool,
    pub tree: Option<Arc<Tree>>,
    /// The pod that hosts this one, and its directives.
    pub parent: Option<(PodContext, mpsc::Receiver<Envelope>)>,
    pub exits_unattended: bool,
}

impl PodController {
    pub async fn spawn(mut plan: Blueprint) -> Result<PodHandle> {
        check_name(&plan.name)?;
        // Before the claim, which creates the pod and unseats its owner.
        settings_of(&plan, Settings::default()).check(&plan.model)?;
        let (parent, directives) = plan.parent.take().unzip();
        let family = Family::new(parent, plan.tree.take(), plan.carries_on);
        let context =
            initialise(&plan.name, &plan.journal, plan.runtime_dir.as_ref(), family).await?;
        let ledger = context.ledger.clone();
        settle_settings(&ledger, &plan)?;
        lock(&context.registry).set_system(plan.system);
        let unless_started = context.jobs.guard();
        let tools = register_tools(plan.tools, &context)?;
        // Listen, then read the mail: a sender posts, then tries the socket. One of the two sees.
        let listener = plan.runtime_dir.as_mut().map(RuntimeDir::listen).transpose()?;
        let mail = read_mail(&*ledger.journal, &ledger.pod).await?;
        ledger.write(|pen| pen.take_mail(mail));
        let writer = AbortOnDropHandle::new(tokio::spawn(ledger.clone().write_behind()));
        ledger.confirm(ledger.seq()).await?;

        let shared = Shared::new(context, plan.model, plan.hooks, plan.grace, plan.parallel_calls);
        let (sender, orders) = mpsc::channel(ORDER_QUEUE);
        let handle = PodHandle::new(sender, Arc::new(shared));
        let server = listener
            .map(|listener| Server::start(listener, handle.downgrade(), plan.exits_unattended));
        let mut controller = Self::new(handle.shared.clone(), orders, directives, plan.configurer);
        // A child waits for its parent's first directive.
        if controller.directives.is_none() {
            ledger.write(|pen| handle.shared.context.reopen_children(pen));
            if plan.wakes_by_itself {
                ledger.write(|pen| controller.get_going(pen))?;
            }
        }
        unless_started.disarm();
        tokio::spawn(async move {
            controller.controller_loop().await;
            controller.exit(writer, tools, server, plan.runtime_dir).await;
        });
        Ok(handle)
    }

    fn new(
        shared: Arc<Shared>,
        orders: mpsc::Receiver<Envelope>,
        directives: Option<mpsc::Receiver<Envelope>>,
        configurer: Option<Configurer>,
    ) -> Self {
        let paused = shared.ledger().read(|fold| fold.status == State::Paused);
        Self {
            shared,
            orders: Some(orders),
            directives,
            configurer,
            resumes_when_stopped: false,
            deadline_met: None,
            phase: if paused { Phase::Paused } else { Phase::Idle },
            needs_run: None,
            brake: Arc::default(),
            halt: None,
            replies: Vec::new(),
            settling: Vec::new(),
            prompts: Vec::new(),
        }
    }

    async fn exit(
        self,
        writer: AbortOnDropHandle<()>,
        tools: Tools,
        server: Option<Server>,
        runtime_dir: Option<RuntimeDir>,
    ) {
        // Dropping the rest answers every order that is still queued: the pod has stopped.
        let shared = { self }.shared;
        shared.context.jobs.all_ended().await;
        shared.context.family.all_ended().await;
        let recorded = shared.ledger().confirm(shared.ledger().seq()).await;
        drop((writer, runtime_dir));
        shared.ledger().unlink();
        shared.life.send_replace(Life::Ended(recorded.clone()));
        shared.ledger().close();
        drop(tools);
        if let Some(server) = server {
            server.drain().await;
        }
        shared.life.send_replace(Life::Gone(recorded));
    }
}

/// Takes the pod over, folds its journal, and accounts for a host that died.
async fn initialise(
    name: &str,
    journal: &Arc<dyn Journal>,
    dir: Option<&RuntimeDir>,
    family: Family,
) -> Result<PodContext> {
    let name: Arc<str> = name.into();
    let epoch = journal.claim(&name).await?;
    let parent = family.parent.as_ref().map(|parent| parent.ledger.clone());
    let heard =
        parent.as_ref().map(|parent| parent.read(|fold| fold.children.heard(&name).through));
    let fold = load(journal, &name, heard).await?;
    let ledger = Ledger::new(name, journal.clone(), epoch, fold, parent);
    ledger.write(|pen| if pen.seq == 0 { pen.begin() } else { pen.recover(family.carries_on) });
    let output_dir = dir.map(RuntimeDir::output_dir);
    Ok(PodContext::new(Arc::new(ledger), output_dir.as_deref(), family))
}

fn settings_of(plan: &Blueprint, stored: Settings) -> Settings {
    let settings = plan.settings.clone().unwrap_or(stored);
    Settings { limits: plan.limits.unwrap_or(settings.limits), ..settings }
}

fn settle_settings(ledger: &Ledger, plan: &Blueprint) -> Result<()> {
    ledger.write(|pen| {
        let settings = settings_of(plan, pen.settings.clone());
        settings.check(&plan.model)?;
        if settings != pen.settings {
            pen.append(Entry::Settings(Box::new(settings)));
        }
        Ok(())
    })
}

/// Drops a pod's tools, whether it ends or fails to start: they hold the context that holds them.
struct Tools(Arc<Mutex<Registry>>);

impl Drop for Tools {
    fn drop(&mut self) {
        // Outside the lock, since that runs their owners' code.
        let registry = std::mem::take(&mut *lock(&self.0));
        drop(registry);
    }
}

fn register_tools(factories: Vec<ToolFactory>, context: &PodContext) -> Result<Tools> {
    let tools = Tools(context.registry.clone());
    context.set_tools("", factories.into_iter().flat_map(|factory| factory(context)).collect())?;
    Ok(tools)
}
