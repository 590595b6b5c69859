//! A call as seen from outside.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use crate::window::{Ask, Cause, INTERRUPTED, OPENED, SETTLED, Window};

/// Interrupts and watches one [`Task`](crate::Task), from any thread.
///
/// No method blocks, and every wait is cancel safe.
#[derive(Clone)]
pub struct Handle(pub(crate) Arc<Window>);

impl Handle {
    /// Interrupts the call: held if it has not opened, issued if it runs, ignored if it has
    /// finished. Once this returns, no commit succeeds. Asking again changes nothing.
    pub fn interrupt(&self) {
        self.0.mark(Ask::Interrupt(Cause::Asked));
    }

    /// As [`interrupt`](Self::interrupt), but a second cancel ends the grace at once.
    pub fn cancel(&self) {
        self.0.mark(Ask::Cancel);
    }

    /// Whether an interrupt is held or was issued. The tool may not know yet.
    pub fn interrupted(&self) -> bool {
        self.0.state().interrupt.is_some()
    }

    /// Whether the call was spawned and its code may still be running.
    pub fn is_alive(&self) -> bool {
        self.0.state().alive
    }

    /// When the window opened. An intercepted call never has one.
    pub fn started_at(&self) -> Option<Instant> {
        self.0.state().started_at
    }

    /// When the window closed.
    pub fn finished_at(&self) -> Option<Instant> {
        self.0.state().finished_at
    }

    /// Waits for an interrupt.
    pub async fn until_interrupted(&self) {
        self.0.until(INTERRUPTED).await;
    }

    /// Waits until the window has opened, or never will.
    pub async fn opened(&self) {
        self.0.until(OPENED).await;
    }

    /// Waits until the call has its report.
    pub async fn ended(&self) {
        self.0.until(SETTLED).await;
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Handle").field(&self.0.state()).finish()
    }
}
