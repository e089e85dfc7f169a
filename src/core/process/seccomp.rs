//! What can be known of a process's seccomp filters without stopping it.

use rustix::thread::CapabilitySet;

use super::handle::{Process, own_status};
use super::status::Status;
use crate::sys::file::Metadata;

/// The inode numbers of the first namespaces, which the kernel fixes.
const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;
const INITIAL_USER_NAMESPACE: u64 = 0xefff_fffd;
const MAX_ANCESTORS: usize = 256;

/// What a filter is asked about.
pub struct SystemCall {
    /// The name of its number's constant.
    pub name: &'static str,
    pub number: u32,
    /// Those that are left out count as 0.
    pub arguments: &'static [u32],
}

impl SystemCall {
    pub fn name(&self) -> &str {
        self.name.strip_prefix("__NR_").unwrap_or(self.name)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Filter {
    None,
    /// We can read it through ptrace, which takes `CAP_SYS_ADMIN` and no filter of our own.
    Readable,
    /// We cannot read it, and it is the one that its container started with. The profiles of Docker, containerd,
    /// CRI-O and Podman make a call fail, and never kill.
    OfContainer,
    /// We cannot read it, and the job or its service manager has added it. systemd's kill by default.
    Unknown,
}

impl Filter {
    /// `status` is that of one of the process's threads, each of which has filters of its own.
    pub fn of(process: &Process, status: &Status) -> Self {
        let is_privileged = |ours: &Status| {
            ours.filters == 0
                && ours.capabilities.has(CapabilitySet::SYS_ADMIN)
                && Metadata::at(rustix::fs::CWD, b"/proc/self/ns/user")
                    .is_ok_and(|ns| ns.id[1] == INITIAL_USER_NAMESPACE)
        };
        match status.filters {
            0 => Self::None,
            _ if own_status().is_some_and(|ours| is_privileged(&ours)) => Self::Readable,
            _ => Self::unread(process, status),
        }
    }

    /// For a thread whose filters cannot be read.
    pub fn unread(process: &Process, status: &Status) -> Self {
        match status.filters {
            0 => Self::None,
            count if filters_at_start(process, status) == Some(count) => Self::OfContainer,
            _ => Self::Unknown,
        }
    }
}

/// Whether the process is in our own container, and so under the very filter that we are.
pub fn is_shared_with_us(process: &Process, status: &Status) -> bool {
    process.shares(b"ns/mnt", b"/proc/self/ns/mnt") && own_status().is_some_and(|ours| ours.filters == status.filters)
}

/// How many filters the container's runtime gave the process. `None` outside a container.
fn filters_at_start(process: &Process, status: &Status) -> Option<u32> {
    let has_own_pids = Metadata::at(process.dir(), b"ns/pid").ok()?.id[1] != INITIAL_PID_NAMESPACE;
    // The runtime starts a container's first process, and each one of `exec`, from outside its PID namespace.
    let (mut first, mut parent) = (*status, process.stat.parent);
    for _ in 0..MAX_ANCESTORS {
        let Some(pid) = parent.filter(|_| first.inner_pid != 1) else { break };
        let ancestor = Process::open(pid).ok()?;
        let above = ancestor.status().ok()?;
        if above.is_nested != first.is_nested {
            break;
        }
        (first, parent) = (*above, ancestor.stat.parent);
    }
    // With the host's PIDs, only a filter that the host's first process has too is nobody's own choice.
    (has_own_pids || first.filters > 0).then_some(first.filters)
}
