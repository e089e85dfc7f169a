//! Messages on the host's standard error.

use core::cell::RefCell;
use core::fmt::{self, Write};

use rocinject_core::buffer::pages::Bytes;
use rocinject_core::error::Error;
use rocinject_core::frontend::{Frontend, Level};
use rocinject_core::process::environment::Environment;
use rocinject_core::rocm::settings::is_one_of;
use rocinject_core::sys::file::write_all;
use rocinject_core::sys::stdio::STDERR;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Pid;

/// The least serious thing that is shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Escaped {
    Steps,
    Warnings,
    Errors,
    Nothing,
}

/// The log of one call. What its reader has no room for is kept until the call's end, since we
/// may be holding a target's thread.
pub struct Log {
    shown: Escaped,
    pending: RefCell<Bytes>,
}

impl Log {
    /// The variable's name is that of ROCm 7.13 and later, or else of 7.1 and 7.2.
    pub fn of(environment: &Environment) -> Self {
        let level = environment.get_filled("ROCATTACH_LOG_LEVEL").or(environment.get("ROCPROF_LOG_LEVEL"));
        let shown = match level.unwrap_or_default() {
            level if is_one_of(level, "trace info 3 4 5") => Escaped::Steps,
            level if is_one_of(level, "error 1") => Escaped::Errors,
            level if is_one_of(level, "fatal 0 -1") => Escaped::Nothing,
            _ => Escaped::Warnings,
        };
        Self { shown, pending: RefCell::default() }
    }

    /// `action` is "attach to" or "detach from".
    pub fn failure(&self, action: &str, pid: i32, error: &Error) {
        self.write(Escaped::Errors, format_args!("error: cannot {action} PID {pid}: {error}"));
    }

    fn write(&self, level: Escaped, message: fmt::Arguments) {
        /// A pipe that polls as writable takes this much without waiting.
        const SURE: usize = 4096;
        let mut pending = self.pending.borrow_mut();
        let has_room = || poll(&mut [PollFd::new(&STDERR, PollFlags::OUT)], Some(&Timespec::default())) == Ok(1);
        if self.shown <= level
            && writeln!(pending, "rocinject: {message}").is_ok()
            && pending.len() <= SURE
            && has_room()
        {
            let _ = write_all(STDERR, &core::mem::take(&mut *pending));
        }
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let _ = write_all(STDERR, self.pending.get_mut());
    }
}

impl Frontend for Log {
    fn say(&self, level: Level, pid: Pid, message: fmt::Arguments) {
        match level {
            Level::Step => self.write(Escaped::Steps, format_args!("PID {}: {message}", pid)),
            Level::Note => self.write(Escaped::Warnings, format_args!("note: PID {}: {message}", pid)),
            Level::Warning => self.write(Escaped::Warnings, format_args!("warning: PID {}: {message}", pid)),
        }
    }
}
