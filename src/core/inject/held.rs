//! Stopping one thread, and checking that it was idle.

use rustix::io::Errno;
use rustix::process::Pid;

use super::idle::{self, Wait};
use super::tracee::Event;
use super::tracer::{Seized, Tracer};
use super::{Site, safe_point};
use crate::error::{Attempt, Error, Result};
use crate::process::status::Status;
use crate::process::{Process, access};
use crate::sys::privilege;
use crate::sys::ptrace::{self, ThreadState};
use crate::sys::signal::SignalSet;
use crate::{bail, error};

const USER_CODE_64: u64 = 0x33;

/// What a thread was chosen as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It exists to take such calls, or the user has accepted the risk that it may not.
    Trusted,
    /// One of the application's, which waits.
    Idle,
    /// One of the application's that may be running. It is held only if it stops at a point that is safe for a call.
    Running,
}

/// A thread that has been seized, and is on its way to a stop.
pub struct Stopping<'t> {
    tracee: Seized<'t>,
    site: Site,
    saved: ThreadState,
    signals_in_use: SignalSet,
    filter_count: u32,
    role: Role,
}

/// A thread stopped in a wait. Nobody else can hold it too, which is what makes one injector win.
pub struct Held<'t> {
    pub(super) tracee: Seized<'t>,
    pub(super) site: Site,
    pub(super) saved: ThreadState,
    pub(super) wait: Wait,
    pub(super) signals_in_use: SignalSet,
    /// How many seccomp filters it has.
    pub filter_count: u32,
}

impl Held<'_> {
    /// Has a wait with a relative timeout start over afterwards, for a thread that will get another call.
    /// Left to go on, it would fail with `EINTR` if that call slept.
    pub fn start_wait_over(&mut self) {
        if self.wait == Wait::Timed {
            idle::forget_restart_block(&mut self.saved.registers.general);
            self.wait = Wait::Repeatable;
        }
    }

    /// The refusals that can be made without touching the thread.
    pub fn check(status: &Status) -> Result<()> {
        access::check_untraced(status)?;
        if status.state == b'T' {
            return Err(stopped());
        }
        if status.seccomp == linux_raw_sys::ptrace::SECCOMP_MODE_STRICT {
            bail!(StrictSeccomp, "it runs under strict seccomp, which would kill it at our first system call");
        }
        if status.has_shadow_stack { Err(shadow_stack()) } else { Ok(()) }
    }
}

impl<'t> Stopping<'t> {
    /// Seizes thread `tid`, and no other. Fails with `NoSafeThread` unless it is asleep, or may be running.
    pub fn begin(process: &Process, site: &Site, tid: Pid, role: Role, tracer: &'t Tracer) -> Result<Self> {
        let status = process.thread_status(tid).ok_or_else(|| not_idle(tid))?;
        Held::check(&status)?;
        match status.state {
            b'S' => {}
            b'R' if role == Role::Running => {}
            b'D' => bail!(NoSafeThread, "its thread {tid} is stuck in the kernel"),
            _ => return Err(not_idle(tid)),
        }
        let saved = ThreadState::new().to("make room for its registers")?;
        let tracee = tracer.seize(process, tid).map_err(|errno| match errno {
            Errno::SRCH => not_idle(tid),
            _ => refusal(process, tid),
        })?;
        Ok(Self {
            tracee,
            site: *site,
            saved,
            signals_in_use: status.signals_in_use,
            filter_count: status.filters,
            role,
        })
    }

    /// Whether the thread has stopped, so that [`Self::hold`] can follow.
    pub fn poll(&mut self, process: &Process) -> Result<bool> {
        match self.tracee.poll_stop() {
            Some(Event::Interrupted) => Ok(true),
            Some(Event::GroupStop) => Err(stopped()),
            Some(_) => Err(not_idle(self.tracee.tid)),
            None if self.tracee.is_stuck() && !process.is_runnable(self.tracee.tid) => {
                bail!(Frozen, "it does not stop: it is frozen, or stuck in the kernel")
            }
            None => Ok(false),
        }
    }

    /// Checks the stopped thread, and saves its state. Fails with `NoSafeThread` unless it was idle.
    pub fn hold(self, process: &Process) -> Result<Held<'t>> {
        let Self { tracee, site, mut saved, signals_in_use, filter_count, role } = self;
        let tid = tracee.tid;
        let registers = tracee.settle().to("read its registers")?;
        let wait = match Wait::interrupted(&registers.general, site.is_musl) {
            Some(wait) => wait,
            // It has no wait that a call could spoil.
            None if role == Role::Running && safe_point::is_at_safe_point(process, tid, &registers) => Wait::Repeatable,
            None if role == Role::Running => {
                bail!(NoSafeThread, "no thread is idle, and thread {tid} is never at a safe point")
            }
            None => return Err(not_idle(tid)),
        };
        // Ids are reused, and the process may have run another program since we looked.
        if !process.has_thread(tid)
            || !site.is_current(process)
            || (privilege::has_file_capability() && !process.is_open_to_caller())
        {
            bail!(TargetExeced, "the process has exited or run another program");
        }
        if registers.general.cs != USER_CODE_64 {
            bail!(Not64Bit, "it runs 32-bit code");
        }
        if ptrace::has_shadow_stack(tid) {
            return Err(shadow_stack());
        }
        saved.save(tid).to("save its registers")?;
        if role != Role::Trusted
            && let Err(why) = safe_point::check_waiting(process, tid, &saved)
        {
            let error = error!(NoSafeThread, "its thread {tid} {why}");
            return Err(error.with_remedy("Try again when it has got on, or add --force to accept the risk"));
        }
        Ok(Held { tracee, site, saved, wait, signals_in_use, filter_count })
    }
}

fn not_idle(tid: Pid) -> Error {
    error!(NoSafeThread, "its thread {tid} is not waiting in a system call")
}

fn refusal(process: &Process, tid: Pid) -> Error {
    let untraced = process.thread_status(tid).map_or(Ok(()), |status| access::check_untraced(&status));
    untraced.and_then(|()| access::check(process)).err().unwrap_or_else(access::traced_from_outside)
}

fn stopped() -> Error {
    error!(Stopped, "it is stopped, and its threads may hold locks that the call needs")
}

fn shadow_stack() -> Error {
    error!(ShadowStack, "it uses a shadow stack, under which it could not restore itself if we died")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Cause;

    #[test]
    fn a_thread_with_a_shadow_stack_is_refused() {
        let status = Status::parse(b"State:\tS\nTgid:\t1\nx86_Thread_features:\tshstk \n").unwrap();
        assert_eq!(Held::check(&status).map_err(|error| error.cause()), Err(Cause::ShadowStack));
    }
}
