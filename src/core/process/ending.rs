//! How a process that is not our child has ended.

use core::fmt;

use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::CWD;

use super::Identity;
use super::stat::{Stat, exit_status};
use crate::sys::signal::SignalName;
use crate::sys::{file, pidfd};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Exited(u32),
    Killed(u32),
}

impl Ending {
    /// `/proc` tells until its parent has collected it. After that only `handle` does, from Linux 6.15.
    pub fn of(identity: Identity, handle: Option<&OwnedFd>) -> Option<Self> {
        let stat = file::read_at(CWD, file::name(format_args!("/proc/{}/stat", identity.pid)).as_bytes()).ok();
        let stat = stat.filter(|text| Stat::parse(text).is_some_and(|stat| stat.started == identity.started));
        let status = stat.and_then(|text| exit_status(&text)).or_else(|| pidfd::exit_status(handle?.as_fd()))?;
        Some(match status & 0x7f {
            0 => Self::Exited(status >> 8 & 0xff),
            signal => Self::Killed(signal),
        })
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Exited(status) => write!(out, "with status {status}"),
            Self::Killed(signal) => write!(out, "killed by {}", SignalName(signal)),
        }
    }
}
