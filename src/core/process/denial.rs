//! Why the kernel will not let us trace a process. It answers EPERM whatever the reason.

use linux_raw_sys::general::CAP_SYS_PTRACE;
use rustix::fs::CWD;

use super::status::{Ids, Status};
use super::{Process, own_status};
use crate::buffer::pages::Bytes;
use crate::buffer::text::{decimal, words};
use crate::error;
use crate::error::Error;
use crate::sys::file::{self, Metadata};
use crate::sys::{privilege, ptrace, vm};

const PTRACE: u64 = 1 << CAP_SYS_PTRACE;

/// `None` if `/proc` does not show enough to tell.
pub fn explain(process: &Process) -> Option<Error> {
    let (ours, theirs) = (own_status()?, process.status().ok()?);
    let yama = file::read_at(CWD, b"/proc/sys/kernel/yama/ptrace_scope");
    let yama = yama.ok().and_then(|level| decimal(level.trim_ascii_end()));
    let capable = ours.capabilities.permitted & PTRACE != 0;
    if ptrace::is_filtered() {
        return Some(error!(PtraceFiltered, "a seccomp filter on rocinject's own process blocks ptrace"));
    }
    Some(match (yama, process.is_open_to_caller()) {
        (Some(3), _) => error!(Yama3, "Yama's ptrace_scope is 3, which forbids all tracing"),
        (Some(2), true) if !capable => error!(Yama2, "Yama's ptrace_scope is 2, so tracing needs CAP_SYS_PTRACE"),
        (Some(1), true) if !capable => error!(Yama1, "Yama's ptrace_scope is 1, so only its ancestors may trace it"),
        (_, true) if !privilege::has_file_capability() && vm::is_filtered() => error!(
            PtraceFiltered,
            "a seccomp filter blocks process_vm_readv or process_vm_writev, and its /proc/PID/mem is closed to our user"
        ),
        (_, false) if privilege::has_file_capability() => {
            error!(
                NotOwner,
                "rocinject has a file capability, and then attaches only to what you could trace with Yama off"
            )
        }
        (_, false) if is_in_other_user_namespace(process, capable) => other_user_namespace(),
        (_, false) if !capable => explain_credentials(process, &ours, &theirs),
        _ => error!(Denied, "the kernel denies ptrace although users, capabilities and Yama allow it"),
    })
}

fn explain_credentials(process: &Process, ours: &Status, theirs: &Status) -> Error {
    let differs = |own: Ids, ids: Ids| [ids.real, ids.effective, ids.saved].into_iter().find(|&id| id != own.real);
    let (own, uid) = (ours.capabilities, ours.uid.real);
    // Outside a container the bounding set holds everything, and shows no intent.
    let is_trimmed = (own.bounding & u64::from(u32::MAX)).count_ones() < 28;
    let was_granted = uid != 0 && (own.inheritable & PTRACE != 0 || (own.bounding & PTRACE != 0 && is_trimmed));
    // The files of a process that is not dumpable belong to root.
    let is_dumpable = Metadata::at(process.dir(), b"mem").is_ok_and(|mem| mem.uid == theirs.uid.effective);
    match (differs(ours.uid, theirs.uid), differs(ours.gid, theirs.gid)) {
        _ if was_granted => {
            error!(CapabilityLost, "CAP_SYS_PTRACE was granted to this container, but uid {uid} lost it at exec")
        }
        (Some(other), _) if uid == 0 => {
            error!(CapabilityMissing, "it runs as uid {other}, and we are root without CAP_SYS_PTRACE")
        }
        (Some(other), _) => error!(UidMismatch, "it runs as uid {other}, and we as uid {uid}"),
        (_, Some(other)) => error!(GidMismatch, "it runs with gid {other}, and we with gid {}", ours.gid.real),
        _ if theirs.capabilities.permitted & !own.permitted != 0 => {
            error!(CapabilityMissing, "it holds capabilities that we lack, and we lack CAP_SYS_PTRACE")
        }
        _ if !is_dumpable => error!(NotDumpable, "it is not dumpable, as after a change of user or a setuid program"),
        // Two containers that keep their user's own ids, as Apptainer's do, differ in nothing that we can read.
        _ if own_uid_map().is_some() => other_user_namespace(),
        _ => error!(Denied, "the kernel denies ptrace although the users match; it may not be dumpable"),
    }
}

/// Its `ns/user` link is closed to us, but its `uid_map` is not. The kernel shows a map in terms
/// of the parent namespace only to a reader inside, so the text differs for any other.
fn is_in_other_user_namespace(process: &Process, capable: bool) -> bool {
    own_uid_map().zip(process.file("uid_map").ok()).is_some_and(|(ours, theirs)| capable || *ours != *theirs)
}

/// `None` in the first user namespace, from which every other is ours to enter if the users allow it.
fn own_uid_map() -> Option<Bytes> {
    let map = file::read_at(CWD, b"/proc/self/uid_map").ok()?;
    let is_initial = words(&map).nth(2).and_then(decimal) == Some(u32::MAX.into());
    (!is_initial).then_some(map)
}

fn other_user_namespace() -> Error {
    error!(UserNamespace, "it is in another user namespace, in which we have no rights")
}
