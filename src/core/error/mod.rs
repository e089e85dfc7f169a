//! The one error type: a [`Cause`], and a sentence about this case.

mod cause;
mod reason;

use core::fmt::{self, Write};

use rustix::io::Errno;

use crate::buffer::pages::{Bytes, OutOfMemory, PageVec};
use crate::buffer::text::Escaped;
pub use cause::Cause;
pub use reason::Reason;

pub type Result<T, E = Error> = core::result::Result<T, E>;

/// It is one word, since every `?` copies it. It has no element if there was no memory for one.
pub struct Error(PageVec<Facts>);

struct Facts {
    cause: Cause,
    detail: Bytes,
    remedy: &'static str,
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
        let mut error = Self::from(OutOfMemory);
        let _ = error.0.push(Facts { cause, detail: Bytes::new(), remedy: cause.remedy() });
        error.add(detail);
        error
    }

    pub fn cause(&self) -> Cause {
        self.0.first().map_or(Cause::Limit, |facts| facts.cause)
    }

    /// For a case that the usual remedy of its cause does not fit.
    pub fn with_remedy(mut self, remedy: &'static str) -> Self {
        self.0.iter_mut().for_each(|facts| facts.remedy = remedy);
        self
    }

    pub fn remedy(&self) -> &'static str {
        self.0.first().map_or(Cause::Limit.remedy(), |facts| facts.remedy)
    }

    /// A system call failed for a reason that has no [`Cause`] of its own.
    pub fn system(action: &str, errno: Errno) -> Self {
        let cause = if errno == Errno::SRCH { Cause::TargetExited } else { Cause::System };
        Self::new(cause, format_args!("cannot {action}: {}", Reason(errno)))
    }

    /// Continues the sentence.
    pub fn add(&mut self, more: fmt::Arguments) {
        if self.0.first_mut().is_some_and(|facts| facts.detail.write_fmt(more).is_err()) {
            *self = OutOfMemory.into();
        }
    }

    /// What happened, without the remedy.
    pub fn detail(&self) -> Escaped<'_> {
        Escaped(self.0.first().map_or(b"out of memory", |facts| &facts.detail))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}. {}.", self.detail(), self.remedy())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}", self.cause().code(), self.detail())
    }
}

impl From<OutOfMemory> for Error {
    fn from(_: OutOfMemory) -> Self {
        Self(PageVec::new())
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
