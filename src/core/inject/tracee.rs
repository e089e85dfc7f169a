//! One seized thread: its stops, and letting it go.

use linux_raw_sys::general::{__WALL, CLD_DUMPED, CLD_EXITED, CLD_KILLED, SIGTRAP};
use linux_raw_sys::ptrace::{PTRACE_EVENT_EXEC, PTRACE_EVENT_STOP};
use rustix::io::{self, Errno};
use rustix::process::{Pid, WaitId, WaitIdOptions, getpid, waitid};

use super::idle;
use crate::process::Process;
use crate::sys::clock::{self, Time};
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
    /// It ended with no status for us: our host collected its status, or an exec changed its id.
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

/// A thread that we have seized. It does not let go by itself: `tracer` sees to that.
#[derive(Clone, Copy)]
pub struct Tracee {
    pub tid: Pid,
    /// Whether its exit status is our host's to collect.
    is_our_child: bool,
    is_traced: bool,
    /// When it was asked to stop, if it has not stopped since.
    asked_to_stop: Option<Time>,
}

impl Tracee {
    pub fn seize(process: &Process, tid: Pid) -> io::Result<Self> {
        privilege::with_capability(|| process.is_open_to_caller(), || ptrace::request(tid, Request::Seize))?;
        let is_our_child = tid == process.pid && process.stat.parent == Some(getpid());
        Ok(Self { tid, is_our_child, is_traced: true, asked_to_stop: None })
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

    /// Asks the thread to stop, and passes on any signal that comes first. `None` until it has stopped.
    pub fn poll_stop(&mut self) -> Option<Event> {
        if self.asked_to_stop.is_none() {
            self.asked_to_stop = Some(clock::monotonic());
            self.send(Request::Interrupt);
        }
        loop {
            match self.poll()? {
                Event::Signal(signal) => {
                    // Any stop uses up the request to stop.
                    self.send(Request::Interrupt);
                    self.send(Request::Continue(signal));
                }
                event => {
                    self.asked_to_stop = None;
                    return Some(event);
                }
            }
        }
    }

    /// Whether it was asked to stop so long ago that it must be frozen, or stuck in the kernel.
    pub fn is_stuck(&self) -> bool {
        self.asked_to_stop.is_some_and(|asked| clock::since(asked) > STOP_LIMIT)
    }

    /// The registers of the stopped thread, after undoing any EINTR that the stop caused.
    pub fn settle(&self) -> io::Result<Registers> {
        let mut registers = ptrace::registers(self.tid)?;
        if idle::undo_eintr(&mut registers.general) {
            ptrace::set_registers(self.tid, &registers)?;
        }
        Ok(registers)
    }

    /// Lets a stopped thread go. Only this request makes the kernel restart its system call.
    pub fn detach(&mut self) {
        self.is_traced &= ptrace::request(self.tid, Request::Detach(0)).is_err();
    }

    /// Lets the thread go if it has stopped, which the kernel requires. Says whether it is free.
    pub fn try_release(&mut self) -> bool {
        if self.is_traced && !matches!(self.poll_stop(), None | Some(Event::Ended(_))) {
            let _ = self.settle();
            self.detach();
        }
        !self.is_traced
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
