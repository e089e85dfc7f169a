//! The system calls and instructions that only the recorder needs.

#![allow(unsafe_code)]

use core::ffi::CStr;

use rocinject_runtime::sys::file::{self, File};
use rocinject_runtime::sys::syscall;

#[derive(Clone, Copy)]
pub enum Limit {
    Data = 2,
    OpenFiles = 7,
    AddressSpace = 9,
}

pub fn limit(resource: Limit) -> u64 {
    let mut limits = [u64::MAX; 2];
    // SAFETY: `prlimit64` fills in these two words.
    let _ = unsafe { syscall(302, [0, resource as usize, 0, (&raw mut limits).expose_provenance()]) };
    limits[0]
}

/// As much of a small file as fits `buffer`.
pub fn read_file<'b>(path: &CStr, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
    let length = File::open(path, file::READ).ok()?.read(buffer).ok()?;
    buffer.get(..length)
}

/// Whether every other thread of the process has ended. `None` if there is no `/proc` to tell.
pub fn is_last_thread() -> Option<bool> {
    // The link fails once the main thread has ended. It stays in the list of threads, as a zombie.
    if file::read_link(c"/proc/self/exe", &mut [0; 8]).is_ok() {
        return Some(false);
    }
    const DOTS_AND_TWO_THREADS: u64 = 4;
    let threads = File::open(c"/proc/self/task", file::READ).ok()?;
    status(threads.number()).map(|[_, _, links, ..]| links <= DOTS_AND_TWO_THREADS)
}

/// The `struct stat` of an open file.
pub fn status(descriptor: usize) -> Option<[u64; 18]> {
    let mut status = [0; 18];
    // SAFETY: `fstat` fills in these 18 words.
    unsafe { syscall(5, [descriptor, (&raw mut status).expose_provenance()]) }.ok().map(|_| status)
}

/// Not by `prctl`, which a seccomp filter is likelier to kill for.
pub fn name_thread(name: &[u8]) {
    let _ = File::open(c"/proc/thread-self/comm", file::READ_AND_WRITE).and_then(|file| file.write(name));
}

#[inline(always)]
pub fn ticks() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe { core::arch::x86_64::_rdtsc() }
}

#[inline(always)]
pub fn prefetch<T>(value: &T) {
    // SAFETY: it is only a hint, and does nothing on a CPU that does not know it.
    unsafe { core::arch::asm!("prefetchw [{}]", in(reg) value, options(nostack, preserves_flags, readonly)) };
}

/// # Safety
/// `address` must be null or a C string that lasts for `'a`.
pub unsafe fn text<'a>(address: u64) -> Option<&'a [u8]> {
    // SAFETY: passed on to the caller.
    (address != 0).then(|| unsafe { CStr::from_ptr(address as *const _) }.to_bytes())
}
