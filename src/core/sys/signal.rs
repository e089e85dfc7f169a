//! Signal sets, and receiving signals without a handler.

#![allow(unsafe_code)]

use core::fmt;

use linux_raw_sys::general::{
    __NR_rt_sigaction, __NR_rt_sigprocmask, __NR_signalfd4, O_CLOEXEC, O_NONBLOCK, SIG_BLOCK, SIG_UNBLOCK,
};
use rustix::fd::{FromRawFd, OwnedFd};
use rustix::io::Result;

use super::syscall::syscall;

/// The kernel's `sigset_t`: bit 0 is signal 1.
#[repr(transparent)]
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct SignalSet(pub u64);

impl SignalSet {
    pub const EMPTY: Self = Self(0);

    pub const fn of(mut signals: &[u32]) -> Self {
        let mut bits = 0;
        while let [signal, rest @ ..] = signals {
            bits |= 1 << (*signal - 1);
            signals = rest;
        }
        Self(bits)
    }

    pub const fn contains(self, signal: u32) -> bool {
        matches!(signal, 1..=64) && self.0 & Self::of(&[signal]).0 != 0
    }

    /// Blocks or unblocks these signals in the calling thread.
    pub fn set_blocked(self, blocked: bool) -> Result<()> {
        let how = if blocked { SIG_BLOCK } else { SIG_UNBLOCK } as usize;
        let arguments = [how, &raw const self as usize, 0, size_of::<Self>(), 0, 0];
        // SAFETY: the kernel reads one set.
        unsafe { syscall(__NR_rt_sigprocmask, arguments) }.map(drop)
    }

    /// The signals that the calling thread blocks.
    pub fn blocked() -> Result<Self> {
        let mut set = Self::EMPTY;
        let arguments = [SIG_BLOCK as usize, 0, &raw mut set as usize, size_of::<Self>(), 0, 0];
        // SAFETY: the kernel writes one set.
        unsafe { syscall(__NR_rt_sigprocmask, arguments) }.map(|_| set)
    }

    /// A non-blocking descriptor from which these signals can be read while they are blocked.
    pub fn descriptor(self) -> Result<OwnedFd> {
        let flags = (O_CLOEXEC | O_NONBLOCK) as usize;
        let arguments = [usize::MAX, &raw const self as usize, size_of::<Self>(), flags, 0, 0];
        // SAFETY: the kernel reads one set, and returns a descriptor that nothing else owns.
        unsafe { Ok(OwnedFd::from_raw_fd(syscall(__NR_signalfd4, arguments)? as i32)) }
    }
}

const SIG_DFL: usize = 0;
const SIG_IGN: usize = 1;

/// Has this process ignore `signal`, or else take its default action.
pub fn set_ignored(signal: u32, is_ignored: bool) -> Result<()> {
    let action = [if is_ignored { SIG_IGN } else { SIG_DFL }, 0, 0, 0];
    let arguments = [signal as usize, &raw const action as usize, 0, size_of::<SignalSet>(), 0, 0];
    // SAFETY: the kernel reads one `sigaction`, which names no code to run.
    unsafe { syscall(__NR_rt_sigaction, arguments) }.map(drop)
}

/// Whether this process ignores `signal`, as it does SIGHUP under `nohup`.
pub fn is_ignored(signal: u32) -> bool {
    let mut action = [0usize; 4];
    let arguments = [signal as usize, 0, &raw mut action as usize, size_of::<SignalSet>(), 0, 0];
    // SAFETY: the kernel writes one `sigaction`, which is four words with the handler first.
    unsafe { syscall(__NR_rt_sigaction, arguments) }.is_ok() && action[0] == SIG_IGN
}

/// Shows a signal by its name.
pub struct SignalName(pub u32);

impl fmt::Display for SignalName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM \
            STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
        let name = NAMES.split(' ').nth((self.0 as usize).wrapping_sub(1));
        match name {
            Some(name) => write!(out, "SIG{name}"),
            None => write!(out, "signal {}", self.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use linux_raw_sys::general::{SIGHUP, SIGSEGV, SIGSYS, SIGTERM};

    use super::*;

    #[test]
    fn names_line_up_with_the_kernels_numbers() {
        let names = [0, SIGHUP, SIGSEGV, SIGTERM, SIGSYS, 34].map(|signal| SignalName(signal).to_string());
        assert_eq!(names, ["signal 0", "SIGHUP", "SIGSEGV", "SIGTERM", "SIGSYS", "signal 34"]);
    }
}
