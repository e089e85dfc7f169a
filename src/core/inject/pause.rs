//! Stopping a thread only to look at it. Nothing is written into its process.

use linux_raw_sys::ptrace::pt_regs;
use rustix::io::{Errno, Result};
use rustix::process::Pid;

use super::tracee::{self, Event};
use super::tracer::{Seized, Tracer};
use crate::process::Process;
use crate::sys::{privilege, ptrace};

/// A thread that has been asked to stop. Dropping this lets it go, and so does our death.
pub struct Pause<'t> {
    tracee: Seized<'t>,
}

impl<'t> Pause<'t> {
    pub fn begin(process: &Process, tid: Pid, tracer: &'t Tracer) -> Result<Self> {
        let pause = Self { tracee: tracer.seize(process, tid)? };
        // Ids are reused, and the process may have run a setuid program since we looked.
        let is_same = process.has_thread(tid) && (!privilege::has_file_capability() || process.is_open_to_caller());
        if is_same { Ok(pause) } else { Err(Errno::SRCH) }
    }

    /// If the thread has stopped, passes its registers to `copy` and then lets it go. Fails if it has ended.
    pub fn poll<T>(&mut self, process: &Process, copy: impl FnOnce(&pt_regs) -> T) -> Result<Option<T>> {
        let registers = match self.tracee.poll_stop() {
            None => return Ok(None),
            Some(Event::Ended(_)) => {
                tracee::release_after_exec(process.pid);
                return Err(Errno::SRCH);
            }
            // An EINTR here is that of the stop signal, and the program would have got it without us.
            Some(Event::GroupStop) => ptrace::registers(self.tracee.tid)?,
            Some(_) => self.tracee.settle()?,
        };
        let copied = copy(&registers.general);
        self.tracee.detach();
        Ok(Some(copied))
    }
}
