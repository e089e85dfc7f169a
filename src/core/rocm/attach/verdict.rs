//! Checking every target, and telling a failure from a process that was never a candidate.

use rustix::process::Pid;

use super::targets::Target;
use crate::buffer::pages::PageVec;
use crate::error::{Cause, Error, Result};
use crate::frontend::{Backoff, Frontend, GRACE};
use crate::process::Process;
use crate::rocm::target::{Inspection, detect};
use crate::{bail, error};

pub enum Verdict<T> {
    Ready(T),
    /// It was no candidate, like a launcher in a tree.
    Skipped(Error),
    Failed(Error),
}

/// Inspects each target and passes it to `check`. Returns a verdict for each, in order.
/// An obstacle that may pass is waited for, once for all of them.
pub fn check_all<T>(
    targets: &[Target],
    frontend: &dyn Frontend,
    mut check: impl FnMut(&Inspection) -> Result<T>,
) -> Result<PageVec<Verdict<T>>> {
    let backoff = Backoff::new(frontend, GRACE);
    let mut check = |target: &Target| {
        if frontend.interrupts() > 0 {
            bail!(Interrupted, "interrupted before the call, which was not made");
        }
        let process = Process::open(target.pid)?;
        let identity = process.identity();
        // Whatever failed in a process that has gone since failed for that reason.
        Inspection::of(process).and_then(|target| check(&target)).map_err(|error| match Process::reopen(identity) {
            Err(gone) if gone.cause() == Cause::TargetExited => error!(NoSuchProcess, "it has just exited"),
            _ => error,
        })
    };
    let mut results = PageVec::new();
    targets.iter().try_for_each(|target| results.push(check(target)))?;
    let mut is_last_try = false;
    while !is_last_try {
        // A launcher never starts the runtime, so it is not waited for if there are workers.
        let has_worker = results.iter().any(Result::is_ok);
        let may_pass = |result: &Result<T>| {
            let cause = result.as_ref().err().map(Error::cause);
            cause.is_some_and(|cause| cause.is_transient() || (cause == Cause::RuntimeNotStarted && !has_worker))
        };
        if !results.iter().any(may_pass) {
            break;
        }
        is_last_try = !backoff.wait();
        for (target, result) in targets.iter().zip(results.iter_mut()).filter(|(_, result)| may_pass(result)) {
            *result = check(target);
        }
    }
    classify(targets, results)
}

/// A named process need not be a candidate itself if one of its descendants is.
fn classify<T>(targets: &[Target], results: PageVec<Result<T>>) -> Result<PageVec<Verdict<T>>> {
    let mut is_candidate = PageVec::new();
    for (target, result) in targets.iter().zip(results.iter()) {
        is_candidate.push(!result.as_ref().is_err_and(|error| is_non_candidate(target.pid, error)))?;
    }
    let has_relative = |target: &Target| {
        let mut others = targets.iter().zip(is_candidate.iter());
        others.any(|(other, &is_candidate)| is_candidate && other.root == target.root)
    };
    let mut verdicts = PageVec::new();
    for ((target, result), is_candidate) in targets.iter().zip(results.into_each()).zip(is_candidate.iter()) {
        verdicts.push(match result {
            Ok(ready) => Verdict::Ready(ready),
            Err(error) if !is_candidate && (!target.is_named || has_relative(target)) => Verdict::Skipped(error),
            Err(error) if target.is_named => Verdict::Failed(detect::explain_number(target.pid, error)),
            Err(error) => Verdict::Failed(error),
        })?;
    }
    Ok(verdicts)
}

fn is_non_candidate(pid: Pid, error: &Error) -> bool {
    error.cause().is_non_candidate()
        || (error.cause().is_denial() && !Process::open(pid).is_ok_and(|process| detect::is_rocm(&process)))
}
