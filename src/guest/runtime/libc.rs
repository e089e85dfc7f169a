//! The target's C library, whichever that is.
//!
//! Our libraries name no dependency, so these functions come from what the process has loaded.

#![allow(unsafe_code)]

use core::ffi::{CStr, c_char, c_int};

use crate::library::of_libc;
use crate::weak;

// SAFETY: these are the standard declarations, and every libc has them in its main library.
unsafe extern "C" {
    fn getenv(name: *const c_char) -> *const c_char;
    safe fn __cxa_atexit(handler: extern "C" fn(usize), argument: usize, library: usize) -> c_int;
    fn fflush(stream: usize) -> c_int;
    safe fn _exit(status: c_int) -> !;
}

/// The first byte of a variable that is set and not empty.
pub fn variable(name: &CStr) -> Option<u8> {
    variable_text(name)?.first().copied()
}

/// A variable's value, which is to be used at once.
pub fn variable_text(name: &CStr) -> Option<&'static [u8]> {
    // SAFETY: the result is null or a C string, which `setenv` never frees.
    unsafe { getenv(name.as_ptr()).as_ref().map(|first| CStr::from_ptr(first).to_bytes()) }
}

/// Handlers run in reverse order, among the destructors of C++ statics.
pub fn at_exit(handler: extern "C" fn(usize)) {
    __cxa_atexit(handler, 0, 0);
}

/// The same, for a handler that needs the exit status. Only glibc has it.
pub fn on_exit(handler: extern "C" fn(c_int, usize)) {
    weak!(on_exit: extern "C" fn(extern "C" fn(c_int, usize), usize) -> c_int).map(|on_exit| on_exit(handler, 0));
}

/// What `exit` does after the last handler.
pub fn flush_and_end(status: c_int) -> ! {
    // SAFETY: null stands for every stream.
    unsafe { fflush(0) };
    _exit(status)
}

pub type ForkHook = Option<extern "C" fn()>;

/// As `pthread_atfork`.
pub fn at_fork(before: ForkHook, in_parent: ForkHook, in_child: ForkHook) {
    type AtFork = extern "C" fn(ForkHook, ForkHook, ForkHook, usize) -> c_int;
    // SAFETY: that is its type under glibc's name. Under musl's it ignores the last argument.
    let at_fork = unsafe { of_libc::<AtFork>(c"__register_atfork").or_else(|| of_libc(c"pthread_atfork")) };
    at_fork.map(|at_fork| at_fork(before, in_parent, in_child, 0));
}
