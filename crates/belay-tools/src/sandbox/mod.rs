//! Confines commands to their pod's scope.
//!
//! A pod's rules become a [`Plan`], and the plan a *view*: a mount namespace that holds nothing
//! else, in user, network and IPC namespaces that last as long as the pod. No process stays behind
//! for these. A command starts as this program, which joins them, gives up its rights with Landlock
//! and seccomp, and then becomes the shell. What no mount can hold is under a [`Watch`].

#[cfg(not(target_os = "linux"))]
mod elsewhere;
mod environment;
mod explain;
#[cfg(target_os = "linux")]
mod linux;
mod placeholder;
mod plan;
mod watch;

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use belay::call::{Command, Keepers};
use tokio::sync::Mutex;

#[cfg(not(target_os = "linux"))]
use self::elsewhere as system;
#[cfg(target_os = "linux")]
use self::linux as system;
use self::placeholder::Placeholder;
use self::plan::Plan;
pub(crate) use self::system::enter;
use self::system::{Forbidden, Namespaces};
use self::watch::Watch;
use crate::scope::Layout;

/// Why namespaces cannot be had, once that has been tried.
static NO_NAMESPACES: OnceLock<Option<String>> = OnceLock::new();

/// What the kernel enforces on commands here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Support {
    /// The version of Landlock's interface, or why there is no sandbox at all.
    pub landlock: Result<u32, String>,
    /// Why there are no namespaces, if there are none.
    pub no_namespaces: Option<String>,
}

impl Support {
    /// Finds out by trying. This blocks for a few milliseconds.
    pub fn probe(keepers: &Keepers) -> Result<Self> {
        let landlock = system::landlock().clone();
        let no_namespaces = match Namespaces::make(&keepers.program()?, &Plan::default(), None) {
            Ok(_) => None,
            Err(error) => Some(error.downcast::<Forbidden>()?.0),
        };
        Ok(Self { landlock, no_namespaces })
    }
}

/// Why there is no sandbox here, if there is none.
pub(crate) fn missing() -> Option<&'static str> {
    system::landlock().as_ref().err().map(String::as_str)
}

/// True once in a process.
pub(crate) fn take_head_start() -> bool {
    static LEFT: AtomicBool = AtomicBool::new(true);
    LEFT.swap(false, Ordering::Relaxed)
}

/// The files as a pod's commands see them, for as long as its plan stays the same.
struct View {
    plan: Plan,
    /// `None` where they are forbidden.
    namespaces: Option<Namespaces>,
    placeholders: Vec<Placeholder>,
}

/// One pod's sandbox, which is set up when it is first needed.
#[derive(Clone, Default)]
pub(crate) struct Sandbox(Arc<Mutex<Option<Arc<View>>>>);

impl Sandbox {
    /// What a command that starts now is held to. Cancel safe.
    pub async fn confine(
        &self,
        keepers: &Keepers,
        layout: Arc<Layout>,
        has_network: bool,
    ) -> Result<Confinement> {
        let mut latest = self.0.clone().lock_owned().await;
        let plan = Plan::new(&layout);
        let fits = |view: &&Arc<View>| view.plan.shows_the_same(&plan);
        let (view, newer) = match latest.as_ref().filter(fits) {
            Some(view) => (view.clone(), Some(plan)),
            None => {
                let (program, layout) = (keepers.program()?, layout.clone());
                let renew = move || {
                    let view = View::new(&program, &layout, latest.as_deref())?;
                    anyhow::Ok(latest.insert(Arc::new(view)).clone())
                };
                (tokio::task::spawn_blocking(renew).await??, None)
            }
        };
        let watch =
            Watch::new(newer.as_ref().unwrap_or(&view.plan).unheld(view.namespaces.is_some()));
        Ok(Confinement { view, layout, has_network, watch })
    }

    /// Clears away its placeholders, unless a command needs them: `git clone URL .`, which runs
    /// outside, wants an empty folder. The next command then gets a new view.
    pub async fn release(&self) {
        if let Some(view) = self.0.lock().await.as_mut().and_then(Arc::get_mut) {
            (view.plan, view.placeholders) = Default::default();
        }
    }
}

impl View {
    fn new(program: &Path, layout: &Layout, earlier: Option<&Self>) -> Result<Self> {
        if NO_NAMESPACES.get().is_some_and(Option::is_some) {
            return Ok(Self {
                plan: Plan::new(layout),
                namespaces: None,
                placeholders: Vec::new(),
            });
        }
        let placeholders = placeholder::for_missing(layout);
        let plan = Plan::new(layout);
        match Namespaces::make(program, &plan, earlier.and_then(|view| view.namespaces.as_ref())) {
            Ok(namespaces) => {
                NO_NAMESPACES.get_or_init(|| None);
                Ok(Self { plan, namespaces: Some(namespaces), placeholders })
            }
            Err(error) => {
                // Once they have worked, a refusal is a fault, and no reason to protect less.
                let Some(Forbidden(why)) = error.downcast_ref() else { return Err(error) };
                if NO_NAMESPACES.get_or_init(|| Some(why.clone())).is_none() {
                    return Err(error);
                }
                drop(placeholders);
                Self::new(program, layout, None)
            }
        }
    }
}

/// What one command is held to, for as long as any of its processes runs.
pub(crate) struct Confinement {
    view: Arc<View>,
    layout: Arc<Layout>,
    has_network: bool,
    pub watch: Watch,
}

impl Confinement {
    /// Turns `command` into one that enters the sandbox first, and gives the stdin that it needs.
    pub fn wrap(&self, program: PathBuf, command: &mut Command) -> Result<OwnedFd> {
        environment::adapt(&mut command.env, &self.layout, self.has_network);
        let View { plan, namespaces, .. } = &*self.view;
        system::wrap(program, command, plan, namespaces.as_ref(), self.has_network)
    }

    /// Why it has only Landlock and seccomp, if so.
    pub fn weakness(&self) -> Option<&'static str> {
        NO_NAMESPACES.get()?.as_deref()
    }

    /// Whether it can write anything at or under `real`.
    pub fn writes_under(&self, real: &Path) -> bool {
        self.view.plan.writes_under(real)
    }
}
