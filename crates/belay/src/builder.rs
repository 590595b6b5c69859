//! Describes a pod, and starts it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use belay_model::Model;
use tokio::sync::mpsc;

use crate::context::PodContext;
use crate::controller::{Blueprint, PodController};
use crate::error::Error;
use crate::event::Child;
use crate::handle::PodHandle;
use crate::hooks::{
    Call, CallResult, FinalReply, Hook, Hooks, OnCall, OnPrompt, OnRequest, OnResult, OnTurnEnd,
    Prompt, Request,
};
use crate::journal::{Journal, Memory};
use crate::order::Envelope;
use crate::runtime_dir::RuntimeDir;
use crate::settings::{Limits, Settings};
use crate::tool::AnyTool;
use crate::tree::{Caps, Tree};

const DEFAULT_PARALLEL_CALLS: usize = 32;

/// A long-lived agent. See [`Pod::builder`], and [`PodHandle`] for what it can be asked.
#[derive(Debug)]
pub enum Pod {}

impl Pod {
    /// Describes a pod. If its journal has one of this name, spawning reopens that.
    pub fn builder(name: impl Into<String>, model: Model) -> Builder {
        Builder(Blueprint {
            name: name.into(),
            model,
            journal: Arc::new(Memory::default()),
            system: String::new(),
            tools: Vec::new(),
            hooks: Hooks::default(),
            settings: None,
            limits: None,
            configurer: None,
            runtime_dir: None,
            grace: belay_call::DEFAULT_GRACE,
            parallel_calls: DEFAULT_PARALLEL_CALLS,
            wakes_by_itself: true,
            carries_on: false,
            tree: None,
            parent: None,
            exits_unattended: false,
        })
    }
}

/// A pod that has not started.
#[must_use = "a pod does nothing until it is spawned"]
pub struct Builder(Blueprint);

macro_rules! hook {
    ($(#[$doc:meta])* $name:ident, $list:ident: $input:ty => $output:ty) => {
        $(#[$doc])*
        pub fn $name<F>(mut self, hook: impl Fn($input) -> F + Send + Sync + 'static) -> Self
        where
            F: Future<Output = anyhow::Result<$output>> + Send + 'static,
        {
            self.0.hooks.$list.push(Hook::new(hook));
            self
        }
    };
}

impl Builder {
    /// Where it is stored. By default in memory, and so lost with the pod.
    pub fn journal(mut self, journal: impl Journal) -> Self {
        self.0.journal = Arc::new(journal);
        self
    }

    /// Its system prompt. Keep it the same from start to start, and providers' caches hold.
    pub fn system(mut self, prompt: impl Into<String>) -> Self {
        self.0.system = prompt.into();
        self
    }

    /// Adds a tool.
    pub fn tool(self, tool: impl Into<AnyTool>) -> Self {
        let tool = tool.into();
        self.tools(|_| vec![tool])
    }

    /// Adds tools that need their pod, for its jobs, memos or output folder.
    pub fn tools(
        mut self,
        make: impl FnOnce(&PodContext) -> Vec<AnyTool> + Send + 'static,
    ) -> Self {
        self.0.tools.push(Box::new(make));
        self
    }

    /// Lets it and its descendants have children, through [`PodContext::children`].
    ///
    /// `describe` is given the parent, and is called each time that a child is started: when it is
    /// spawned, and when it is reopened. A child takes its name and journal from its parent.
    pub fn children<F>(
        mut self,
        caps: Caps,
        describe: impl Fn(PodContext, Child) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = anyhow::Result<Self>> + Send + 'static,
    {
        let describe = Box::new(move |parent, child| Box::pin(describe(parent, child)) as _);
        self.0.tree = Some(Arc::new(Tree::new(caps, describe)));
        self
    }

    /// Replaces the limits that it remembers. It has none by default.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.0.limits = Some(limits);
        self
    }

    /// Replaces all the settings that it remembers.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.0.settings = Some(settings);
        self
    }

    /// Lets Configure change [`Settings::host`]. `check` refuses the new settings, or gives the
    /// model that they name. It must not block.
    pub fn on_configure(
        mut self,
        check: impl Fn(&Settings) -> anyhow::Result<Model> + Send + Sync + 'static,
    ) -> Self {
        self.0.configurer = Some(Box::new(check));
        self
    }

    /// Gives it a folder for saved output, and has it listen on a socket there.
    pub fn runtime_dir(mut self, dir: RuntimeDir) -> Self {
        self.0.runtime_dir = Some(dir);
        self
    }

    /// Has it shut down once it is quiet, with no client on its socket, no job and no child. Its
    /// first client is waited for, for ten seconds.
    #[doc(hidden)]
    pub fn exit_when_unattended(mut self) -> Self {
        self.0.exits_unattended = true;
        self
    }

    /// How long an interrupted call may take to stop. One second by default.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.0.grace = grace;
        self
    }

    /// How many calls of one reply run at once. 32 by default.
    pub fn parallel_calls(mut self, limit: usize) -> Self {
        self.0.parallel_calls = limit;
        self
    }

    /// Keeps what a reopened pod finds in its inbox from starting a turn before its first input,
    /// for a caller that has some ready and wants one turn for both.
    #[doc(hidden)]
    pub fn expecting_input(mut self) -> Self {
        self.0.wakes_by_itself = false;
        self
    }

    /// Has it and its descendants resume by themselves a turn whose host died, or
    /// [handed it over](PodHandle::hand_over). Otherwise they reopen paused, as they also do
    /// once that has happened over 20 times with no reply from the model in between.
    pub fn carrying_on(mut self) -> Self {
        self.0.carries_on = true;
        self
    }

    hook! {
        /// Sees each user input once, before history does. It sees no notification. If a stop
        /// interrupts it, the input stays in the inbox, to be seen again.
        on_prompt_submit, prompt: Prompt => OnPrompt
    }
    hook! {
        /// Sees each step's request before it is sent. If it fails, so does the turn.
        before_request, request: Request => OnRequest
    }
    hook! {
        /// Sees each call before any of its reply runs. If it fails, that call is an error.
        before_call, call: Call => OnCall
    }
    hook! {
        /// Sees each result before it is recorded. If it fails, or outlasts the grace after a
        /// stop, the outcome stands and the output is withheld.
        after_call, result: CallResult => OnResult
    }
    hook! {
        /// Sees a reply that would end the turn. If it fails, there is an alert.
        at_turn_end, turn_end: FinalReply => OnTurnEnd
    }

    /// Starts the pod on the current tokio runtime. Any earlier host of it can write no more.
    pub async fn spawn(self) -> Result<PodHandle, Error> {
        PodController::spawn(self.0).await
    }

    pub(crate) async fn spawn_under(
        self,
        parent: PodContext,
        name: String,
        directives: mpsc::Receiver<Envelope>,
    ) -> Result<PodHandle, Error> {
        let (journal, parent) = (parent.ledger.journal.clone(), Some((parent, directives)));
        PodController::spawn(Blueprint { name, journal, parent, ..self.0 }).await
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Builder").field(&self.0.name).finish()
    }
}
