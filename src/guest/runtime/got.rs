//! Changing an entry of a loaded library's global offset table, while other threads use it.

#![allow(unsafe_code)]

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

use crate::module::Module;
use crate::sys::memory::{READ, WRITE, is_writable, protect_page};

/// Whether the loader has yet to make the entry's page read-only. Until then it is still writing there.
pub fn is_being_loaded(module: &Module, entry: &AtomicUsize) -> bool {
    module.is_relro(entry.as_ptr().addr()) && is_writable(entry)
}

/// Changes an entry that holds `from`, and leaves its page's protection as it was.
pub fn exchange(entry: &AtomicUsize, from: usize, to: usize) -> bool {
    let swap = || entry.compare_exchange(from, to, AcqRel, Acquire).is_ok();
    if is_writable(entry) {
        return swap();
    }
    // SAFETY: the page is part of a table that the loader has made read-only, and it stays readable.
    let protect = |protection| unsafe { protect_page(entry.as_ptr().addr(), protection) }.is_ok();
    let is_done = protect(READ | WRITE) && swap();
    protect(READ);
    is_done
}
