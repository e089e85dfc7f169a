//! Long work on files: showing how far it is, and hearing an interrupt.

use std::cell::Cell;

use rocinject_core::frontend::Frontend;
use rocinject_core::sys::clock::{self, Time};
use rustix::io::{self, Errno};
use rustix::process::Pid;

use super::console::Console;

/// Less than this is over before anybody wonders.
const LONG: u64 = 64 << 20;
/// How often a log, which has no line to redraw, gets a new one.
const LOG_EVERY: Time = Time::from_secs(10);

pub struct Meter<'c> {
    pub console: &'c Console,
    /// The interrupts that came before, such as the one that ended the window.
    earlier_interrupts: u32,
    began: Time,
    logged: Cell<Time>,
    done: Cell<u64>,
    total: Cell<u64>,
}

impl<'c> Meter<'c> {
    pub fn new(console: &'c Console) -> Self {
        let (began, earlier_interrupts) = (clock::monotonic(), console.interrupts());
        Self { console, earlier_interrupts, began, logged: began.into(), done: 0.into(), total: 0.into() }
    }

    /// Starts on the `bytes` of one process.
    pub fn start(&self, pid: Pid, bytes: u64) {
        self.done.set(0);
        self.total.set(bytes);
        if bytes >= LONG {
            self.console.remark(format_args!("PID {pid}: copying {} MiB; Ctrl-C stops it", bytes >> 20));
        }
    }

    /// Fails with `EINTR` once the user has asked to stop.
    pub fn check(&self) -> io::Result<()> {
        if self.console.interrupts() > self.earlier_interrupts { Err(Errno::INTR) } else { Ok(()) }
    }

    /// Counts what has been copied, and then makes the [`Self::check`].
    pub fn advance(&self, bytes: u64) -> io::Result<()> {
        self.done.update(|done| done + bytes);
        let line = format_args!("copied {} of {} MiB", self.done.get() >> 20, self.total.get() >> 20);
        if !self.console.status(clock::since(self.began), line) && clock::since(self.logged.get()) > LOG_EVERY {
            self.logged.set(clock::monotonic());
            self.console.remark(line);
        }
        self.check()
    }
}
