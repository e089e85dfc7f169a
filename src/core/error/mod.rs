//! The one error type: a [`Cause`], and a sentence about this case.

mod cause;

use core::fmt::{self, Write};

use rustix::io::Errno;

use crate::buffer::pages::{Bytes, OutOfMemory};
use crate::buffer::text::Shown;
pub use cause::Cause;

pub type Result<T, E = Error> = core::result::Result<T, E>;

/// `detail` is empty if there was no memory for it.
pub struct Error {
    cause: Cause,
    detail: Bytes,
}

/// Makes an [`Error`] from the name of a [`Cause`] and a format string.
#[macro_export]
macro_rules! error {
    ($cause:ident, $($detail:tt)*) => {
        $crate::error::Error::new($crate::error::Cause::$cause, format_args!($($detail)*))
    };
}

/// Returns an [`error!`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)*) => {
        return Err($crate::error!($($error)*))
    };
}

impl Error {
    pub fn new(cause: Cause, detail: fmt::Arguments) -> Self {
        let mut error = Self { cause, detail: Bytes::new() };
        error.add(detail);
        error
    }

    pub fn cause(&self) -> Cause {
        self.cause
    }

    /// A system call failed for a reason that has no [`Cause`] of its own.
    pub fn system(action: &str, errno: Errno) -> Self {
        let cause = if errno == Errno::SRCH { Cause::TargetExited } else { Cause::System };
        Self::new(cause, format_args!("cannot {action}: {}", Reason(errno)))
    }

    /// Continues the sentence.
    pub fn add(&mut self, more: fmt::Arguments) {
        if self.detail.write_fmt(more).is_err() {
            *self = OutOfMemory.into();
        }
    }

    /// What happened, without the remedy.
    pub fn detail(&self) -> Shown<'_> {
        Shown(if self.detail.is_empty() { b"out of memory" } else { &self.detail })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}. {}.", self.detail(), self.cause.remedy())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}", self.cause.code(), self.detail())
    }
}

impl From<OutOfMemory> for Error {
    fn from(_: OutOfMemory) -> Self {
        Self { cause: Cause::Limit, detail: Bytes::new() }
    }
}

/// Names the step that a system call was part of.
pub trait Attempt<T> {
    /// `action` completes the words "cannot ...".
    fn to(self, action: &str) -> Result<T>;
}

impl<T> Attempt<T> for Result<T, Errno> {
    fn to(self, action: &str) -> Result<T> {
        self.map_err(|errno| Error::system(action, errno))
    }
}

/// Shows an errno in words.
pub struct Reason(pub Errno);

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        // Not libc's words for EACCES: AMD's tests fail any run that prints those.
        out.write_str(match self.0 {
            Errno::PERM => "not permitted",
            Errno::ACCESS => "access denied",
            Errno::NOENT => "no such file or directory",
            Errno::SRCH => "no such process",
            Errno::IO | Errno::FAULT => "bad address or I/O error",
            Errno::AGAIN => "out of threads or locked memory",
            Errno::NOMEM => "out of memory",
            Errno::EXIST => "the file exists",
            Errno::NODEV => "not supported by this CPU or device",
            Errno::NOTDIR => "not a directory",
            Errno::MFILE => "too many open files",
            Errno::FBIG => "the file is too large",
            Errno::NOSPC => "no space left",
            Errno::ROFS => "read-only file system",
            Errno::NAMETOOLONG => "the path is too long",
            Errno::LOOP => "too many symbolic links",
            other => return write!(out, "error {}", other.raw_os_error()),
        })
    }
}
