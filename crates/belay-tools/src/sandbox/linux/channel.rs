//! Messages with descriptors, between the host and a process that it starts.

use std::fs::File;
use std::io::{IoSlice, IoSliceMut, Read, Seek, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use anyhow::{Context, Result};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

const SPACE: usize = rustix::cmsg_space!(ScmRights(5));

/// The message travels as a file, so that sending never waits for the reader, whatever its size.
pub(super) fn send(socket: impl AsFd, message: &impl Serialize, fds: &[BorrowedFd]) -> Result<()> {
    let mut file = File::from(memfd_create(c"belay", MemfdFlags::CLOEXEC)?);
    file.write_all(&serde_json::to_vec(message)?)?;
    file.rewind()?;
    let (fds, mut space) = ([fds, &[file.as_fd()]].concat(), [MaybeUninit::uninit(); SPACE]);
    let mut extra = SendAncillaryBuffer::new(&mut space);
    extra.push(SendAncillaryMessage::ScmRights(&fds));
    sendmsg(socket, &[IoSlice::new(&[0])], &mut extra, SendFlags::NOSIGNAL)?;
    Ok(())
}

pub(super) fn receive<T: DeserializeOwned>(socket: impl AsFd) -> Result<(T, Vec<OwnedFd>)> {
    let (mut byte, mut space) = ([0], [MaybeUninit::uninit(); SPACE]);
    let mut extra = RecvAncillaryBuffer::new(&mut space);
    let slices = &mut [IoSliceMut::new(&mut byte)];
    retry_on_intr(|| recvmsg(&socket, slices, &mut extra, RecvFlags::CMSG_CLOEXEC))?;
    let mut fds: Vec<_> = match extra.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(fds)) => fds.collect(),
        _ => Vec::new(),
    };
    let mut bytes = Vec::new();
    File::from(fds.pop().context("the other process ended")?).read_to_end(&mut bytes)?;
    Ok((serde_json::from_slice(&bytes)?, fds))
}
