//! Giving a process on ROCm 7.1 or 7.2 the helper thread that later versions have.

use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::OFlags;
use rustix::process::Pid;

use crate::bail;
use crate::error::{Attempt, Result};
use crate::inject::{Site, choose};
use crate::process::Process;
use crate::rocm::target::attachment::{Purpose, State};
use crate::rocm::target::{Helper, readiness};
use crate::sys::file;
use crate::sys::lock::try_lock;

/// The application threads that have been tried, so that the next try takes another.
pub type Tried = heapless::Vec<Pid, 64>;

pub enum Found {
    Helper(Helper),
    /// A thread on which to start it, and the right to do so.
    Borrowable(Pid, OwnedFd),
}

/// Finds the helper thread, which we or another rocinject may have just started, or else a thread to borrow.
pub fn find(process: &Process, site: &Site, tried: &mut Tried, is_forced: bool) -> Result<Found> {
    if let Some(helper) = started(process, site)? {
        return Ok(Found::Helper(helper));
    }
    let lock = lock(process, site)?;
    // Whoever had the lock until now may have started one.
    if let Some(helper) = started(process, site)? {
        return Ok(Found::Helper(helper));
    }
    let tid = choose::idle_thread(process, site, tried, is_forced)
        .inspect_err(|_| tried.clear())
        .map_err(readiness::for_lack_of_helper)?;
    if tried.push(tid).is_err() {
        tried.clear();
    }
    Ok(Found::Borrowable(tid, lock))
}

/// The helper thread, or `None` if nobody has started one.
pub(super) fn started(process: &Process, site: &Site) -> Result<Option<Helper>> {
    // The call page is read first: a thread that is started after that read cannot be missed.
    let state = State::read(process, site)?;
    if let Some((helper, _)) = Helper::find(process, state.helper) {
        return Ok(Some(helper));
    }
    state.permits(Purpose::StartHelper)?;
    if state.result_of(Purpose::StartHelper) == Some(0) {
        bail!(RuntimeStarting, "the helper thread that was started in it has not appeared");
    }
    Ok(None)
}

/// Two of us could borrow different threads, so ptrace alone does not make one win. The lock is on
/// the target's PID namespace, which is the same inode from every container and needs no writable
/// file system. Each process in the namespace has the byte at its PID.
pub(super) fn lock(process: &Process, site: &Site) -> Result<OwnedFd> {
    let namespace = file::open(process.dir(), b"ns/pid", OFlags::RDONLY).to("open its PID namespace")?;
    if !try_lock(namespace.as_fd(), site.owner).to("lock its PID namespace")? {
        bail!(Busy, "another rocinject is borrowing one of its threads");
    }
    Ok(namespace)
}
