//! Turns a call's panic into a value, and keeps it off stderr.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::panic::{self, AssertUnwindSafe};
use std::pin::pin;
use std::sync::Once;
use std::task::Poll;
use std::{fmt, thread};

thread_local! {
    static CATCHING: Cell<u32> = const { Cell::new(0) };
    static PLACE: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// The error of a call or hook that panicked.
#[derive(Clone, Debug)]
pub struct Panic {
    message: String,
    place: Option<String>,
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some(place) => write!(f, "panicked: {} (at {place})", self.message),
            None => write!(f, "panicked: {}", self.message),
        }
    }
}

impl std::error::Error for Panic {}

impl Panic {
    /// Runs `code` as a call is run: a panic comes back as a value, and is not printed.
    pub fn catch<R>(code: impl FnOnce() -> R) -> Result<R, Self> {
        silence_caught_panics();
        CATCHING.set(CATCHING.get() + 1);
        let result = panic::catch_unwind(AssertUnwindSafe(code));
        CATCHING.set(CATCHING.get() - 1);
        result.map_err(|payload| {
            let literal = payload.downcast_ref::<&str>().map(ToString::to_string);
            let message = literal.or_else(|| payload.downcast_ref::<String>().cloned());
            Panic { message: message.unwrap_or_else(|| "no message".into()), place: PLACE.take() }
        })
    }
}

/// Panics outside a call still reach the hook that was there before. With `panic = "abort"`
/// nothing is caught, so nothing may be silenced.
fn silence_caught_panics() {
    static INSTALL: Once = Once::new();
    if cfg!(panic = "abort") || thread::panicking() {
        return;
    }
    INSTALL.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| match CATCHING.get() {
            0 => previous(info),
            _ => PLACE.set(info.location().map(ToString::to_string)),
        }));
    });
}

/// Awaits `future` as a call is awaited: a panic comes back as a [`Panic`] error.
pub async fn catch_async<T>(future: impl Future<Output = crate::Result<T>>) -> crate::Result<T> {
    let mut future = pin!(future);
    poll_fn(|task| {
        Panic::catch(|| future.as_mut().poll(task))
            .unwrap_or_else(|panic| Poll::Ready(Err(panic.into())))
    })
    .await
}
