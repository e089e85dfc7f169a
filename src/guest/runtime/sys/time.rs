//! Clocks and sleeping. Times are in nanoseconds.

#![allow(unsafe_code)]

use core::ffi::c_int;

use super::{address, address_mut, syscall};

pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1_000_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    Wall = 0,
    Monotonic = 1,
    Boot = 7,
}

impl Clock {
    /// Asks the kernel, so the result suits a deadline even if the job fakes its C library's clocks.
    pub fn now(self) -> u64 {
        let mut time = [0u64; 2];
        // SAFETY: `clock_gettime` fills in these two words.
        let _ = unsafe { syscall(228, [self as usize, address_mut(&mut time)]) };
        time[0].wrapping_mul(SECOND).wrapping_add(time[1])
    }

    /// Asks the C library, as ROCm does, which needs no system call.
    #[inline(always)]
    pub fn now_fast(self) -> u64 {
        // SAFETY: this is the standard declaration.
        unsafe extern "C" {
            safe fn clock_gettime(clock: c_int, now: &mut [u64; 2]) -> c_int;
        }
        let mut time = [0; 2];
        clock_gettime(self as c_int, &mut time);
        time[0].wrapping_mul(SECOND).wrapping_add(time[1])
    }
}

/// A signal may end it early.
pub fn sleep(duration: u64) {
    const CLOCK_NANOSLEEP: usize = 230;
    let time = [duration / SECOND, duration % SECOND];
    // SAFETY: the call only reads the time.
    let _ = unsafe { syscall(CLOCK_NANOSLEEP, [Clock::Monotonic as usize, 0, address(&time)]) };
}
