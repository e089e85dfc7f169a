//! The standard streams, for the front ends.

#![allow(unsafe_code)]

use rustix::fd::BorrowedFd;
use rustix::stdio::{stderr, stdin, stdout};

// SAFETY: we never close these. If the library's host has, a write fails; the command fills the gap at start.
const STREAMS: [BorrowedFd; 3] = unsafe { [stdin(), stdout(), stderr()] };

pub const STDIN: BorrowedFd = STREAMS[0];
pub const STDOUT: BorrowedFd = STREAMS[1];
pub const STDERR: BorrowedFd = STREAMS[2];
