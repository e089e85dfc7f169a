//! Telling a worker that cannot be attached, which is a failure, from a launcher or a helper, which is not.

use rocinject_core::error::{Cause, Error};
use rocinject_core::process::Process;
use rocinject_core::rocm::attach::targets::Target;
use rocinject_core::rocm::attach::verdict::Verdict;
use rocinject_core::rocm::target::detect::holds_gpu;
use rocinject_profile::model::Set;
use rustix::process::Pid;

use super::rank::{ancestors, rank_of};

/// The workers among those that were skipped.
pub fn among_skipped<T>(targets: &[Target], verdicts: &[Verdict<T>]) -> Vec<Pid> {
    let is_unattachable = |verdict: &Verdict<T>| matches!(verdict, Verdict::Skipped(error) if has_rocm(error));
    if !verdicts.iter().any(is_unattachable) {
        return Vec::new();
    }
    let (mut launchers, mut ranks) = (Set::default(), Set::default());
    for (target, verdict) in targets.iter().zip(verdicts) {
        let Ok(process) = Process::open(target.pid) else { continue };
        if !matches!(verdict, Verdict::Skipped(_)) {
            ranks.extend(rank_of(target.pid));
        } else if !is_unattachable(verdict) || process.stat.is_fork_only {
            continue;
        }
        launchers.extend(ancestors(&process).map(Pid::as_raw_pid));
    }
    let is_worker = |pid: Pid, error: &Error| {
        let Ok(process) = Process::open(pid) else { return false };
        let is_leaf = !process.stat.is_fork_only && !launchers.contains(&pid.as_raw_pid());
        // Many a helper loads ROCm and never starts it. One that has a rank of its own is a worker that is late.
        let is_meant =
            || error.cause() != Cause::RuntimeNotStarted || rank_of(pid).is_some_and(|rank| !ranks.contains(&rank));
        (is_leaf && is_meant()) || holds_gpu(&process)
    };
    let skipped = targets.iter().zip(verdicts).filter_map(|(target, verdict)| match verdict {
        Verdict::Skipped(error) if has_rocm(error) && is_worker(target.pid, error) => Some(target.pid),
        _ => None,
    });
    skipped.collect()
}

fn has_rocm(error: &Error) -> bool {
    matches!(
        error.cause(),
        Cause::RocmTooOld
            | Cause::AttachNotEnabled
            | Cause::AttachSuppressed
            | Cause::RuntimeNotStarted
            | Cause::RecorderLoaded
            | Cause::NoHip
            | Cause::NotRecording
    )
}
