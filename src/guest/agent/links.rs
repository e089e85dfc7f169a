//! Functions of libraries that may be absent, or not visible to the agent: before glibc 2.34, libdl
//! and libpthread can be private to ROCm.

#![allow(unsafe_code)]

use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::{transmute, transmute_copy};
use core::ptr::null;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::modules;

type Dlopen = extern "C" fn(*const c_char, c_int) -> *const c_void;
type Dlsym = extern "C" fn(*const c_void, *const c_char) -> usize;

static DLOPEN: AtomicUsize = AtomicUsize::new(0);
static DLSYM: AtomicUsize = AtomicUsize::new(0);

/// # Safety
/// Each must be the address of the function of that name, or 0.
pub unsafe fn set_loader(dlopen: u64, dlsym: u64) {
    if dlopen != 0 {
        DLOPEN.store(dlopen as usize, Relaxed);
        DLSYM.store(dlsym as usize, Relaxed);
    }
}

/// The handle of the library that was loaded as `path`, or null.
fn reopen(path: &CStr, flags: c_int) -> *const c_void {
    const LAZY_NOLOAD: c_int = 0x1 | 0x4;
    // SAFETY: `set_loader` vouches for it, and with NOLOAD it runs no new code.
    let dlopen = unsafe { transmute::<usize, Option<Dlopen>>(DLOPEN.load(Relaxed)) };
    dlopen.map_or(null(), |dlopen| dlopen(path.as_ptr(), LAZY_NOLOAD | flags))
}

/// Lets every library see the symbols of the one that was loaded as `path`.
pub fn make_global(path: &CStr) -> bool {
    const GLOBAL: c_int = 0x100;
    !reopen(path, GLOBAL).is_null()
}

/// # Safety
/// `F` must be the type of the function. With a null `library`, it is the first that is visible.
unsafe fn look_up<F>(library: *const c_void, name: &CStr) -> Option<F> {
    // SAFETY: `set_loader` vouches for it.
    let address = unsafe { transmute::<usize, Option<Dlsym>>(DLSYM.load(Relaxed)) }?(library, name.as_ptr());
    // SAFETY: the caller vouches for the type.
    (address != 0).then(|| unsafe { transmute_copy(&address) })
}

/// A loaded library.
#[derive(Clone, Copy)]
pub struct Library(*const c_void);

impl Library {
    /// By its name without `.so`.
    pub fn named(stem: &str) -> Option<Self> {
        Some(Self(reopen(&modules::path_of(stem)?, 0))).filter(|library| !library.0.is_null())
    }

    /// # Safety
    /// `F` must be the type of the function.
    pub unsafe fn function<F>(self, name: &CStr) -> Option<F> {
        // SAFETY: passed on to the caller.
        unsafe { look_up(self.0, name) }
    }
}

/// The function as the job would get it, which may be a sanitizer's.
///
/// # Safety
/// `F` must be its type.
pub unsafe fn of_libc<F>(name: &CStr) -> Option<F> {
    // SAFETY: passed on to the caller.
    unsafe { look_up(null(), name).or_else(|| Library::named("libpthread")?.function(name)) }
}
