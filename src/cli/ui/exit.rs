//! The exit status.

use std::fmt;

use rocinject_core::error::Reason;
use rocinject_core::sys::file;
use rocinject_core::sys::stdio::{STDERR, STDOUT};

use super::console::Console;
use crate::os::io::Stream;

const LOST: &str = "cannot write to standard output";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Failure = 1,
    Usage = 2,
    /// Some processes failed and others worked.
    Partial = 3,
    /// The command worked, and found what `--fail-on` or `--fail-over` names.
    Verdict = 4,
}

impl Exit {
    /// A node never judges a verdict, so it never has that status.
    pub fn of_node(status: u8) -> Option<Self> {
        [Self::Success, Self::Failure, Self::Usage, Self::Partial].into_iter().find(|&exit| exit as u8 == status)
    }

    /// A failure of the command itself says more than a verdict.
    pub fn or_verdict(self, is_found: bool) -> Self {
        if self == Self::Success && is_found { Self::Verdict } else { self }
    }

    /// Prints the help or the version.
    pub fn after_printing(text: &str) -> Self {
        let Err(errno) = file::write_all(STDOUT, text.as_bytes()) else { return Self::Success };
        let _ = file::write_all(STDERR, format!("rocinject: error: {LOST}: {}\n", Reason(errno)).as_bytes());
        Self::Failure
    }

    pub fn after_usage_error(message: &str) -> Self {
        let _ = file::write_all(STDERR, format!("rocinject: {message}\nTry `rocinject --help`.\n").as_bytes());
        Self::Usage
    }

    /// A command whose answer did not reach standard output has failed.
    pub fn unless_output_was_lost(self, console: &Console) -> Self {
        let reason: &dyn fmt::Display = match console.io.failure(Stream::Out) {
            Some(errno) => &Reason(errno),
            None if console.io.has_backlog(Stream::Out) => &"its reader has stalled",
            None => return self,
        };
        let is_answer = console.options.json || !console.options.is_only_progress;
        let (level, exit) = if is_answer { ("error", Self::Failure) } else { ("warning", self) };
        console.err(format_args!("{level}: {LOST}: {reason}"));
        exit
    }
}
