//! Keeping the stock tool's statics alive while it writes.
//!
//! `exit` runs the newest handler first, and a writer builds its statics at its first use, after our own handler has
//! been registered. So ours, which waits for the writer, is registered again after each of the tool's.

#![allow(unsafe_code)]

use core::ffi::c_int;

use rocinject_runtime::libc;
use rocinject_runtime::once::Once;

use crate::got::Imports;
use crate::rocm::STOCK_TOOL;

type Handler = extern "C" fn(usize);

static OURS: Once<Handler> = Once::new();

// SAFETY: this is the standard declaration.
unsafe extern "C" {
    safe fn __cxa_atexit(handler: Handler, argument: usize, library: usize) -> c_int;
}

pub fn keep_first(ours: Handler) {
    extern "C" fn register(handler: Handler, argument: usize, library: usize) -> c_int {
        let result = __cxa_atexit(handler, argument, library);
        OURS.get().inspect(|ours| libc::at_exit(**ours));
        result
    }
    OURS.set(ours);
    // SAFETY: `register` has that function's type, and does its work.
    unsafe { Imports::of(STOCK_TOOL, &[c"__cxa_atexit"]).replace(register as *const () as usize) };
}
