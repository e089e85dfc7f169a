//! Mappings.

#![allow(unsafe_code)]

use core::sync::atomic::AtomicUsize;

use super::{EFAULT, Result, address, syscall};

pub const PAGE: usize = 4096;

pub const READ: usize = 1;
pub const WRITE: usize = 2;
const PRIVATE_ANONYMOUS: usize = 0x22;
const MADV_WIPEONFORK: usize = 18;

pub fn is_readable(address: usize) -> bool {
    // SAFETY: `rt_sigprocmask` reads the mask first, and then does nothing for want of a valid action.
    unsafe { syscall(14, [usize::MAX, address, 0, 8]) != Err(EFAULT) }
}

/// Whether a write to `word` would succeed now. The word does not change.
pub fn is_writable(word: &AtomicUsize) -> bool {
    const WAKE_OP_PRIVATE: usize = 133;
    const ADD_ZERO: usize = 1 << 28;
    let address = word.as_ptr().expose_provenance();
    // SAFETY: the kernel adds 0 to the word atomically, and nobody waits on it.
    unsafe { syscall(202, [address, WAKE_OP_PRIVATE, 0, 0, address, ADD_ZERO]) != Err(EFAULT) }
}

/// A page of zeros where nothing was mapped.
pub struct ZeroPage(usize);

impl ZeroPage {
    pub fn at(address: usize) -> Option<Self> {
        // SAFETY: without `MAP_FIXED`, `mmap` replaces nothing.
        let page = unsafe { syscall(9, [address, PAGE, READ, PRIVATE_ANONYMOUS, usize::MAX]) }.ok().map(Self)?;
        (page.0 == address).then_some(page)
    }
}

impl Drop for ZeroPage {
    fn drop(&mut self) {
        // SAFETY: the page is ours.
        let _ = unsafe { syscall(11, [self.0, PAGE]) };
    }
}

/// Sets the protection of the page that holds `address`.
///
/// # Safety
/// No code may need an access that `protection` takes away.
pub unsafe fn protect_page(address: usize, protection: usize) -> Result<()> {
    // SAFETY: passed on to the caller.
    unsafe { syscall(10, [address / PAGE * PAGE, PAGE, protection]) }.map(drop)
}

/// Zeroed words that are never unmapped, since a thread that was descheduled may yet write to them.
/// The result is their address.
pub fn map(words: usize) -> Option<u64> {
    // SAFETY: a new mapping disturbs nothing.
    let address = unsafe { syscall(9, [0, words * 8, READ | WRITE, PRIVATE_ANONYMOUS, usize::MAX]) };
    address.ok().map(|address| address as u64)
}

/// Memory for which all zeros is a valid value at any moment, and which covers whole pages.
///
/// # Safety
///
/// The type must hold nothing but atomic integers.
pub unsafe trait Zeroable {}

/// Linux before 4.14 refuses, and a child then has a copy with the wrong owner.
pub fn wipe_on_fork<T: Zeroable>(memory: &T) {
    if size_of::<T>().is_multiple_of(PAGE) {
        // SAFETY: the kernel refuses a start that is not a page's, so at worst this zeroes `memory`.
        let _ = unsafe { syscall(28, [address(memory), size_of::<T>(), MADV_WIPEONFORK]) };
    }
}
