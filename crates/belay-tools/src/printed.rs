//! What a program prints to one pipe, in flat memory.

use std::io;
use std::os::fd::OwnedFd;

use belay::Excerpt;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;

/// The reading end of a pipe, and the head and tail of what has come through it.
pub struct Printed {
    pipe: Receiver,
    kept: Excerpt,
}

impl Printed {
    /// Keeps about this many bytes of what is written to the descriptor.
    pub fn new(bytes: usize) -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        let pipe = Receiver::from_owned_fd(reader.into())?;
        Ok((Self { pipe, kept: Excerpt::new(bytes) }, writer.into()))
    }

    /// Reads while the program runs, which would block on a full pipe. Cancel safe.
    pub async fn follow(&mut self) {
        let mut buffer = vec![0; 16 << 10];
        while let Ok(read @ 1..) = self.pipe.read(&mut buffer).await {
            self.kept.push(&buffer[..read]);
            // So that a flood leaves whoever waits for the program their turn.
            tokio::task::yield_now().await;
        }
    }

    /// Takes what is in the pipe now: something that the program left behind may keep it open.
    pub fn finish(mut self) -> Excerpt {
        let mut rest = vec![0; rustix::io::ioctl_fionread(&self.pipe).unwrap_or(0) as usize];
        let read = rustix::io::read(&self.pipe, &mut rest[..]).unwrap_or(0);
        self.kept.push(&rest[..read]);
        self.kept
    }
}
