//! The process strategy: a named worker in a process of its own, under a keeper.
//!
//! The host owns the window. The worker mirrors it, asks for each commit, and runs its hook only
//! when the host, having closed the window, says that one is due.

mod host;
mod protocol;
mod serve;

use std::fmt;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::protocol::FLAG;
pub(crate) use self::serve::serve;
use crate::Result;
use crate::cx::Cx;
use crate::task::plainly;

type Work = Box<dyn FnOnce(Value, Cx) -> BoxFuture<'static, Result<Value>>>;
type Hook = Box<dyn FnOnce(Value) -> BoxFuture<'static, Result<()>>>;

/// Code that [`Task::process`](crate::Task::process) can run, given to [`enter`](crate::enter).
///
/// It has a process and a runtime to itself, so it may block.
pub struct Worker {
    name: String,
    work: Work,
    hook: Option<Hook>,
}

impl Worker {
    /// A worker that commits first, and is dropped at its next await after an interrupt.
    pub fn plain<A, T, F>(name: &str, work: impl FnOnce(A) -> F + Send + 'static) -> Self
    where
        A: DeserializeOwned + Send + 'static,
        T: Serialize + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        Self::cooperative(name, |args, cx| plainly(cx, async { work(args).await }))
    }

    /// A worker that commits and stops for itself.
    pub fn cooperative<A, T, F>(name: &str, work: impl FnOnce(A, Cx) -> F + Send + 'static) -> Self
    where
        A: DeserializeOwned + Send + 'static,
        T: Serialize + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let work: Work = Box::new(|args, cx| {
            async move {
                let args = serde_json::from_value(args)?;
                Ok(serde_json::to_value(work(args, cx).await?)?)
            }
            .boxed()
        });
        Self { name: name.into(), work, hook: None }
    }

    /// Runs `hook` in the worker's process, with the call's arguments, if an interrupt was issued.
    #[must_use]
    pub fn on_interrupt<A, F>(mut self, hook: impl FnOnce(A) -> F + Send + 'static) -> Self
    where
        A: DeserializeOwned + Send + 'static,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.hook = Some(Box::new(|args| {
            async move {
                let args = serde_json::from_value(args)?;
                hook(args).await
            }
            .boxed()
        }));
        self
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").field("name", &self.name).finish_non_exhaustive()
    }
}
