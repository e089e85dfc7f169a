//! The memory of a recording.
//!
//! A thread that was descheduled in the middle of an event may write to it at any later time. So its addresses are
//! never given back, only its pages, and the next recording uses the same addresses if it fits.

#![allow(unsafe_code)]

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use rocinject_abi::ring::mix;
use rocinject_abi::ring::v2::Field;
use rocinject_runtime::sys::memory::{READ, WRITE};
use rocinject_runtime::sys::{process, syscall};

use crate::header;
use crate::os::{self, Limit};

const SHARED: usize = 1;
const FIXED: usize = 0x10;
const PRIVATE_ANONYMOUS: usize = 0x22;
const NO_FILE: usize = usize::MAX;

static ADDRESS: AtomicUsize = AtomicUsize::new(0);
static SIZE: AtomicUsize = AtomicUsize::new(0);
/// The memfd's descriptor, or 0, and its inode.
static DESCRIPTOR: AtomicUsize = AtomicUsize::new(0);
static INODE: AtomicU64 = AtomicU64::new(0);

/// The address of `size` bytes of zeros, which stays valid for the life of the process.
pub fn create(size: usize, may_share: bool) -> Option<usize> {
    release();
    if size > SIZE.load(Relaxed) {
        ADDRESS.store(map(0, size, PRIVATE_ANONYMOUS, NO_FILE)?, Relaxed);
        SIZE.store(size, Relaxed);
    }
    let address = ADDRESS.load(Relaxed);
    if let Some(descriptor) = may_share.then(|| create_file(size)).flatten() {
        match map(address, size, SHARED | FIXED, descriptor) {
            Some(_) => header::set(Field::SharedFile, descriptor as u64 + 1),
            None => release(),
        }
    }
    Some(address)
}

/// Gives the pages back. A reader that has opened the memfd keeps what is in it.
pub fn release() {
    close_file();
    if let size @ 1.. = SIZE.load(Relaxed) {
        map(ADDRESS.load(Relaxed), size, PRIVATE_ANONYMOUS | FIXED, NO_FILE);
    }
}

/// A forked child has the descriptor, but not the mapping.
pub fn forget_in_child() {
    close_file();
    SIZE.store(0, Relaxed);
}

fn map(address: usize, size: usize, flags: usize, descriptor: usize) -> Option<usize> {
    const MADV_DONTFORK: usize = 10;
    // SAFETY: a fixed mapping replaces only our own, which holds nothing but atomic integers.
    unsafe {
        let address = syscall(9, [address, size, READ | WRITE, flags, descriptor]).ok()?;
        let _ = syscall(28, [address, size, MADV_DONTFORK]);
        Some(address)
    }
}

fn create_file(size: usize) -> Option<usize> {
    const CLOEXEC: usize = 1;
    const STANDARD_STREAMS: u64 = 3;
    const SPARE_DESCRIPTORS: u64 = 64;
    if size as u64 > process::file_size_limit() {
        return None;
    }
    // SAFETY: `memfd_create` only reads the name.
    let descriptor = unsafe { syscall(319, [c"rocinject-ring".as_ptr().expose_provenance(), CLOEXEC]) }.ok()?;
    let is_spare = (STANDARD_STREAMS..os::limit(Limit::OpenFiles).saturating_sub(SPARE_DESCRIPTORS))
        .contains(&(descriptor as u64));
    // A page that could not be had later would be a SIGBUS in the job, so all are allocated now.
    // SAFETY: `fallocate` touches no memory.
    if !is_spare || unsafe { syscall(285, [descriptor, 0, 0, size]) }.is_err() {
        close(descriptor);
        return None;
    }
    INODE.store(inode(descriptor).unwrap_or(0), Relaxed);
    DESCRIPTOR.store(descriptor, Relaxed);
    Some(descriptor)
}

fn close_file() {
    header::set(Field::SharedFile, 0);
    let descriptor = DESCRIPTOR.swap(0, Relaxed);
    // The job may have closed all its descriptors, and have a file of its own at that number.
    if descriptor != 0 && inode(descriptor) == Some(INODE.load(Relaxed)) {
        close(descriptor);
    }
}

/// A hash of the file's device and inode.
fn inode(descriptor: usize) -> Option<u64> {
    os::status(descriptor).map(|[device, inode, ..]| mix(device, inode))
}

fn close(descriptor: usize) {
    // SAFETY: the descriptor is ours.
    let _ = unsafe { syscall(3, [descriptor]) };
}
