//! `process_vm_readv` and `process_vm_writev`. Unlike `/proc/<pid>/mem`, they respect the
//! protection of each page, and need no file permission.

#![allow(unsafe_code)]

use linux_raw_sys::general::{__NR_process_vm_readv, __NR_process_vm_writev};
use rustix::io::{Errno, Result};
use rustix::process::Pid;

use super::syscall::syscall;

pub fn read(pid: Pid, address: u64, buffer: &mut [u8]) -> Result<()> {
    // SAFETY: the kernel writes only inside `buffer`.
    unsafe { transfer(__NR_process_vm_readv, pid, address, buffer.as_mut_ptr() as usize, buffer.len()) }
}

pub fn write(pid: Pid, address: u64, bytes: &[u8]) -> Result<()> {
    // SAFETY: the kernel only reads `bytes`.
    unsafe { transfer(__NR_process_vm_writev, pid, address, bytes.as_ptr() as usize, bytes.len()) }
}

/// # Safety
///
/// `len` bytes at `local` must be valid for the direction of call `number`.
unsafe fn transfer(number: u32, pid: Pid, remote: u64, local: usize, len: usize) -> Result<()> {
    let (local, remote) = ([local, len], [remote as usize, len]);
    let pid = pid.as_raw_pid() as usize;
    // SAFETY: each array is one `iovec`, and the caller vouches for the local range.
    let count = unsafe { syscall(number, [pid, local.as_ptr() as usize, 1, remote.as_ptr() as usize, 1, 0]) }?;
    if count == len { Ok(()) } else { Err(Errno::FAULT) }
}
