//! What a keeper is asked to run.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;

use serde::{Deserialize, Serialize};
use tokio::net::unix::pipe;

/// A program to run under a keeper.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Command {
    /// Looked up in the `PATH` of `env`, unless it has a slash.
    pub program: OsString,
    /// Its arguments.
    pub args: Vec<OsString>,
    /// Its whole environment.
    pub env: Vec<(OsString, OsString)>,
    /// Its working folder.
    pub dir: OsString,
}

impl Command {
    /// `program` with this process's environment and working folder.
    pub fn new(
        program: impl Into<OsString>,
        args: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        Self {
            program: program.into(),
            args: args.into_iter().map(Into::into).collect(),
            env: std::env::vars_os().collect(),
            dir: std::env::current_dir().map_or_else(|_| "/".into(), Into::into),
        }
    }
}

/// A command's standard streams.
#[derive(Debug)]
pub struct Stdio {
    /// What it reads.
    pub stdin: OwnedFd,
    /// Where it prints.
    pub stdout: OwnedFd,
    /// Where it prints errors.
    pub stderr: OwnedFd,
}

impl Stdio {
    /// No input, and both outputs in order in the pipe that is returned.
    pub fn captured() -> io::Result<(Self, pipe::Receiver)> {
        let (reader, writer) = io::pipe()?;
        let stdin = std::fs::File::open("/dev/null")?.into();
        let stdio = Self { stdin, stdout: writer.try_clone()?.into(), stderr: writer.into() };
        Ok((stdio, pipe::Receiver::from_owned_fd(reader.into())?))
    }
}
