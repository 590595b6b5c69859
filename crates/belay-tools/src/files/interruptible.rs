//! Reading that a cancel can stop.

use std::io::{self, Read};

use belay::{Cx, Interrupted};

/// A reader that fails once its call is interrupted.
pub struct Interruptible<'a, R>(pub R, pub &'a Cx);

impl<R: Read> Read for Interruptible<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        const STEP: usize = 1 << 20;
        self.1.check().map_err(io::Error::other)?;
        let length = buffer.len().min(STEP);
        self.0.read(&mut buffer[..length])
    }
}

/// Whether `error` came from an [`Interruptible`].
pub fn is_interrupt(error: &anyhow::Error) -> bool {
    let inner = error.downcast_ref().and_then(io::Error::get_ref);
    inner.is_some_and(|inner| inner.is::<Interrupted>())
}
