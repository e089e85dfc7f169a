//! One seized thread: its stops, and letting it go.

use linux_raw_sys::general::{__WALL, CLD_DUMPED, CLD_EXITED, CLD_KILLED, SIGTRAP};
use linux_raw_sys::ptrace::{PTRACE_EVENT_EXEC, PTRACE_EVENT_STOP};
use rustix::io::{self, Errno};
use rustix::process::{Pid, WaitId, WaitIdOptions, getpid, waitid};

use super::wait;
use crate::front::{Front, Patience};
use crate::process::Process;
use crate::sys::clock::Time;
use crate::sys::privilege;
use crate::sys::ptrace::{self, Registers, Request};

/// A thread that can stop does so in microseconds, on a machine that is not overloaded.
pub const STOP_LIMIT: Time = Time::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event {
    /// Stopped at our request, or after a SIGCONT.
    Interrupted,
    /// Stopped with the rest of the process, by SIGSTOP or its kin.
    GroupStop,
    Syscall,
    /// About to receive this signal.
    Signal(u32),
    Ended(End),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    Exited(i32),
    Killed(u32),
    Execed,
    /// Gone without a word: our host collected its status, or an exec changed its id.
    Vanished,
}

impl Event {
    fn of_stop(status: u32) -> Self {
        const SYSCALL: u32 = SIGTRAP | 0x80;
        match (status >> 8, status & 0xff) {
            (PTRACE_EVENT_EXEC, _) => Self::Ended(End::Execed),
            (PTRACE_EVENT_STOP, SIGTRAP) => Self::Interrupted,
            (PTRACE_EVENT_STOP, _) => Self::GroupStop,
            (_, SYSCALL) => Self::Syscall,
            (_, signal) => Self::Signal(signal),
        }
    }
}

pub struct Tracee<'f> {
    pub tid: Pid,
    pub front: &'f dyn Front,
    /// Whether its exit status is our host's to collect.
    is_our_child: bool,
    is_traced: bool,
}

impl<'f> Tracee<'f> {
    pub fn seize(process: &Process, tid: Pid, front: &'f dyn Front) -> io::Result<Self> {
        privilege::lend(|| process.is_within_reach(), || ptrace::request(tid, Request::Seize))?;
        let is_our_child = tid == process.pid && process.stat.parent == Some(getpid());
        Ok(Self { tid, front, is_our_child, is_traced: true })
    }

    /// A request fails only if the thread has been killed, which the next event reports.
    pub fn send(&self, request: Request) {
        let _ = ptrace::request(self.tid, request);
    }

    /// The stop that the thread is in, if any, or how it ended.
    pub fn poll(&mut self) -> Option<Event> {
        let event = peek(self.tid)?;
        if let Event::Ended(end) = event {
            self.is_traced = false;
            match end {
                End::Execed => self.send(Request::Detach(0)),
                // Its process cannot finish exiting, or an exec, until we collect it.
                End::Exited(_) | End::Killed(_) if !self.is_our_child => {
                    let _ = waitid(WaitId::Pid(self.tid), options(WaitIdOptions::empty()));
                }
                _ => {}
            }
        }
        Some(event)
    }

    /// Stops the thread, passing on any signal that comes first. `None` if it will not stop.
    pub fn stop(&mut self) -> Option<Event> {
        let patience = Patience::new(self.front, STOP_LIMIT);
        self.send(Request::Interrupt);
        loop {
            match self.poll() {
                Some(Event::Signal(signal)) => {
                    // Any stop uses up the request to stop.
                    self.send(Request::Interrupt);
                    self.send(Request::Continue(signal));
                }
                Some(event) => return Some(event),
                None if patience.wait() => {}
                None => return None,
            }
        }
    }

    /// The registers of the stopped thread, after undoing any EINTR that the stop caused.
    pub fn settle(&self) -> io::Result<Registers> {
        let mut registers = ptrace::registers(self.tid)?;
        if wait::undo_eintr(&mut registers.general) {
            ptrace::set_registers(self.tid, &registers)?;
        }
        Ok(registers)
    }

    /// Lets a stopped thread go. Only this request makes the kernel restart its system call.
    pub fn detach(&mut self) {
        self.is_traced &= ptrace::request(self.tid, Request::Detach(0)).is_err();
    }
}

impl Drop for Tracee<'_> {
    fn drop(&mut self) {
        // Twice: a thread that is killed as we detach still has to be collected.
        for _ in 0..2 {
            if self.is_traced && !matches!(self.stop(), None | Some(Event::Ended(_))) {
                let _ = self.settle();
                self.detach();
            }
        }
    }
}

/// A thread that calls exec takes over the id of its process, and is then still ours.
pub fn release_after_exec(pid: Pid) {
    if peek(pid) == Some(Event::Ended(End::Execed)) {
        // Until this stop is collected, the kernel refuses every request under the new id.
        let _ = waitid(WaitId::Pid(pid), options(WaitIdOptions::STOPPED) - WaitIdOptions::EXITED);
        let _ = ptrace::request(pid, Request::Detach(0));
    }
}

fn options(more: WaitIdOptions) -> WaitIdOptions {
    WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::from_bits_retain(__WALL) | more
}

/// Never collects a stop: if we died after collecting one, its signal would be lost.
fn peek(tid: Pid) -> Option<Event> {
    let status = match waitid(WaitId::Pid(tid), options(WaitIdOptions::NOWAIT)) {
        Ok(Some(status)) => status,
        Err(Errno::CHILD) => return Some(Event::Ended(End::Vanished)),
        // The library's host may have collected the stop with a `waitpid(-1)` of its own.
        Ok(None) | Err(_) => {
            let info = ptrace::stop_info(tid).ok()?;
            let is_event = info.code > 0x7f && info.code as u32 & 0x7f == info.signal;
            return Some(Event::of_stop(if is_event { info.code as u32 } else { info.signal }));
        }
    };
    Some(match status.raw_code() as u32 {
        CLD_EXITED => Event::Ended(End::Exited(status.exit_status()?)),
        CLD_KILLED | CLD_DUMPED => Event::Ended(End::Killed(status.terminating_signal()? as u32)),
        _ => Event::of_stop(status.trapping_signal()? as u32),
    })
}
