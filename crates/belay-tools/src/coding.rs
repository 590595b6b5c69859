//! Equips a pod.

use std::ffi::OsString;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};

use anyhow::Context;
use belay::call::Keepers;
use belay::hooks::OnRequest;
use belay::{Builder, PodContext};

use crate::rights::Rights;
use crate::scope::{RightsOf, Scopes};
use crate::shell::{Running, Shell, Writer};
use crate::{files, policy, shell};

/// The tools of a coding pod, and the policy that guards them. One can equip many pods.
#[derive(Clone)]
pub struct Coding {
    rights: RightsOf,
    keepers: Keepers,
    hidden_env: Vec<OsString>,
    running: Running,
}

impl Coding {
    /// `rights` is asked anew for each call, so that a pod's rights can change while it runs.
    pub fn new(rights: impl Fn(&PodContext) -> Rights + Send + Sync + 'static) -> Self {
        Self {
            rights: Arc::new(rights),
            keepers: Keepers::default(),
            hidden_env: belay::model::KEY_VARIABLES.iter().map(Into::into).collect(),
            running: Running::default(),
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

    /// Registers the tools and their policy. Add hooks that edit calls before this, so that the
    /// policy judges what will run.
    pub fn install(&self, builder: Builder) -> Builder {
        // Only the tools own the shell, so its keepers and temp folder go when the pod stops.
        let slot = Arc::new(OnceLock::<Weak<Shell>>::new());
        let shell = {
            let slot = slot.clone();
            move || slot.get().and_then(Weak::upgrade).context("the pod has stopped")
        };
        let (for_request, for_call) = (shell.clone(), shell);
        let Self { rights, keepers, hidden_env, running } = self.clone();
        builder
            .tools(move |pod| {
                let scopes = Arc::new(Scopes::new(pod.clone(), rights));
                let shell = Arc::new(Shell::new(scopes.clone(), keepers, hidden_env, running));
                slot.get_or_init(|| Arc::downgrade(&shell));
                [shell::tools(&shell), files::tools(&scopes)].concat()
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
                async move { policy::judge(&shell?.scopes, &call) }
            })
    }

    /// The running commands and jobs of the pod named `pod` that can write under `path`, which is
    /// absolute. A process keeps the rights that it was started with.
    pub fn writers(&self, pod: &str, path: &Path) -> Vec<Writer> {
        self.running.writers(pod, path)
    }
}

impl fmt::Debug for Coding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Coding").field("keepers", &self.keepers).finish_non_exhaustive()
    }
}
