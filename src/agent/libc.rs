//! The target's C library: memory, threads and hooks.

#![allow(unsafe_code)]

use core::alloc::{GlobalAlloc, Layout};
use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::null;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::interface::LINKS;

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

/// In the order of [`LINKS`].
#[derive(Clone, Copy)]
pub enum Link {
    Dlopen,
    Dlsym,
    CreateThread,
    JoinThread,
    SetStackSize,
    AtFork,
    CreateExecutable,
    FreezeExecutable,
    DestroyExecutable,
    GetExtension,
    IsContextActive,
}

static ADDRESSES: [AtomicUsize; LINKS.len()] = [const { AtomicUsize::new(0) }; _];

/// # Safety
/// Each address must be 0, or that of the function at its place in [`LINKS`].
pub unsafe fn link(addresses: &[u64]) {
    for (slot, &address) in ADDRESSES.iter().zip(addresses).filter(|&(_, &address)| address != 0) {
        slot.store(address as usize, Relaxed);
    }
}

impl Link {
    /// # Safety
    /// `F` must be the function's type.
    pub unsafe fn get<F: Copy>(self) -> Option<F> {
        let address = ADDRESSES[self as usize].load(Relaxed);
        // SAFETY: `link` took it as the address of this function.
        (address != 0).then(|| unsafe { core::mem::transmute_copy(&address) })
    }
}

/// The handle of the library that was loaded as `path`, or null.
fn reopen(path: &CStr, flags: c_int) -> *const c_void {
    const LAZY_NOLOAD: c_int = 0x1 | 0x4;
    // SAFETY: that is its type, and with NOLOAD it runs no new code.
    let dlopen = unsafe { Link::Dlopen.get::<extern "C" fn(*const c_char, c_int) -> *const c_void>() };
    dlopen.map_or(null(), |dlopen| dlopen(path.as_ptr(), LAZY_NOLOAD | flags))
}

/// Lets every library see the symbols of the one that was loaded as `path`.
pub fn make_global(path: &CStr) -> bool {
    const GLOBAL: c_int = 0x100;
    !reopen(path, GLOBAL).is_null()
}

/// The address of a symbol of the library that was loaded as `path`, or 0.
pub fn symbol(path: &CStr, name: &CStr) -> usize {
    // SAFETY: that is its type.
    let dlsym = unsafe { Link::Dlsym.get::<extern "C" fn(*const c_void, *const c_char) -> usize>() };
    let library = reopen(path, 0);
    dlsym.filter(|_| !library.is_null()).map_or(0, |dlsym| dlsym(library, name.as_ptr()))
}

/// Handlers run in reverse order, among the destructors of C++ statics.
pub fn at_exit(handler: extern "C" fn(usize)) {
    __cxa_atexit(handler, 0, 0);
}

pub fn in_forked_child(handler: extern "C" fn()) {
    // SAFETY: that is its type under both names, since a callee ignores an argument too many.
    if let Some(at_fork) = unsafe { Link::AtFork.get::<extern "C" fn(usize, usize, extern "C" fn(), usize) -> c_int>() }
    {
        at_fork(0, 0, handler, 0);
    }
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
                Link::CreateThread.get::<extern "C" fn(&mut usize, &Attributes, Start, usize) -> c_int>(),
                Link::SetStackSize.get::<extern "C" fn(&mut Attributes, usize) -> c_int>(),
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
        // SAFETY: that is its type, and each handle is given to it once.
        let join = unsafe { Link::JoinThread.get::<extern "C" fn(usize, usize) -> c_int>() };
        if let (Some(join), handle @ 1..) = (join, self.0.swap(0, Relaxed)) {
            join(handle, 0);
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
