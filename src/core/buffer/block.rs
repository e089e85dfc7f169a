//! Raw blocks of memory, for `pages`.
//!
//! Most come from a static pool, which spares an attach a few hundred system calls for each
//! process; the rest are mappings of their own. There is no lock for a fork to strand.

#![allow(unsafe_code)]

use core::cell::UnsafeCell;
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicU64, Ordering};

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

/// The size of a block, and how many there are of it: for most paths and messages, for a plan and its
/// variables, and for any path or nearly any file in `/proc`. They last for some thousands of processes.
/// Untouched pages cost nothing.
const TIERS: [(usize, usize); 3] = [(256, 16_384), (1 << 10, 6144), (LARGE, 192)];
const LARGE: usize = 16 << 10;
const COUNT: usize = TIERS[0].1 + TIERS[1].1 + TIERS[2].1;

/// Where block `index` starts in the pool. The small ones come first.
const fn offset(mut index: usize) -> usize {
    let (mut offset, mut tier) = (0, 0);
    while index > TIERS[tier].1 {
        (offset, index, tier) = (offset + TIERS[tier].0 * TIERS[tier].1, index - TIERS[tier].1, tier + 1);
    }
    offset + index * TIERS[tier].0
}

/// The block that starts at `offset`, or `COUNT` if that is beyond the pool.
fn index(mut offset: usize) -> usize {
    let whole_blocks = |&(size, count): &(usize, usize)| {
        let blocks = (offset / size).min(count);
        offset -= blocks * size;
        blocks
    };
    TIERS.iter().map(whole_blocks).sum()
}

#[repr(align(16))]
struct Pool(UnsafeCell<[u8; offset(COUNT)]>);

// SAFETY: a block is reached only by the one owner that set its bit in `TAKEN`.
unsafe impl Sync for Pool {}

static POOL: Pool = Pool(UnsafeCell::new([0; _]));
static TAKEN: [AtomicU64; COUNT / 64] = [const { AtomicU64::new(0) }; _];

/// A 16-aligned block of at least `needed` bytes, and its size.
pub fn take(needed: usize) -> Option<(NonNull<u8>, usize)> {
    let set_lowest_clear_bit = |taken: u64| Some(taken | taken.checked_add(1)?);
    let first: usize = TIERS.iter().filter(|(size, _)| *size < needed).map(|(_, count)| count).sum();
    for (bits, base) in TAKEN[first / 64..].iter().zip((first..).step_by(64)) {
        if let Ok(taken) = bits.fetch_update(Ordering::Acquire, Ordering::Relaxed, set_lowest_clear_bit) {
            let index = base + taken.trailing_ones() as usize;
            let start = POOL.0.get().cast::<u8>().wrapping_add(offset(index));
            return Some((NonNull::new(start)?, offset(index + 1) - offset(index)));
        }
    }
    let size = needed.checked_next_power_of_two()?.max(LARGE);
    let protection = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: a new mapping disturbs nothing.
    let start = unsafe { mmap_anonymous(ptr::null_mut(), size, protection, MapFlags::PRIVATE) }.ok()?;
    Some((NonNull::new(start.cast())?, size))
}

/// # Safety
///
/// `start` and `size` must come from [`take`], and the block must not be used again.
pub unsafe fn give_back(start: NonNull<u8>, size: usize) {
    let index = index(start.addr().get().wrapping_sub(POOL.0.get().addr()));
    if let Some(bits) = TAKEN.get(index / 64) {
        bits.fetch_and(!(1 << (index % 64)), Ordering::Release);
    } else {
        // SAFETY: it is a whole mapping of ours, which the caller gives up.
        let _ = unsafe { munmap(start.as_ptr().cast(), size) };
    }
}

#[cfg(test)]
mod tests {
    use super::super::pages::Bytes;
    use super::*;

    #[test]
    fn blocks_never_overlap_as_the_pool_runs_out_and_refills() {
        let contents = |index: usize| vec![index as u8; [240, 1, 241, 1008, 1009, 2, LARGE - 16, 200][index % 8]];
        let filled = |index| Bytes::concat(&[&contents(index)]).unwrap();
        let mut blocks: Vec<_> = (0..2 * COUNT).map(filled).collect();
        for index in (0..blocks.len()).step_by(3) {
            blocks[index] = filled(index);
        }
        assert!(blocks.iter().enumerate().all(|(index, block)| **block == contents(index)));
    }
}
