//! Seccomp: closes the ways out that neither Landlock nor namespaces close.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use libc::c_long;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};
use serde::{Deserialize, Serialize};

const NEVER: [c_long; 9] = [
    // It opens sockets with no system call that a filter could see.
    libc::SYS_io_uring_setup,
    // The user's keyrings.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // Landlock refuses only the older calls for mounts.
    libc::SYS_open_tree,
    libc::SYS_mount_setattr,
    libc::SYS_open_by_handle_at,
    libc::SYS_bpf,
    libc::SYS_syslog,
];

/// Calls whose first argument is the process to signal.
const SIGNALLING: [c_long; 6] = [
    libc::SYS_kill,
    libc::SYS_tkill,
    libc::SYS_tgkill,
    libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
    libc::SYS_pidfd_open,
];

/// On x86-64, each call has a second number from here up.
const X32: u32 = 0x4000_0000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Filter {
    /// Whether it may open Internet sockets, on the host's network or its pod's own.
    pub internet: bool,
    /// Whether it may open Unix sockets. Only a view keeps the host's out of reach.
    pub unix: bool,
    /// What it may not signal, as `kill` names it, where Landlock is too old to see to that.
    pub spared: Vec<i32>,
}

impl Filter {
    /// Binds this thread, and what it starts.
    pub fn apply(&self) -> Result<()> {
        let arch = std::env::consts::ARCH.try_into()?;
        let refuse = SeccompAction::Errno(libc::EPERM as u32);
        let filter = SeccompFilter::new(self.refused()?, SeccompAction::Allow, refuse, arch)?;
        let step = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
        let mut program = vec![
            step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
            step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, X32),
            step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
        ];
        program.extend(BpfProgram::try_from(filter)?);
        seccompiler::apply_filter(&program).context("seccomp does not work here")
    }

    /// A call is refused if it has no rules, or if all conditions of one of them hold.
    fn refused(&self) -> Result<BTreeMap<c_long, Vec<SeccompRule>>> {
        let mut refused = BTreeMap::from(NEVER.map(|call| (call, Vec::new())));
        let mut refuse = |call, conditions: &[(u8, SeccompCmpOp, i32)]| {
            let condition = |(argument, test, value): &(u8, SeccompCmpOp, i32)| {
                let value = u64::from(*value as u32);
                SeccompCondition::new(*argument, SeccompCmpArgLen::Dword, test.clone(), value)
            };
            let rule =
                SeccompRule::new(conditions.iter().map(condition).collect::<Result<_, _>>()?);
            rule.map(|rule| refused.entry(call).or_default().push(rule))
        };
        let families = [
            (libc::AF_NETLINK, self.internet),
            (libc::AF_INET, self.internet),
            (libc::AF_INET6, self.internet),
            (libc::AF_UNIX, self.unix),
            (libc::AF_UNSPEC, true),
        ];
        let allowed = families.into_iter().filter(|(_, is_allowed)| *is_allowed);
        refuse(libc::SYS_socket, &Vec::from_iter(allowed.map(|(family, _)| (0, Ne, family))))?;
        if !self.unix {
            // One of a pair of these can still send to any name. For Unix, raw means datagram.
            for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
                refuse(libc::SYS_socketpair, &[(1, MaskedEq(0xf), kind)])?;
            }
        }
        // Typing into a terminal.
        refuse(libc::SYS_ioctl, &[(1, Eq, libc::TIOCSTI as i32)])?;
        refuse(libc::SYS_ioctl, &[(1, Eq, libc::TIOCLINUX as i32)])?;
        // A limit on another process's time ends it as a signal would.
        refuse(libc::SYS_prlimit64, &[(0, Ne, 0)])?;
        for call in SIGNALLING {
            self.spared.iter().try_for_each(|&target| refuse(call, &[(0, Eq, target)]))?;
        }
        Ok(refused)
    }
}
