//! Messages on the host's standard error.

use core::fmt::{self, Write};

use rocinject_core::buffer::pages::Bytes;
use rocinject_core::error::Error;
use rocinject_core::frontend::{Frontend, Level};
use rocinject_core::process::environment::Environment;
use rocinject_core::rocm::settings::is_one_of;
use rocinject_core::sys::file::write_all;
use rocinject_core::sys::stdio::STDERR;
use rustix::process::Pid;

/// The least serious thing that is shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Log {
    Steps,
    Warnings,
    Errors,
    Nothing,
}

impl Log {
    /// The variable's name is that of ROCm 7.13 and later, or else of 7.1 and 7.2.
    pub fn of(environment: &Environment) -> Self {
        let level = environment.get_filled("ROCATTACH_LOG_LEVEL").or(environment.get("ROCPROF_LOG_LEVEL"));
        match level.unwrap_or_default() {
            level if is_one_of(level, "trace info 3 4 5") => Self::Steps,
            level if is_one_of(level, "error 1") => Self::Errors,
            level if is_one_of(level, "fatal 0 -1") => Self::Nothing,
            _ => Self::Warnings,
        }
    }

    /// `action` is "attach to" or "detach from".
    pub fn failure(self, action: &str, pid: i32, error: &Error) {
        self.write(Self::Errors, format_args!("error: cannot {action} PID {pid}: {error}"));
    }

    fn write(self, level: Self, message: fmt::Arguments) {
        let mut line = Bytes::new();
        if self <= level && writeln!(line, "rocinject: {message}").is_ok() {
            let _ = write_all(STDERR, &line);
        }
    }
}

impl Frontend for Log {
    fn say(&self, level: Level, pid: Pid, message: fmt::Arguments) {
        match level {
            Level::Step => self.write(Self::Steps, format_args!("PID {}: {message}", pid)),
            Level::Note => self.write(Self::Warnings, format_args!("note: PID {}: {message}", pid)),
            Level::Warning => self.write(Self::Warnings, format_args!("warning: PID {}: {message}", pid)),
        }
    }
}
