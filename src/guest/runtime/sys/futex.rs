//! Waiting for another thread of the process.

#![allow(unsafe_code)]

use core::sync::atomic::AtomicU32;

use super::time::{Clock, SECOND};
use super::{Result, address, syscall};

/// Sleeps while `word` holds `value`, at most until a `deadline` on the wall or monotonic clock. It may return early.
pub fn wait(word: &AtomicU32, value: u32, deadline: Option<(Clock, u64)>) -> Result<()> {
    const WAIT_BITSET_PRIVATE: usize = 137;
    let by_wall_clock = if matches!(deadline, Some((Clock::Wall, _))) { 256 } else { 0 };
    let time = deadline.map(|(_, time)| [time / SECOND, time % SECOND]);
    let arguments =
        [address(word), WAIT_BITSET_PRIVATE | by_wall_clock, value as usize, time.as_ref().map_or(0, address), 0, !0];
    // SAFETY: `futex` only reads the word and the time.
    unsafe { syscall(202, arguments) }.map(drop)
}

pub fn wake_all(word: &AtomicU32) {
    const WAKE_PRIVATE: usize = 129;
    // SAFETY: `futex` uses only the word's address.
    let _ = unsafe { syscall(202, [address(word), WAKE_PRIVATE, i32::MAX as usize]) };
}
