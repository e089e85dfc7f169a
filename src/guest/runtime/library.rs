//! Finding functions through the target's dynamic loader.
//!
//! Before glibc 2.34 the loader's functions are in libdl and the threads' in libpthread. Either may be absent, or
//! private to ROCm, so no import of them may keep a library of ours from loading.

#![allow(unsafe_code)]

use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::{transmute, transmute_copy};
use core::ptr::{self, NonNull};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::module::{self, Module};

const RTLD_LAZY: c_int = 1;
const RTLD_NOLOAD: c_int = 4;
pub const RTLD_GLOBAL: c_int = 0x100;
const PATH_MAX: usize = 4096;

/// An imported function of this type, or `None` if the process lacked it when we were loaded.
#[macro_export]
macro_rules! weak {
    ($name:ident: $type:ty) => {{
        let function: Option<$type>;
        // SAFETY: the loader has put the function's address, or null, into the table.
        unsafe {
            let address: usize;
            core::arch::asm!(
                concat!(".weak ", stringify!($name)),
                concat!("mov {}, [rip + ", stringify!($name), "@GOTPCREL]"),
                out(reg) address,
                options(pure, nomem, nostack, preserves_flags),
            );
            function = core::mem::transmute::<usize, Option<$type>>(address);
        }
        function
    }};
}

type Dlopen = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;
type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

static DLOPEN: AtomicUsize = AtomicUsize::new(0);
static DLSYM: AtomicUsize = AtomicUsize::new(0);

/// Gives the loader's functions, as found from outside, to a library that may not see them.
///
/// # Safety
/// Each must be the address of the function of that name, or both 0.
pub unsafe fn set_loader(dlopen: u64, dlsym: u64) {
    if dlopen != 0 {
        DLOPEN.store(dlopen as usize, Relaxed);
        DLSYM.store(dlsym as usize, Relaxed);
    }
}

/// # Safety
/// `F` must be the type of a pointer to the function. A null `library` stands for the global scope.
unsafe fn look_up<F: Copy>(library: *mut c_void, name: &CStr) -> Option<F> {
    let imported = weak!(dlsym: Dlsym);
    // SAFETY: `set_loader` vouches for the address, and the caller for the type.
    unsafe {
        let dlsym = transmute::<usize, Option<Dlsym>>(DLSYM.load(Relaxed));
        let address = NonNull::new(dlsym.or(imported)?(library, name.as_ptr()))?;
        Some(transmute_copy(&address))
    }
}

/// A library that stays loaded, since its handle is never closed.
#[derive(Clone, Copy)]
pub struct Library(NonNull<c_void>);

impl Library {
    pub fn open(path: &CStr, flags: c_int) -> Option<Self> {
        // SAFETY: `set_loader` vouches for the address.
        let dlopen = unsafe { transmute::<usize, Option<Dlopen>>(DLOPEN.load(Relaxed)) };
        let dlopen = dlopen.or(weak!(dlopen: Dlopen))?;
        // SAFETY: the path is a C string, and only ROCm's libraries and ours are named.
        NonNull::new(unsafe { dlopen(path.as_ptr(), flags | RTLD_LAZY) }).map(Self)
    }

    /// The library at `path`, if it is loaded. Python loads libraries so that no global search finds them.
    pub fn loaded(path: &CStr) -> Option<Self> {
        Self::open(path, RTLD_NOLOAD)
    }

    /// Lets every library see the symbols of the one that was loaded as `path`.
    pub fn make_global(path: &CStr) -> Option<Self> {
        Self::open(path, RTLD_NOLOAD | RTLD_GLOBAL)
    }

    /// The first loaded library that `accepts` accepts.
    pub fn find(mut accepts: impl FnMut(&Module) -> bool) -> Option<Self> {
        // `dlopen` inside the walk would take the loader's two locks in the wrong order.
        let mut copy = [0; PATH_MAX];
        module::find_map(|module| {
            let path = accepts(module).then(|| module.path().to_bytes())?;
            copy.get_mut(..path.len()).map(|copy| copy.copy_from_slice(path))
        })?;
        Self::loaded(CStr::from_bytes_until_nul(&copy).ok()?)
    }

    /// By its name without `.so`. See [`Module::is_named`].
    pub fn named(stem: &str) -> Option<Self> {
        Self::find(|module| module.is_named(stem))
    }

    /// The loaded library that holds `address`.
    pub fn at(address: usize) -> Option<Self> {
        Self::find(|module| module.holds(address))
    }

    /// # Safety
    /// `F` must be the type of a pointer to that function.
    pub unsafe fn function<F: Copy>(self, name: &CStr) -> Option<F> {
        // SAFETY: passed on to the caller.
        unsafe { look_up(self.0.as_ptr(), name) }
    }
}

/// A function of libc or libpthread as the job would get it, which may be a sanitizer's.
///
/// # Safety
/// `F` must be the type of a pointer to that function.
pub unsafe fn of_libc<F: Copy>(name: &CStr) -> Option<F> {
    // SAFETY: passed on to the caller.
    unsafe { look_up(ptr::null_mut(), name).or_else(|| Library::named("libpthread")?.function(name)) }
}
