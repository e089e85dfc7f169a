//! Why the kernel will not let us trace a process. It says EPERM for every one of these.

use linux_raw_sys::general::CAP_SYS_PTRACE;
use rocinject_core::cause::Cause;
use rocinject_core::error;
use rocinject_core::error::Error;
use rocinject_core::process::status::{Ids, Status};
use rocinject_core::process::{Process, own_status, tree};
use rocinject_core::rocm::sighting::is_rocm;
use rocinject_core::sys::file::{self, Metadata};
use rocinject_core::sys::pages::Bytes;
use rocinject_core::sys::{privilege, ptrace, vm};
use rocinject_core::text::{decimal, words};
use rustix::fs::CWD;
use rustix::process::Pid;

const PTRACE: u64 = 1 << CAP_SYS_PTRACE;
/// The inode number of the first PID namespace, which the kernel fixes.
const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;

/// Replaces a bare "denied" with the reason behind it. Of a PID that the user gave, which may be
/// from another namespace, also says what it could have meant.
pub fn refine(pid: Pid, is_named: bool, error: &mut Error) {
    match error.cause() {
        Cause::Denied => {
            if let Some(reason) = Process::open(pid).ok().and_then(|process| explain_denial(&process)) {
                *error = reason;
            }
        }
        Cause::NoSuchProcess | Cause::NotRocm if is_named => explain_number(pid, error),
        _ => {}
    }
}

fn explain_number(pid: Pid, error: &mut Error) {
    let is_absent = error.cause() == Cause::NoSuchProcess;
    if let Some(outer) = namesake(pid) {
        if is_absent {
            *error = error!(PidNamespace, "there is no such process here");
        }
        error.add(format_args!(", but PID {outer} has that number in its own PID namespace"));
    } else if is_absent && Metadata::at(CWD, b"/proc/self/ns/pid").is_ok_and(|ours| ours.id[1] != INITIAL_PID_NAMESPACE)
    {
        *error = error!(
            NoSuchProcess,
            "there is no such process in this container, where a PID from the host means nothing"
        );
    }
}

/// A ROCm process that calls itself `pid` in a namespace below ours.
fn namesake(pid: Pid) -> Option<Pid> {
    let has_number = |status: &Status| status.is_nested && i64::from(status.inner_id) == i64::from(pid.as_raw_pid());
    let mut found = None;
    // If /proc cannot be listed, there is no hint to give.
    let _ = tree::for_each_process(&mut |process| {
        if found.is_none() && process.status().is_ok_and(|status| has_number(&status)) && is_rocm(process) {
            found = Some(process.pid);
        }
        Ok(())
    });
    found
}

fn explain_denial(process: &Process) -> Option<Error> {
    let (ours, theirs) = (own_status()?, process.status().ok()?);
    let yama = file::read_at(CWD, b"/proc/sys/kernel/yama/ptrace_scope");
    let yama = yama.ok().and_then(|level| decimal(level.trim_ascii_end()));
    let capable = ours.capabilities.permitted & PTRACE != 0;
    if ptrace::is_filtered() {
        return Some(error!(PtraceFiltered, "a seccomp filter on rocinject's own process blocks ptrace"));
    }
    Some(match (yama, process.is_within_reach()) {
        (Some(3), _) => error!(Yama3, "Yama's ptrace_scope is 3, which forbids all tracing"),
        (Some(2), true) if !capable => error!(Yama2, "Yama's ptrace_scope is 2, so tracing needs CAP_SYS_PTRACE"),
        (Some(1), true) if !capable => error!(Yama1, "Yama's ptrace_scope is 1, so only its ancestors may trace it"),
        (_, true) if !privilege::is_shelved() && vm::is_filtered() => error!(
            PtraceFiltered,
            "a seccomp filter blocks process_vm_readv or process_vm_writev, and its /proc/PID/mem is closed to our user"
        ),
        (_, false) if privilege::is_shelved() => {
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
