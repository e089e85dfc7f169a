//! Clocks and sleep.

#![allow(unsafe_code)]

use core::time::Duration;

use linux_raw_sys::general::{__NR_clock_gettime, CLOCK_MONOTONIC, CLOCK_REALTIME};
use rustix::time::Timespec;

use super::syscall::syscall;

/// Time since an arbitrary moment, for measuring.
pub fn monotonic() -> Duration {
    read(CLOCK_MONOTONIC)
}

/// Time since 1970, which every container and node agrees on.
pub fn wall() -> Duration {
    read(CLOCK_REALTIME)
}

/// The time that has passed since `start`, a reading of [`monotonic`].
pub fn since(start: Duration) -> Duration {
    monotonic().saturating_sub(start)
}

/// Sleeps for `duration`, or until a signal handler runs.
pub fn sleep(duration: Duration) {
    let _ = rustix::thread::nanosleep(&timespec(duration));
}

pub fn timespec(duration: Duration) -> Timespec {
    Timespec { tv_sec: duration.as_secs().try_into().unwrap_or(i64::MAX), tv_nsec: duration.subsec_nanos().into() }
}

/// rustix's version looks for the vDSO through the auxiliary vector, and panics where that cannot
/// be read: in a root with no `/proc`, or in a process with a file capability.
fn read(clock: u32) -> Duration {
    let mut now = Timespec::default();
    // SAFETY: the kernel writes one `Timespec`, and cannot fail for these clocks.
    let _ = unsafe { syscall(__NR_clock_gettime, [clock as usize, &raw mut now as usize, 0, 0, 0, 0]) };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}
