//! The little that is needed of the target's own C library, whichever that is.
//!
//! The library names no dependency, so these come from what the process has loaded. Before glibc 2.34
//! some are in libdl and libpthread. Those are weak, since ROCm aborts on a tool that cannot be loaded.

#![allow(unsafe_code)]

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::{self, NonNull};

const RTLD_LAZY: c_int = 1;
const RTLD_NOLOAD: c_int = 4;

unsafe extern "C" {
    safe fn getpid() -> c_int;
    fn getenv(name: *const c_char) -> *const c_char;
    fn dl_iterate_phdr(visit: extern "C" fn(&[*const c_char; 2], usize, *mut c_void) -> c_int, data: *mut c_void);
}

/// A function of this type, or `None` if the process lacks it.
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
#[allow(unused_imports, reason = "the gate has no other weak function")]
pub(crate) use weak;

pub fn pid() -> u64 {
    getpid() as u64
}

/// The first byte of a variable that is set and not empty.
pub fn variable(name: &CStr) -> Option<u8> {
    // SAFETY: the result is null or a C string.
    unsafe { getenv(name.as_ptr()).cast::<u8>().as_ref() }.copied().filter(|&byte| byte != 0)
}

/// A library that stays loaded, since its handle is never closed.
#[derive(Clone, Copy)]
pub struct Library(NonNull<c_void>);

impl Library {
    pub fn open(path: &CStr, flags: c_int) -> Option<Self> {
        let dlopen = weak!(dlopen: unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void)?;
        // SAFETY: the path is a C string, and only ROCm's own libraries are named.
        NonNull::new(unsafe { dlopen(path.as_ptr(), flags | RTLD_LAZY) }).map(Self)
    }

    /// The library at `path`, if it is loaded. Python loads libraries so that no global search finds them.
    pub fn loaded(path: &CStr) -> Option<Self> {
        Self::open(path, RTLD_NOLOAD)
    }

    /// # Safety
    ///
    /// `F` must be the type of a pointer to that function.
    pub unsafe fn function<F: Copy>(self, name: &CStr) -> Option<F> {
        let dlsym = weak!(dlsym: unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void)?;
        // SAFETY: the handle is open, and the caller vouches for the type.
        unsafe {
            NonNull::new(dlsym(self.0.as_ptr(), name.as_ptr())).map(|address| core::mem::transmute_copy(&address))
        }
    }
}

/// The path of the loaded library that holds `address`.
pub fn path_at(address: *const c_void) -> Option<&'static CStr> {
    let dladdr = weak!(dladdr: unsafe extern "C" fn(*const c_void, &mut [*const c_char; 4]) -> c_int)?;
    let mut info = [ptr::null(); 4];
    // SAFETY: `info` is a `Dl_info`, which starts with the path. ROCm's libraries are never unloaded.
    unsafe { (dladdr(address, &mut info) != 0 && !info[0].is_null()).then(|| CStr::from_ptr(info[0])) }
}

/// The path of the first loaded library whose file name starts with `stem`.
pub fn path_of(stem: &[u8]) -> Option<&'static CStr> {
    type Search<'a> = (&'a [u8], Option<&'static CStr>);
    extern "C" fn visit(&[_, path]: &[*const c_char; 2], _: usize, data: *mut c_void) -> c_int {
        // SAFETY: `data` is the search below, and the second word of a `dl_phdr_info` is a C string or null.
        let ((stem, found), path) =
            unsafe { (&mut *data.cast::<Search>(), (!path.is_null()).then(|| CStr::from_ptr(path))) };
        let has_stem = |name: &[u8]| name.starts_with(stem);
        *found = path.filter(|path| path.to_bytes().rsplit(|&byte| byte == b'/').next().is_some_and(has_stem));
        found.is_some().into()
    }
    let mut search: Search = (stem, None);
    // SAFETY: `visit` takes the pointer for what it is.
    unsafe { dl_iterate_phdr(visit, (&raw mut search).cast()) };
    search.1
}
