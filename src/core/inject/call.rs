//! A call in progress: forwarding signals to it, noticing its end, and restoring the thread.

use linux_raw_sys::ptrace::pt_regs;
use rustix::io::Errno;
use rustix::process::Pid;

use super::exit::{self, Fault};
use super::idle::{self, Wait};
use super::stub::Label;
use super::tracee::{End, Event};
use super::tracer::Seized;
use super::{Held, Site};
use crate::bail;
use crate::error::{Attempt, Error, Result};
use crate::memory::Address;
use crate::process::{Identity, Process};
use crate::sys::clock::Age;
use crate::sys::clock::{self, Time};
use crate::sys::ptrace::{self, Request, ThreadState};
use crate::sys::signal::SignalSet;

/// How often the call page is read in case the stub finished without telling us.
const CHECK_EVERY: Time = Time::from_millis(250);
/// The most stops that one poll handles, so that a signal storm cannot starve other calls.
const STOPS_PER_POLL: usize = 64;
/// What rax holds on entry to a system call.
const ENTERING: u64 = -(Errno::NOSYS.raw_os_error() as i64) as u64;

/// Dropping a call never rewinds it, which would abandon the locks that it holds.
pub struct Call<'t> {
    tracee: Seized<'t>,
    identity: Identity,
    pub(super) site: Site,
    saved: ThreadState,
    /// With `None`, the thread stops at each system call.
    pub(super) signal: Option<u32>,
    is_mapped: bool,
    /// Whether the thread is stopped at the end of the stub.
    is_at_end: bool,
    wait: Wait,
    signals_in_use: SignalSet,
    filter_count: u32,
    keeps_restart_block: bool,
    fault: Option<Fault>,
    /// When the call was let go, by the monotonic clock.
    pub started: Time,
    checked: Time,
    seemed_finished: bool,
    /// Whether the last poll found the thread stopped, in which case it may soon stop again.
    pub is_lively: bool,
}

impl<'t> Call<'t> {
    /// Lets a thread that has been pointed at the stub run to the end of its `mmap`.
    pub(super) fn begin(held: Held<'t>, identity: Identity, signal: Option<u32>) -> Self {
        let call = Self {
            keeps_restart_block: held.wait.needs_restart_block(),
            tracee: held.tracee,
            identity,
            site: held.site,
            saved: held.saved,
            signal,
            is_mapped: false,
            is_at_end: false,
            wait: held.wait,
            signals_in_use: held.signals_in_use,
            filter_count: held.filter_count,
            fault: None,
            started: clock::monotonic(),
            checked: Time::ZERO,
            seemed_finished: false,
            is_lively: true,
        };
        call.resume(0);
        call
    }

    pub(super) fn tid(&self) -> Pid {
        self.tracee.tid
    }

    /// The stub's mapping, once it has made one.
    pub(super) fn poll_mapping(&mut self) -> Result<Option<Address>> {
        let Some(registers) = self.run_to(Label::Mapped)? else { return Ok(None) };
        if let error @ -4095..0 = registers.rax as i64 {
            self.restore()?;
            return Err(Error::system("map a stack in it", Errno::from_raw_os_error(-error as i32)));
        }
        self.is_mapped = true;
        Ok(Some(Address(registers.rax)))
    }

    /// Lets the stub make the call.
    pub(super) fn proceed(&mut self) {
        self.started = clock::monotonic();
        self.checked = self.started;
        self.resume(0);
    }

    /// The callee's result once it has returned. [`Self::finish`] or [`Self::again`] must then follow.
    /// Fails if `timeout` has passed.
    pub fn poll(&mut self, process: &Process, timeout: Time) -> Result<Option<i32>> {
        let end = if self.signal.is_some() { Label::Signalled } else { Label::Unmapped };
        if let Some(registers) = self.run_to(end)? {
            self.is_at_end = true;
            return Ok(Some(registers.r14 as i32));
        }
        let now = clock::monotonic();
        if now - self.started > timeout {
            bail!(
                Timeout,
                "the call is still running after {}, and will finish alone; its outcome is unknown",
                Age(timeout)
            );
        }
        if now - self.checked < CHECK_EVERY {
            return Ok(None);
        }
        // A seccomp filter may have swallowed the signal. The stub then returns through its frame.
        self.checked = now;
        let result = self.site.call_page(process).ok().flatten().and_then(|page| page.result());
        let is_sure = core::mem::replace(&mut self.seemed_finished, result.is_some());
        Ok(result.filter(|_| is_sure))
    }

    /// Restores the thread, and lets it go.
    pub fn finish(mut self) -> Result<()> {
        if self.is_at_end { self.restore() } else { Ok(()) }
    }

    /// Keeps the thread for another call, if it can be kept. Its frame still holds its real state.
    pub fn again(self) -> Result<Option<Held<'t>>> {
        if !self.is_at_end || self.wait != Wait::Repeatable {
            return self.finish().map(|()| None);
        }
        let Self { tracee, site, saved, wait, signals_in_use, filter_count, .. } = self;
        Ok(Some(Held { tracee, site, saved, wait, signals_in_use, filter_count }))
    }

    /// Passes on every stop but the one at `goal`, and returns the registers there.
    fn run_to(&mut self, goal: Label) -> Result<Option<pt_regs>> {
        self.is_lively = false;
        for _ in 0..STOPS_PER_POLL {
            let Some(event) = self.tracee.poll() else { break };
            self.is_lively = true;
            let signal = match event {
                Event::Ended(end) => return Err(self.ended(end)),
                // This keeps it stopped until SIGCONT, as if we were not there.
                Event::GroupStop => {
                    self.tracee.send(Request::Listen);
                    continue;
                }
                Event::Interrupted | Event::Syscall => 0,
                Event::Signal(signal) => signal,
            };
            // It fails only if the thread has just been killed, which the next event reports.
            let Ok(registers) = ptrace::registers(self.tracee.tid).map(|registers| registers.general) else { break };
            let is_ours = match event {
                Event::Syscall => {
                    self.keeps_restart_block &= !idle::overwrites_restart_block(&registers);
                    registers.rax != ENTERING
                }
                _ => self.is_mapped && self.signal == Some(signal),
            };
            if is_ours && registers.rip == self.site.label(goal).0 {
                return Ok(Some(registers));
            }
            if signal != 0 {
                self.note_fault();
            }
            self.resume(signal);
        }
        Ok(None)
    }

    /// A fault is passed on like any signal: runtimes fault on purpose, and have handlers.
    fn note_fault(&mut self) {
        if let Ok(info) = ptrace::stop_info(self.tracee.tid)
            && info.code > 0
        {
            self.fault = Some(Fault { signal: info.signal, address: Address(info.address) });
        }
    }

    fn resume(&self, signal: u32) {
        let at_full_speed = self.is_mapped && self.signal.is_some();
        self.tracee.send(if at_full_speed { Request::Continue(signal) } else { Request::Step(signal) });
    }

    fn restore(&mut self) -> Result<()> {
        if !self.keeps_restart_block {
            idle::forget_restart_block(&mut self.saved.registers.general);
        }
        let restored = self.saved.restore(self.tracee.tid);
        self.tracee.detach();
        restored.to("restore its thread")
    }

    fn ended(&self, end: End) -> Error {
        exit::explain(self.tracee.tracer.frontend, self.identity, &self.site, end, self.fault)
    }
}
