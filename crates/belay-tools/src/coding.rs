//! Equips a pod.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};

use anyhow::{Context, Result};
use belay::call::Keepers;
use belay::hooks::OnRequest;
use belay::{Builder, PodContext};

use crate::rights::{Rights, RightsOf};
use crate::scope::Scopes;
use crate::shell::{Running, Shell};
use crate::{fetch, files, pods, policy, shell};

/// The tools of a coding pod, and the policy that guards them. One can equip many pods.
#[derive(Clone)]
pub struct Coding {
    rights: RightsOf,
    keepers: Keepers,
    hidden_env: Vec<OsString>,
    running: Running,
    worktrees: Option<PathBuf>,
}

impl Coding {
    /// `rights` is asked anew for each call, so that a pod's rights can change while it runs.
    /// It is asked only about roots: a child has a part of its parent's rights.
    pub fn new(rights: impl Fn(&PodContext) -> Rights + Send + Sync + 'static) -> Self {
        Self {
            rights: Arc::new(rights),
            keepers: Keepers::default(),
            hidden_env: belay::model::KEY_VARIABLES.iter().map(Into::into).collect(),
            running: Running::default(),
            worktrees: None,
        }
    }

    /// Runs commands under these keepers. Their program must call [`enter`](crate::enter).
    #[must_use]
    pub fn keepers(self, keepers: Keepers) -> Self {
        Self { keepers, ..self }
    }

    /// Keeps these variables from commands, as well as the model vendors' usual keys.
    #[must_use]
    pub fn hide_env(mut self, names: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.hidden_env.extend(names.into_iter().map(Into::into));
        self
    }

    /// Lets children have git worktrees, which are made under `folder`.
    #[must_use]
    pub fn worktrees(self, folder: impl Into<PathBuf>) -> Self {
        Self { worktrees: Some(folder.into()), ..self }
    }

    /// The rights that a pod has now: those of its place in its tree, less what others hold.
    pub fn rights(&self) -> impl Fn(&PodContext) -> Rights + Send + Sync + use<> {
        let (of_root, worktrees) = (self.rights.clone(), self.worktrees.clone());
        move |pod| pods::in_tree(&of_root, worktrees.as_deref(), pod)
    }

    /// Registers the tools and their policy, and those for children if the pod can have any.
    /// Add hooks that edit calls before this, so that the policy judges what will run.
    pub fn install(&self, builder: Builder) -> Builder {
        // Only the tools own the shell, so its keepers and temp folder go when the pod stops.
        let slot = Arc::new(OnceLock::<Weak<Shell>>::new());
        let shell = {
            let slot = slot.clone();
            move || slot.get().and_then(Weak::upgrade).context("the pod has stopped")
        };
        let (for_request, for_call) = (shell.clone(), shell);
        let Self { keepers, hidden_env, running, worktrees, .. } = self.clone();
        let rights = Arc::new(self.rights());
        builder
            .tools(move |pod| {
                let scopes = Arc::new(Scopes::new(pod.clone(), rights));
                let pods = pods::Pods {
                    scopes: scopes.clone(),
                    running: running.clone(),
                    keepers: keepers.clone(),
                    worktrees,
                };
                let shell = Arc::new(Shell::new(scopes.clone(), keepers, hidden_env, running));
                slot.get_or_init(|| Arc::downgrade(&shell));
                let fetch = vec![fetch::tool(&scopes)];
                [shell::tools(&shell), files::tools(&scopes), fetch, pods::tools(pods)].concat()
            })
            .before_request(move |_| {
                let ready = for_request().map(|shell| {
                    shell.scopes.forget_grants();
                    shell.warm_up();
                    shell.take_alarm().map_or(OnRequest::Send, OnRequest::Pause)
                });
                async { ready }
            })
            .before_call(move |call| {
                let shell = for_call();
                async move {
                    let shell = shell?;
                    pods::reclaim(&shell.scopes, &call).await;
                    policy::judge(&shell.scopes, &call)
                }
            })
    }

    /// Fails, and names them, if commands or jobs of the pod named `parent` can write in `scope`:
    /// a process keeps the rights that it was started with.
    ///
    /// The tools for children check this. A host that lets users start a stopped child calls it
    /// where it [describes](Builder::children) one.
    pub fn check_no_writers(&self, parent: &str, scope: &[PathBuf]) -> Result<()> {
        self.running.check_no_writers(parent, scope)
    }
}

impl fmt::Debug for Coding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Coding").field("keepers", &self.keepers).finish_non_exhaustive()
    }
}
