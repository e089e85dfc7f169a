//! The target's C library: memory, threads and hooks.

#![allow(unsafe_code)]

use core::alloc::{GlobalAlloc, Layout};
use core::ffi::c_int;
use core::ptr::null;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::links::of_libc;

/// As large as `pthread_attr_t`.
type Attributes = [u64; 7];
pub type Start = extern "C" fn(usize) -> usize;

// SAFETY: these are the standard declarations, and every libc has them in its main library.
unsafe extern "C" {
    safe fn malloc(size: usize) -> *mut u8;
    fn free(memory: *mut u8);
    safe fn abort() -> !;
    safe fn __cxa_atexit(handler: extern "C" fn(usize), argument: usize, library: usize) -> c_int;
    safe fn pthread_attr_init(attributes: &mut Attributes) -> c_int;
}

/// Handlers run in reverse order, among the destructors of C++ statics.
pub fn at_exit(handler: extern "C" fn(usize)) {
    __cxa_atexit(handler, 0, 0);
}

pub fn in_forked_child(handler: extern "C" fn()) {
    type AtFork = extern "C" fn(usize, usize, extern "C" fn(), usize) -> c_int;
    // SAFETY: that is its type under glibc's name. Under musl's it ignores the last argument.
    let at_fork = unsafe { of_libc::<AtFork>(c"__register_atfork").or_else(|| of_libc(c"pthread_atfork")) };
    at_fork.map(|at_fork| at_fork(0, 0, handler, 0));
}

/// A place for one thread that has been started and not yet joined.
pub struct Thread(AtomicUsize);

impl Thread {
    pub const fn none() -> Self {
        Self(AtomicUsize::new(0))
    }

    /// The thread has the caller's signal mask. The error is an errno.
    pub fn spawn(&self, start: Start, argument: usize) -> Result<(), u16> {
        const ENOSYS: u16 = 38;
        /// The tool writes its files on this stack, and musl's default is 128 KiB.
        const STACK: usize = 8 << 20;
        // SAFETY: those are their types.
        let (create, set_stack_size) = unsafe {
            (
                of_libc::<extern "C" fn(&mut usize, &Attributes, Start, usize) -> c_int>(c"pthread_create"),
                of_libc::<extern "C" fn(&mut Attributes, usize) -> c_int>(c"pthread_attr_setstacksize"),
            )
        };
        let (mut attributes, mut handle) = (Attributes::default(), 0);
        pthread_attr_init(&mut attributes);
        set_stack_size.ok_or(ENOSYS)?(&mut attributes, STACK);
        let result = create.ok_or(ENOSYS)?(&mut handle, &attributes, start, argument);
        self.0.store(if result == 0 { handle } else { 0 }, Relaxed);
        if result == 0 { Ok(()) } else { Err(result as u16) }
    }

    pub fn join(&self) {
        if let handle @ 1.. = self.0.swap(0, Relaxed) {
            // SAFETY: that is its type, and each handle is given to it once.
            unsafe { of_libc::<extern "C" fn(usize, usize) -> c_int>(c"pthread_join") }.map(|join| join(handle, 0));
        }
    }

    /// For a forked child, which does not have it.
    pub fn forget(&self) {
        self.0.store(0, Relaxed);
    }
}

struct Malloc;

#[global_allocator]
static ALLOCATOR: Malloc = Malloc;

// SAFETY: `malloc` aligns to 16 bytes, and a layout that asks for more is refused.
unsafe impl GlobalAlloc for Malloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() <= 16 { malloc(layout.size()) } else { null::<u8>().cast_mut() }
    }

    unsafe fn dealloc(&self, memory: *mut u8, _: Layout) {
        // SAFETY: it came from `alloc`.
        unsafe { free(memory) }
    }
}

/// Only `malloc` failing leads here, on which ROCm's own code aborts too.
#[cfg(not(test))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}
