//! Sharing values with other threads, and with a forked child.

#![allow(unsafe_code)]

use core::cell::UnsafeCell;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicU32};

use crate::sys::time::Clock;
use crate::sys::{futex, process};

/// A mutex that knows its holder.
pub struct Lock<T> {
    /// A thread id, or 0.
    holder: AtomicU32,
    /// The same, while the lock is held only for a `fork`.
    forker: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: only the holder reaches the value, and our values belong to no thread.
unsafe impl<T> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self { holder: AtomicU32::new(0), forker: AtomicU32::new(0), value: UnsafeCell::new(value) }
    }

    /// `None` if this thread holds the lock already, as when a tool calls `exit`.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        let us = process::thread_id();
        while let Err(holder) = self.holder.compare_exchange(0, us, Acquire, Relaxed) {
            if holder == us {
                return None;
            }
            let _ = futex::wait(&self.holder, holder, None);
        }
        // SAFETY: we are the holder.
        let result = work(unsafe { &mut *self.value.get() });
        self.release();
        Some(result)
    }

    pub fn is_free(&self) -> bool {
        self.holder.load(Relaxed) == 0
    }

    /// For the hook that runs before `fork`. Keeps other threads out until [`Self::after_fork`], unless one is
    /// still in at the `deadline` on the monotonic clock. Returns false in that case.
    pub fn before_fork(&self, deadline: impl Fn() -> u64) -> bool {
        let us = process::thread_id();
        while let Err(holder) = self.holder.compare_exchange(0, us, Acquire, Relaxed) {
            if holder == us || Clock::Monotonic.now() >= deadline() {
                return holder == us;
            }
            let _ = futex::wait(&self.holder, holder, Some((Clock::Monotonic, deadline())));
        }
        self.forker.store(us, Relaxed);
        true
    }

    /// For the parent. The child must [`Self::reset`] its copy before it uses that.
    pub fn after_fork(&self) {
        if self.forker.compare_exchange(process::thread_id(), 0, Relaxed, Relaxed).is_ok() {
            self.release();
        }
    }

    fn release(&self) {
        self.holder.store(0, Release);
        futex::wake_all(&self.holder);
    }

    /// Starts anew in a forked child, whose copy may be held by a thread that it does not have.
    ///
    /// # Safety
    /// No thread of this process may be using the lock.
    pub unsafe fn reset(&self, value: T) {
        // SAFETY: nobody else is here. The old value may be half changed, so it is not dropped.
        unsafe { self.value.get().write(value) };
        self.forker.store(0, Relaxed);
        self.holder.store(0, Release);
    }
}

/// A value on the stack of a running call, where the hook in a forked child can find its copy.
#[derive(Default)]
pub struct ForkVisible<T>(AtomicPtr<T>);

impl<T> ForkVisible<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    pub fn expose<R>(&self, value: &T, during: impl FnOnce() -> R) -> R {
        self.0.store(core::ptr::from_ref(value).cast_mut(), SeqCst);
        let result = during();
        self.0.store(null_mut(), SeqCst);
        result
    }

    /// Only for the hook that `fork` runs in the child.
    pub fn take_in_child(&self, work: impl FnOnce(&T)) {
        // SAFETY: the child has a copy of that stack, and no thread that could return from the call.
        unsafe { self.0.swap(null_mut(), SeqCst).as_ref() }.map(work);
    }
}

/// A place for a reference to a value that is never freed or changed, which can be taken with no lock.
#[derive(Default)]
pub struct Leaked<T>(AtomicPtr<T>);

impl<T> Leaked<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    pub fn set(&self, value: &'static T) {
        self.0.store(core::ptr::from_ref(value).cast_mut(), SeqCst);
    }

    pub fn take(&self) -> Option<&'static T> {
        // SAFETY: it is null, or a reference that `set` was given.
        unsafe { self.0.swap(null_mut(), SeqCst).as_ref() }
    }
}
