//! Threads, memory and time, from the target's C library.

#![allow(unsafe_code)]

use core::ffi::{CStr, c_char, c_int, c_uint, c_void};
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use core::{ptr, slice};

use crate::libc::weak;

const SECOND: u64 = 1_000_000_000;
const MADV_DONTNEED: c_int = 4;
const MADV_WIPEONFORK: c_int = 18;

type SignalSet = [u64; 16];

unsafe extern "C" {
    fn mmap(at: usize, size: usize, protection: c_int, flags: c_int, file: c_int, offset: i64) -> isize;
    fn madvise(at: *const c_void, size: usize, advice: c_int) -> c_int;
    fn prctl(option: c_int, name: *const c_char, _: usize, _: usize, _: usize) -> c_int;
    safe fn nanosleep(duration: &[u64; 2], left: Option<&mut [u64; 2]>) -> c_int;
    safe fn clock_gettime(clock: c_int, now: &mut [u64; 2]) -> c_int;
    safe fn sigfillset(set: &mut SignalSet) -> c_int;
    safe fn sigprocmask(how: c_int, set: &SignalSet, old: Option<&mut SignalSet>) -> c_int;
}

pub fn sleep(nanoseconds: u64) {
    nanosleep(&[nanoseconds / SECOND, nanoseconds % SECOND], None);
}

pub fn unix_time() -> u64 {
    let mut now = [0; 2];
    clock_gettime(0, &mut now);
    now[0] * SECOND + now[1]
}

/// Starts a thread that takes none of the job's signals. The C library leaves its own unblocked.
pub fn spawn(run: extern "C" fn(usize) -> usize) -> Option<()> {
    const SIG_SETMASK: c_int = 2;
    let create =
        weak!(pthread_create: extern "C" fn(&mut usize, usize, extern "C" fn(usize) -> usize, usize) -> c_int)?;
    let (mut all, mut before) = ([0; 16], [0; 16]);
    sigfillset(&mut all);
    sigprocmask(SIG_SETMASK, &all, Some(&mut before));
    let result = create(&mut 0, 0, run, 0);
    sigprocmask(SIG_SETMASK, &before, None);
    (result == 0).then_some(())
}

pub fn name_thread(name: &CStr) {
    const PR_SET_NAME: c_int = 15;
    // SAFETY: the kernel only reads the name.
    unsafe { prctl(PR_SET_NAME, name.as_ptr(), 0, 0, 0) };
}

/// A flag that each thread has for itself. Thread-local variables would need the loader as a dependency.
pub struct ThreadFlag(AtomicU32);

impl ThreadFlag {
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    pub fn create(&self) -> Option<()> {
        let create = weak!(pthread_key_create: extern "C" fn(&mut c_uint, usize) -> c_int)?;
        let mut key = 0;
        (create(&mut key, 0) == 0).then(|| self.0.store(key + 1, Relaxed))
    }

    #[inline(always)]
    pub fn is_set(&self) -> bool {
        let get = weak!(pthread_getspecific: extern "C" fn(c_uint) -> usize);
        self.0.load(Relaxed).checked_sub(1).zip(get).is_some_and(|(key, get)| get(key) != 0)
    }

    pub fn set(&self, value: bool) {
        let set = weak!(pthread_setspecific: extern "C" fn(c_uint, usize) -> c_int);
        self.0.load(Relaxed).checked_sub(1).zip(set).map(|(key, set)| set(key, value.into()));
    }
}

/// Zeroed words that are never unmapped, since a thread that was descheduled may yet write to them.
/// The result is their address.
pub fn map(words: usize) -> Option<u64> {
    const READ_WRITE: c_int = 3;
    const PRIVATE_ANONYMOUS: c_int = 0x22;
    // SAFETY: a new mapping disturbs nothing.
    let address = unsafe { mmap(0, words * 8, READ_WRITE, PRIVATE_ANONYMOUS, -1, 0) };
    (address != -1).then_some(address as u64)
}

/// # Safety
///
/// `address` must come from [`map`], with at least `count` slots.
#[inline(always)]
pub unsafe fn slots(address: u64, count: usize) -> &'static [[AtomicU64; 8]] {
    // SAFETY: the mapping lasts, and any bytes are valid atomics.
    unsafe { slice::from_raw_parts(address as *const _, count) }
}

/// Memory for which all zeros is a valid value at any moment, and which covers whole pages.
///
/// # Safety
///
/// The type must hold nothing but atomic integers.
pub unsafe trait Blankable {}

// SAFETY: these are atomic integers.
unsafe impl Blankable for [[AtomicU64; 8]] {}

/// Linux before 4.14 refuses, and a child then has a copy with the wrong owner.
pub fn blank_in_children<T: Blankable + ?Sized>(memory: &T) {
    advise(memory, MADV_WIPEONFORK);
}

/// Gives the pages back to the system.
pub fn discard<T: Blankable + ?Sized>(memory: &T) {
    advise(memory, MADV_DONTNEED);
}

fn advise<T: Blankable + ?Sized>(memory: &T, advice: c_int) {
    if size_of_val(memory).is_multiple_of(4096) {
        // SAFETY: the kernel refuses a start that is not a page's, so at worst this zeroes `memory`.
        unsafe { madvise(ptr::from_ref(memory).cast(), size_of_val(memory), advice) };
    }
}
