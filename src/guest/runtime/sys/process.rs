//! Ids, names and limits.

#![allow(unsafe_code)]

use core::ffi::CStr;

use super::{address, address_mut, syscall};

pub fn id() -> u32 {
    // SAFETY: `getpid` has no arguments and no effect.
    unsafe { syscall(39, []) }.unwrap_or(0) as u32
}

pub fn thread_id() -> u32 {
    // SAFETY: nor has `gettid`.
    unsafe { syscall(186, []) }.unwrap_or(0) as u32
}

pub fn name_thread(name: &CStr) {
    // SAFETY: `prctl(PR_SET_NAME)` only reads the string.
    let _ = unsafe { syscall(157, [15, address(name)]) };
}

/// The largest file that the process may write.
pub fn file_size_limit() -> u64 {
    let mut limits = [u64::MAX; 2];
    // SAFETY: `prlimit64` fills in these two words.
    let _ = unsafe { syscall(302, [0, 1, 0, address_mut(&mut limits)]) };
    limits[0]
}

/// Runs `work`, during which no thread of the process can open a file.
pub fn without_new_files(work: impl FnOnce()) {
    const OPEN_FILES: usize = 7;
    let mut limits = [0u64; 2];
    // SAFETY: `prlimit64` reads or fills in two words.
    unsafe {
        if syscall(302, [0, OPEN_FILES, 0, address_mut(&mut limits)]).is_ok()
            && syscall(302, [0, OPEN_FILES, address(&[0, limits[1]])]).is_ok()
        {
            work();
            let _ = syscall(302, [0, OPEN_FILES, address(&limits)]);
        }
    }
}
