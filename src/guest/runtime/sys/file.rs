//! Files and directories.

#![allow(unsafe_code)]

use core::ffi::CStr;

use super::{EIO, ENOSPC, Result, address, address_mut, syscall};

pub const READ: usize = 0;
pub const READ_AND_WRITE: usize = 2;
/// Makes a new file, and follows no link that is in its place.
pub const CREATE_NEW: usize = 0o1 | 0o100 | 0o200;
const CLOEXEC_NOFOLLOW_NONBLOCK: usize = 0o2_000_000 | 0o400_000 | 0o4000;
const AT_FDCWD: usize = -100isize as usize;

pub fn make_directory(path: &CStr) -> Result<()> {
    // SAFETY: `mkdir` only reads the path.
    unsafe { syscall(83, [address(path), 0o777]) }.map(drop)
}

/// Fails if the calling thread's working directory has been deleted.
pub fn check_working_directory() -> Result<()> {
    let mut path = [0u8; 4096];
    // SAFETY: `getcwd` stays within the buffer.
    unsafe { syscall(79, [address_mut(&mut path), path.len()]) }.map(drop)
}

/// Changes the working directory of the calling thread, and of no other.
pub fn move_thread_to(path: &CStr) -> Result<()> {
    const CLONE_FS: usize = 0x200;
    // SAFETY: `unshare` touches no memory, and `chdir` only reads the path.
    unsafe { syscall(272, [CLONE_FS]).and_then(|_| syscall(80, [address(path)])) }.map(drop)
}

/// Fails unless it is empty.
pub fn remove_directory(path: &CStr) -> Result<()> {
    // SAFETY: `rmdir` only reads the path.
    unsafe { syscall(84, [address(path)]) }.map(drop)
}

pub fn remove(path: &CStr) -> Result<()> {
    // SAFETY: `unlink` only reads the path.
    unsafe { syscall(87, [address(path)]) }.map(drop)
}

pub fn rename(from: &CStr, to: &CStr) -> Result<()> {
    // SAFETY: `rename` only reads the paths.
    unsafe { syscall(82, [address(from), address(to)]) }.map(drop)
}

pub fn make_link(target: &CStr, path: &CStr) -> Result<()> {
    // SAFETY: `symlink` only reads the paths.
    unsafe { syscall(88, [address(target), address(path)]) }.map(drop)
}

pub fn read_link<'b>(path: &CStr, buffer: &'b mut [u8]) -> Result<&'b [u8]> {
    // SAFETY: `readlink` stays within the buffer.
    let length = unsafe { syscall(89, [address(path), address_mut(buffer), buffer.len()]) }?;
    buffer.get(..length).ok_or(EIO)
}

pub fn size(path: &CStr) -> Result<u64> {
    status(path).map(|status| status[6])
}

/// The device and the inode.
pub fn id(path: &CStr) -> Result<[u64; 2]> {
    status(path).map(|[device, inode, ..]| [device, inode])
}

/// The bytes that an ordinary user can still write on the file system of `path`.
pub fn free_space(path: &CStr) -> Result<u64> {
    let mut status = [0u64; 15];
    // SAFETY: `statfs` fills in a `struct statfs`, which is these 15 words.
    unsafe { syscall(137, [address(path), address_mut(&mut status)]) }?;
    let [_, block_size, blocks, _, available, ..] = status;
    // A file system with no size of its own reports no blocks at all.
    Ok(if blocks == 0 { u64::MAX } else { available.saturating_mul(block_size) })
}

fn status(path: &CStr) -> Result<[u64; 18]> {
    let mut status = [0u64; 18];
    // SAFETY: `newfstatat` fills in a `struct stat`, which is these 18 words.
    unsafe { syscall(262, [AT_FDCWD, address(path), address_mut(&mut status), 0]) }.map(|_| status)
}

pub struct File(usize);

impl File {
    pub fn open(path: &CStr, flags: usize) -> Result<Self> {
        // SAFETY: `openat` only reads the path.
        unsafe { syscall(257, [AT_FDCWD, address(path), flags | CLOEXEC_NOFOLLOW_NONBLOCK, 0o600]) }.map(Self)
    }

    pub fn copy_of(descriptor: usize) -> Result<Self> {
        const F_DUPFD_CLOEXEC: usize = 1030;
        // SAFETY: `fcntl` only makes a new descriptor.
        unsafe { syscall(72, [descriptor, F_DUPFD_CLOEXEC, 0]) }.map(Self)
    }

    pub fn number(&self) -> usize {
        self.0
    }

    /// The owner of `descriptor` gets this file instead of its own.
    pub fn put_in_place_of(&self, descriptor: usize) {
        // SAFETY: `dup2` touches no memory, and the descriptor stays open.
        let _ = unsafe { syscall(33, [self.0, descriptor]) };
    }

    pub fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        // SAFETY: `read` stays within the buffer.
        unsafe { syscall(0, [self.0, address_mut(buffer), buffer.len()]) }
    }

    /// Visits the name of each entry of a directory.
    pub fn for_each_entry(&self, mut visit: impl FnMut(&[u8])) -> Result<()> {
        let mut buffer = [0u8; 4096];
        // SAFETY: `getdents64` stays within the buffer.
        while let length @ 1.. = unsafe { syscall(217, [self.0, address_mut(&mut buffer), buffer.len()]) }? {
            // Each `struct linux_dirent64` has its length at offset 16, and its name at 19.
            let mut rest = buffer.get(..length).unwrap_or_default();
            while let Some(&[low, high, _, ref name @ ..]) = rest.get(16..) {
                visit(CStr::from_bytes_until_nul(name).unwrap_or_default().to_bytes());
                rest = rest.get(usize::from(u16::from_ne_bytes([low, high]))..).unwrap_or_default();
            }
        }
        Ok(())
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        // SAFETY: `write` only reads the bytes.
        let written = unsafe { syscall(1, [self.0, address(bytes), bytes.len()]) }?;
        if written == bytes.len() { Ok(()) } else { Err(ENOSPC) }
    }

    pub fn allocate(&self, size: u64) -> Result<()> {
        // SAFETY: `fallocate` touches no memory.
        unsafe { syscall(285, [self.0, 0, 0, size as usize]) }.map(drop)
    }

    /// A network file system may report a full disk only here.
    pub fn close(self) -> Result<()> {
        // SAFETY: the descriptor is ours, and is not closed again.
        unsafe { syscall(3, [core::mem::ManuallyDrop::new(self).0]) }.map(drop)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        let _ = Self(self.0).close();
    }
}
