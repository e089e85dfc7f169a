//! The two ways in which a library's panic handler can end. Nothing unwinds into the job's code.

#![allow(unsafe_code)]

use crate::sys::time;

// SAFETY: this is the standard declaration.
unsafe extern "C" {
    /// For a thread that others would wait for forever.
    pub safe fn abort() -> !;
}

/// Puts this thread to sleep for good, so that the job loses no more than the thread.
pub fn park() -> ! {
    loop {
        time::sleep(u64::MAX);
    }
}
