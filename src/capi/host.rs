//! The library's own runtime: the host's environment is all that it imports.

#![allow(unsafe_code)]

use core::ffi::{CStr, c_char};

use rocinject_core::buffer::text::split_once;
use rocinject_core::error::Result;
use rocinject_core::process::environment::Environment;

core::arch::global_asm!(include_str!("../../asm/environ.s"));
core::arch::global_asm!(include_str!("../../asm/mem.s"));

unsafe extern "C" {
    safe fn rocinject_environ() -> *const *const *const c_char;
}

/// The host's `ROC*` variables as they are now: callers set them just before each call.
pub fn environment() -> Result<Environment> {
    let mut environment = Environment::default();
    // SAFETY: `environ` is null or a null-terminated array of C strings. As with `getenv`, the
    // host must not change it meanwhile.
    unsafe {
        let mut slot = rocinject_environ().as_ref().map_or(core::ptr::null(), |environ| *environ);
        while let Some(entry) = slot.as_ref().filter(|entry| !entry.is_null()) {
            let entry = CStr::from_ptr(*entry).to_bytes();
            if let Some((name, value)) = split_once(entry, b'=').filter(|_| entry.starts_with(b"ROC")) {
                environment.push(name, value)?;
            }
            slot = slot.add(1);
        }
    }
    Ok(environment)
}

/// A bug of ours. There is no unwinding, so the host ends; a target in mid-call carries on.
#[cfg(not(test))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    let _ = rustix::io::write(rocinject_core::sys::stdio::STDERR, b"rocinject: internal error\n");
    // SAFETY: this only raises SIGILL.
    unsafe { core::arch::asm!("ud2", options(noreturn, nomem, nostack)) }
}
