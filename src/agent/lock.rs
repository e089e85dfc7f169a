//! The lock that makes one of a timer, a `detach` and the process's exit end a capture.

#![allow(unsafe_code)]

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sys;

pub struct Lock<T> {
    /// A thread id, or 0.
    holder: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: only the holder reaches the value, and the agent's values belong to no thread.
unsafe impl<T> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self { holder: AtomicU32::new(0), value: UnsafeCell::new(value) }
    }

    /// `None` if this thread holds the lock already, as when a tool calls `exit`.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        let us = sys::thread_id();
        while let Err(holder) = self.holder.compare_exchange(0, us, Acquire, Relaxed) {
            if holder == us {
                return None;
            }
            let _ = sys::wait(&self.holder, holder, None);
        }
        // SAFETY: we are the holder.
        let result = work(unsafe { &mut *self.value.get() });
        self.holder.store(0, Release);
        sys::wake_all(&self.holder);
        Some(result)
    }

    /// Starts anew in a forked child, whose copy may be held by a thread that it does not have.
    ///
    /// # Safety
    /// No thread of this process may be using the lock.
    pub unsafe fn reset(&self, value: T) {
        // SAFETY: nobody else is here. The old value may be half changed, so it is not dropped.
        unsafe { self.value.get().write(value) };
        self.holder.store(0, Release);
    }
}
