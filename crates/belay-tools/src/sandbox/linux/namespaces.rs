//! Makes a pod's namespaces, in a process that hands them to the host and exits.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::fs::{Mode, OFlags, openat};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketType};
use rustix::process::{getegid, geteuid};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};
use serde::{Deserialize, Serialize};

use super::channel::{receive, send};
use super::{MAKE_FLAG, mounts};
use crate::sandbox::plan::{Plan, Show};

/// The system does not let this user have namespaces.
#[derive(Debug, thiserror::Error)]
#[error("cannot make namespaces: {0}")]
pub(in crate::sandbox) struct Forbidden(pub String);

pub(in crate::sandbox) struct Namespaces {
    user: Arc<OwnedFd>,
    mount: OwnedFd,
    net: Arc<OwnedFd>,
    ipc: Arc<OwnedFd>,
}

/// From the maker to the host.
#[derive(Serialize, Deserialize)]
enum News {
    /// It comes with the maker's folder in `/proc`.
    NeedsIds,
    /// It comes with the user, mount, network and IPC namespaces.
    Made,
    Forbidden(String),
    Failed(String),
}

impl Namespaces {
    /// A new view, with the users and the loopback of `earlier` if there is one. This blocks.
    pub fn make(program: &Path, plan: &Plan, earlier: Option<&Self>) -> Result<Self> {
        let (socket, far_end) = UnixStream::pair()?;
        let mounts: Vec<_> = plan.mounts().map(|(path, show)| (path.as_os_str(), show)).collect();
        send(&socket, &mounts, &Vec::from_iter(earlier.map(|namespaces| namespaces.user.as_fd())))?;
        let mut maker = Command::new(program)
            .arg(MAKE_FLAG)
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(OwnedFd::from(far_end))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .with_context(|| format!("cannot start {}", program.display()))?;
        let made = Self::hear(socket, earlier);
        maker.wait()?;
        made.context("cannot set the sandbox up")
    }

    fn hear(socket: UnixStream, earlier: Option<&Self>) -> Result<Self> {
        loop {
            match receive(&socket)? {
                (News::NeedsIds, fds) => {
                    let mapped = map_ids(fds.first().context("out of file descriptors")?);
                    mapped.map_err(|error| Forbidden(format!("cannot map users: {error}")))?;
                    send(&socket, &(), &[])?;
                }
                (News::Made, fds) => {
                    let fds = <[_; 4]>::try_from(fds).ok();
                    let [user, mount, net, ipc] = fds.context("out of file descriptors")?;
                    return Ok(match earlier {
                        Some(Self { user, net, ipc, .. }) => {
                            Self { user: user.clone(), mount, net: net.clone(), ipc: ipc.clone() }
                        }
                        None => Self { user: user.into(), mount, net: net.into(), ipc: ipc.into() },
                    });
                }
                (News::Forbidden(why), _) => bail!(Forbidden(why)),
                (News::Failed(why), _) => bail!(why),
            }
        }
    }

    /// In the order in which they are joined.
    pub(super) fn to_join(&self, has_network: bool) -> Vec<BorrowedFd<'_>> {
        let own_network = (!has_network).then(|| self.net.as_fd());
        [self.user.as_fd(), self.mount.as_fd(), self.ipc.as_fd()]
            .into_iter()
            .chain(own_network)
            .collect()
    }
}

/// Everyone keeps their number. Root needs all of them, to work on files that others own.
fn map_ids(process: &OwnedFd) -> io::Result<()> {
    let write = |name: &str, text: &str| {
        let flags = OFlags::WRONLY | OFlags::CLOEXEC;
        File::from(openat(process, name, flags, Mode::empty())?).write_all(text.as_bytes())
    };
    let map_all = |name: &str| {
        let own = fs::read_to_string(Path::new("/proc/self").join(name))?;
        let same = |line: &str| match Vec::from_iter(line.split_whitespace())[..] {
            [first, _, count] => format!("{first} {first} {count}\n"),
            _ => String::new(),
        };
        write(name, &own.lines().map(same).collect::<String>())
    };
    let map_one = |name, id: u32| write(name, &format!("{id} {id} 1\n"));
    map_all("uid_map").or_else(|_| map_one("uid_map", geteuid().as_raw()))?;
    map_all("gid_map").or_else(|_| {
        write("setgroups", "deny")?;
        map_one("gid_map", getegid().as_raw())
    })
}

/// The maker's side.
pub(super) fn serve() -> Result<()> {
    match make() {
        Ok(namespaces) => send(io::stdin(), &News::Made, &namespaces.each_ref().map(AsFd::as_fd)),
        Err(error) => match error.downcast() {
            Ok(Forbidden(why)) => send(io::stdin(), &News::Forbidden(why), &[]),
            Err(error) => send(io::stdin(), &News::Failed(format!("{error:#}")), &[]),
        },
    }
}

fn make() -> Result<[OwnedFd; 4]> {
    let (shown, earlier): (Vec<(OsString, Show)>, _) = receive(io::stdin())?;
    let process = OwnedFd::from(File::open("/proc/self")?);
    let entered = (|| {
        if let Some(user) = earlier.first() {
            move_into_link_name_space(user.as_fd(), Some(LinkNameSpaceType::User))?;
        } else {
            unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNET | UnshareFlags::NEWIPC)
                .context("unshare")?;
            send(io::stdin(), &News::NeedsIds, &[process.as_fd()])?;
            receive::<()>(io::stdin())?;
            raise_loopback().context("loopback")?;
        }
        unshare(UnshareFlags::NEWNS).context("unshare")?;
        mounts::begin().context("mount")
    })();
    entered.map_err(|error| Forbidden(format!("{error:#}")))?;
    mounts::build(&shown)?;
    let open = |name| openat(&process, name, OFlags::CLOEXEC, Mode::empty());
    Ok([open("ns/user")?, open("ns/mnt")?, open("ns/net")?, open("ns/ipc")?])
}

#[allow(deprecated, reason = "it is unsound only with `FILES`, and its successor is `unsafe`")]
fn unshare(namespaces: UnshareFlags) -> rustix::io::Result<()> {
    rustix::thread::unshare(namespaces)
}

/// An `RTM_NEWLINK` request that sets `IFF_UP` on interface 1, as rtnetlink(7) lays it out.
fn raise_loopback() -> Result<()> {
    let (flags, up) = ((libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16, libc::IFF_UP.to_ne_bytes());
    let header =
        [&32u32.to_ne_bytes()[..], &libc::RTM_NEWLINK.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]];
    let request = [header.concat(), [[0; 4], 1i32.to_ne_bytes(), up, up].concat()].concat();
    let socket = rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    rustix::net::send(&socket, &request, SendFlags::empty())?;
    let mut reply = [0; 20];
    rustix::net::recv(&socket, &mut reply, RecvFlags::empty())?;
    let [.., a, b, c, d] = reply;
    let error = i32::from_ne_bytes([a, b, c, d]);
    ensure!(error == 0, anyhow!(io::Error::from_raw_os_error(-error)));
    Ok(())
}
