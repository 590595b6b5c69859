//! Finds and signals what a keeper's command has started.

use std::collections::HashSet;

use rustix::process::{Pid, Signal, getpgid, getpgrp, kill_process, kill_process_group};

/// Sends `signals` to every descendant of this process, once each.
///
/// Whole process groups are signalled, because the kernel does that atomically: a fork cannot
/// slip through, and a shell cannot see its child die and run its next line. The keeper leads a
/// session, so every group but its own holds descendants only.
pub(super) fn signal(command: Pid, signals: &[Signal]) {
    let own_group = getpgrp();
    let mut seen = HashSet::new();
    // Listed in full first: what a handler starts in order to clean up must not be signalled.
    let targets: Vec<(Pid, Pid)> = list(command)
        .into_iter()
        .map(|pid| (pid, getpgid(Some(pid)).unwrap_or(pid)))
        .filter(|&(_, group)| group == own_group || seen.insert(group))
        .collect();
    for (pid, group) in targets {
        for &signal in signals {
            // It may have just ended, or belong to another user by now.
            let _ = match group == own_group {
                true => kill_process(pid, signal),
                false => kill_process_group(group, signal),
            };
        }
    }
}

/// Parents come before their children.
#[cfg(target_os = "linux")]
fn list(_command: Pid) -> Vec<Pid> {
    let keeper = rustix::process::getpid();
    let (mut found, mut seen, mut visited) = (Vec::new(), HashSet::new(), 0);
    // Twice, for those whose parent ended during the first walk and which the keeper adopted.
    for _ in 0..2 {
        found.extend(children(keeper).into_iter().filter(|&pid| seen.insert(pid)));
        while let Some(&parent) = found.get(visited) {
            visited += 1;
            found.extend(children(parent).into_iter().filter(|&pid| seen.insert(pid)));
        }
    }
    found
}

#[cfg(target_os = "linux")]
fn children(parent: Pid) -> Vec<Pid> {
    use std::fs::{read_dir, read_to_string};
    use std::path::Path;

    let pid = |text: &str| Pid::from_raw(text.parse().ok()?);
    let entries = |folder: String| read_dir(folder).into_iter().flatten().flatten();
    if Path::new("/proc/thread-self/children").exists() {
        let lists = entries(format!("/proc/{parent}/task"))
            .filter_map(|thread| read_to_string(thread.path().join("children")).ok());
        return lists.flat_map(|list| Vec::from_iter(list.split(' ').filter_map(pid))).collect();
    }
    // A kernel built without those lists: ask every process for its parent.
    let child = |entry: std::fs::DirEntry| {
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let its_parent = pid(stat.rsplit_once(") ")?.1.split(' ').nth(1)?)?;
        pid(entry.file_name().to_str()?).filter(|_| its_parent == parent)
    };
    entries("/proc".into()).filter_map(child).collect()
}

/// With no subreaper, only the command's own process group can be found.
#[cfg(not(target_os = "linux"))]
fn list(command: Pid) -> Vec<Pid> {
    vec![command]
}

/// Whether processes remain that `wait` does not know of.
pub(super) fn any_orphans(command: Pid) -> bool {
    !cfg!(target_os = "linux") && rustix::process::test_kill_process_group(command).is_ok()
}
