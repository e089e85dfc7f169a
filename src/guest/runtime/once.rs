//! A value that is set once, and read by any thread with no lock.

#![allow(unsafe_code)]

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub struct Once<T> {
    is_taken: AtomicBool,
    is_set: AtomicBool,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: one thread writes the value, before any can read it.
unsafe impl<T: Send + Sync> Sync for Once<T> {}

impl<T> Default for Once<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Once<T> {
    pub const fn new() -> Self {
        let value = UnsafeCell::new(MaybeUninit::uninit());
        Self { is_taken: AtomicBool::new(false), is_set: AtomicBool::new(false), value }
    }

    /// Only the first call has an effect.
    pub fn set(&self, value: T) {
        if !self.is_taken.swap(true, Relaxed) {
            // SAFETY: no other thread gets here, and none reads yet.
            unsafe { (*self.value.get()).write(value) };
            self.is_set.store(true, Release);
        }
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&T> {
        // SAFETY: it has been written, and never is again.
        self.is_set.load(Acquire).then(|| unsafe { (*self.value.get()).assume_init_ref() })
    }
}
