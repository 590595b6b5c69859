//! Takes a command's rights away, in its own process, before any of its code runs.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::{env, io, mem, process};

use anyhow::{Context, Result, ensure};
use belay::call::Command;
use rustix::process::{getpgrp, getpid, getppid};
use rustix::thread::{
    CapabilitySet, CapabilitySets, capabilities, move_into_link_name_space, set_capabilities,
};
use serde::{Deserialize, Serialize};

use super::channel::{receive, send};
use super::filter::Filter;
use super::mounts::DEVICES;
use super::namespaces::Namespaces;
use super::{CONFINE_FLAG, rules};
use crate::sandbox::plan::{Plan, Show};

/// What root keeps: enough to work on files of any owner, and to start a server as another user.
const KEPT: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::NET_BIND_SERVICE);

/// It comes with the namespaces to join.
#[derive(Serialize, Deserialize)]
struct Order {
    namespaces: usize,
    dir: OsString,
    /// The loader's variables, which could make it load a command's code before it is confined.
    loader: Vec<(OsString, OsString)>,
    rules: Vec<(OsString, Show)>,
    shares_network: bool,
    filter: Filter,
}

/// Makes `command` start as `program`, which reads its order from the stdin that is returned.
pub(in crate::sandbox) fn wrap(
    program: PathBuf,
    command: &mut Command,
    plan: &Plan,
    namespaces: Option<&Namespaces>,
    has_network: bool,
) -> Result<OwnedFd> {
    let owned = |(path, show): (&Path, &Show)| (path.into(), show.clone());
    let rules = if namespaces.is_some() {
        // The view has only what may be read, and its mounts make the holes.
        let writable = plan.mounts().filter(|(_, show)| **show == Show::Write).map(owned);
        writable.chain([("/".into(), Show::Read), ("/dev".into(), Show::Write)]).collect()
    } else {
        let devices = DEVICES.map(|device| (device.into(), Show::Write));
        plan.without_mounts().map(owned).chain(devices).collect()
    };
    let to_join = namespaces.map(|namespaces| namespaces.to_join(has_network)).unwrap_or_default();
    let is_loaders = |(name, _): &mut (OsString, _)| name.as_encoded_bytes().starts_with(b"LD_");
    let order = Order {
        namespaces: to_join.len(),
        dir: mem::replace(&mut command.dir, "/".into()),
        loader: command.env.extract_if(.., is_loaders).collect(),
        rules,
        shares_network: has_network || namespaces.is_none(),
        filter: Filter {
            internet: has_network || namespaces.is_some(),
            unix: namespaces.is_some(),
            spared: vec![getpid().as_raw_pid(), -getpgrp().as_raw_pid(), -1],
        },
    };
    let (socket, stdin) = UnixStream::pair()?;
    send(socket, &order, &to_join)?;
    let inner = mem::replace(&mut command.program, program.into());
    command.args.splice(..0, [CONFINE_FLAG.into(), inner]);
    Ok(stdin.into())
}

/// The command's side.
pub(super) fn serve() -> Result<Infallible> {
    let (mut order, namespaces): (Order, _) = receive(io::stdin())?;
    ensure!(namespaces.len() == order.namespaces, "out of file descriptors");
    for namespace in &namespaces {
        move_into_link_name_space(namespace.as_fd(), None).context("setns")?;
    }
    env::set_current_dir(&order.dir).with_context(|| order.dir.display().to_string())?;
    // What belay's own starter left open to it would be a way out.
    close_fds::set_fds_cloexec(3, &[]);

    // Landlock also sets `no_new_privs`, so that no program gains these again.
    let kept = capabilities(None)?.permitted & KEPT;
    let inheritable = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable })?;
    if rules::restrict(&order.rules, order.shares_network)? >= rules::SCOPED {
        order.filter.spared.clear();
    } else if let Some(keeper) = getppid() {
        order.filter.spared.extend([keeper.as_raw_pid(), -keeper.as_raw_pid()]);
    }
    order.filter.apply()?;

    let mut words = env::args_os().skip(2);
    let mut command = process::Command::new(words.next().context("no command")?);
    Err(command.args(words).envs(order.loader).stdin(File::open("/dev/null")?).exec().into())
}
