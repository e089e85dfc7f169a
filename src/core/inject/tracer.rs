//! Making sure that every thread we seize is let go again.
//!
//! Only a stopped thread can be let go, and one that is stuck in the kernel does not stop. Waiting
//! for it would hold up every other target, so it is set aside here and tried again.

use core::cell::RefCell;
use core::ops::{Deref, DerefMut};

use rustix::io;
use rustix::process::Pid;

use super::tracee::Tracee;
use crate::buffer::pages::PageVec;
use crate::frontend::{Backoff, Frontend};
use crate::process::Process;
use crate::sys::clock::Time;

/// How long a release is waited for on the spot.
const PROMPT: Time = Time::from_millis(5);

/// The tracing done by one thread of ours. Dropping it waits for the threads that were set aside.
pub struct Tracer<'f> {
    pub frontend: &'f dyn Frontend,
    set_aside: RefCell<PageVec<Tracee>>,
}

/// A seized thread that is let go when this is dropped.
pub struct Seized<'t> {
    tracee: Tracee,
    pub tracer: &'t Tracer<'t>,
}

impl<'f> Tracer<'f> {
    pub fn new(frontend: &'f dyn Frontend) -> Self {
        Self { frontend, set_aside: RefCell::default() }
    }

    pub(super) fn seize(&self, process: &Process, tid: Pid) -> io::Result<Seized<'_>> {
        Ok(Seized { tracee: Tracee::seize(process, tid)?, tracer: self })
    }

    /// Lets go of each thread that was set aside and has stopped since.
    pub fn release_stopped(&self) {
        self.set_aside.borrow_mut().retain_mut(|tracee| !tracee.try_release());
    }
}

impl Drop for Tracer<'_> {
    fn drop(&mut self) {
        let backoff = Backoff::new(self.frontend, Time::MAX);
        while !self.set_aside.get_mut().iter().all(Tracee::is_stuck) && backoff.wait() {
            self.release_stopped();
        }
    }
}

impl Drop for Seized<'_> {
    fn drop(&mut self) {
        if self.tracee.try_release() {
            return;
        }
        let backoff = Backoff::new(self.tracer.frontend, PROMPT);
        while backoff.wait() {
            if self.tracee.try_release() {
                return;
            }
        }
        // Without memory for the list, the kernel lets it go when our thread exits.
        let _ = self.tracer.set_aside.borrow_mut().push(self.tracee);
    }
}

impl Deref for Seized<'_> {
    type Target = Tracee;

    fn deref(&self) -> &Tracee {
        &self.tracee
    }
}

impl DerefMut for Seized<'_> {
    fn deref_mut(&mut self) -> &mut Tracee {
        &mut self.tracee
    }
}
