//! A call as seen from inside.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fmt, thread};

use crate::handle::Handle;
use crate::panics::Panic;
use crate::report::Interrupted;
use crate::window::{FORCED, INTERRUPTED, Window};

pub(crate) type OutputSink = Arc<dyn Fn(&str) + Send + Sync>;

/// What a cooperative or blocking tool uses to notice an interrupt and to pass the commit gate.
#[derive(Clone)]
pub struct Cx {
    pub(crate) window: Arc<Window>,
    pub(crate) id: Arc<str>,
    pub(crate) grace: Duration,
    pub(crate) output: Option<OutputSink>,
    /// In a worker process: asks the host, which owns the real window, for a commit.
    pub(crate) host_gate: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}

impl Cx {
    /// The call's id from its [`Label`](crate::Label). In a pod it is unique and the same on
    /// every attempt at the call, so it can serve as an idempotency key.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Passes the commit gate. Call it before the first effect: a call that is interrupted
    /// without having committed is reported as not started, and may be run again.
    pub fn commit(&self) -> Result<(), Interrupted> {
        if self.host_gate.as_ref().is_some_and(|granted| !granted()) {
            self.handle().interrupt();
        }
        if self.window.commit() { Ok(()) } else { Err(Interrupted::default()) }
    }

    /// Fails if an interrupt was issued.
    pub fn check(&self) -> Result<(), Interrupted> {
        if self.window.observe() { Err(Interrupted::default()) } else { Ok(()) }
    }

    /// Awaits `future`, or drops it at an interrupt. As cancel safe as `future` is.
    pub async fn interruptible<F: IntoFuture>(&self, future: F) -> Result<F::Output, Interrupted> {
        tokio::select! {
            biased;
            interrupted = self.until_interrupted() => Err(interrupted),
            output = future => Ok(output),
        }
    }

    /// Waits for an interrupt. Cancel safe.
    pub async fn until_interrupted(&self) -> Interrupted {
        self.window.until(INTERRUPTED).await;
        self.window.observe();
        Interrupted::default()
    }

    /// Blocks the thread for `duration`, or until an interrupt.
    pub fn sleep(&self, duration: Duration) -> Result<(), Interrupted> {
        self.window.block_until(duration, INTERRUPTED);
        self.check()
    }

    /// Runs `blocking` on this thread. If an interrupt comes meanwhile, runs `unblock` on
    /// another, and fails once `blocking` has returned. `unblock` never runs after that.
    ///
    /// ```no_run
    /// # use std::{io::Read, net::{Shutdown, TcpStream}};
    /// # fn tool(cx: belay_call::Cx, socket: TcpStream) -> belay_call::Result<usize> {
    /// let hang_up = || drop(socket.shutdown(Shutdown::Both));
    /// let read = cx.unblocking(hang_up, || (&socket).read(&mut [0; 64]))??;
    /// # Ok(read) }
    /// ```
    pub fn unblocking<R>(
        &self,
        unblock: impl FnOnce() + Send,
        blocking: impl FnOnce() -> R,
    ) -> Result<R, Interrupted> {
        struct Done<'a>(&'a AtomicBool, &'a Window);
        impl Drop for Done<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::SeqCst);
                self.1.rouse();
            }
        }

        self.check()?;
        let (done, unblocked) = (AtomicBool::new(false), AtomicBool::new(false));
        let is_done = || done.load(Ordering::SeqCst);
        let result = thread::scope(|scope| {
            scope.spawn(|| {
                self.window.block_until(Duration::MAX, |state| INTERRUPTED(state) || is_done());
                if !is_done() {
                    unblocked.store(true, Ordering::SeqCst);
                    // The call ends as interrupted either way.
                    let _ = Panic::catch(unblock);
                }
            });
            let _done = Done(&done, &self.window);
            blocking()
        });
        if unblocked.into_inner() {
            self.check()?;
        }
        Ok(result)
    }

    /// Reports output as it is produced, to whoever watches the call.
    pub fn output(&self, text: &str) {
        if let Some(sink) = &self.output {
            sink(text);
        }
    }

    /// This call from outside, for instance to interrupt it from within.
    pub fn handle(&self) -> Handle {
        Handle(self.window.clone())
    }

    /// Waits for an interrupt, and then for one grace period or a second cancel.
    pub(crate) async fn grace_over(&self) {
        self.window.until(INTERRUPTED).await;
        let _ = tokio::time::timeout(self.grace, self.window.until(FORCED)).await;
    }
}

impl fmt::Debug for Cx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cx").field("id", &self.id).finish_non_exhaustive()
    }
}
