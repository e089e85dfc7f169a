//! Raw blocks of memory, for `pages`.
//!
//! The first few small blocks come from a static pool, which spares a typical attach a few hundred
//! system calls; the rest are mappings of their own. There is no lock for a fork to strand.

#![allow(unsafe_code)]

use core::cell::UnsafeCell;
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicU64, Ordering};

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

/// Holds any path, and nearly every file in `/proc`. Untouched pages cost nothing.
const SMALL: usize = 16 << 10;

#[repr(align(16))]
struct Pool(UnsafeCell<[[u8; SMALL]; u64::BITS as usize]>);

// SAFETY: a block is reached only by the one owner that set its bit in `TAKEN`.
unsafe impl Sync for Pool {}

static POOL: Pool = Pool(UnsafeCell::new([[0; SMALL]; _]));
static TAKEN: AtomicU64 = AtomicU64::new(0);

/// A 16-aligned block of at least `needed` bytes, and its size.
pub fn take(needed: usize) -> Option<(NonNull<u8>, usize)> {
    let size = needed.checked_next_power_of_two()?.max(SMALL);
    let set_lowest_clear_bit = |taken: u64| Some(taken | taken.checked_add(1)?);
    let start = if size == SMALL
        && let Ok(taken) = TAKEN.fetch_update(Ordering::Acquire, Ordering::Relaxed, set_lowest_clear_bit)
    {
        POOL.0.get().cast::<u8>().wrapping_add(taken.trailing_ones() as usize * SMALL)
    } else {
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping disturbs nothing.
        unsafe { mmap_anonymous(ptr::null_mut(), size, protection, MapFlags::PRIVATE) }.ok()?.cast()
    };
    Some((NonNull::new(start)?, size))
}

/// # Safety
///
/// `start` and `size` must come from [`take`], and the block must not be used again.
pub unsafe fn give_back(start: NonNull<u8>, size: usize) {
    let index = start.addr().get().wrapping_sub(POOL.0.get().addr()) / SMALL;
    if index < u64::BITS as usize {
        TAKEN.fetch_and(!(1 << index), Ordering::Release);
    } else {
        // SAFETY: it is a whole mapping of ours, which the caller gives up.
        let _ = unsafe { munmap(start.as_ptr().cast(), size) };
    }
}
