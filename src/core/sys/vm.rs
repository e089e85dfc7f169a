//! `process_vm_readv` and `process_vm_writev`. Unlike `/proc/<pid>/mem`, they respect the
//! protection of each page, and need no file permission.

#![allow(unsafe_code)]

use linux_raw_sys::general::{__NR_process_vm_readv, __NR_process_vm_writev};
use rustix::io::{Errno, Result};
use rustix::process::Pid;

use super::privilege;
use super::syscall::syscall;

pub fn read(pid: Pid, address: u64, buffer: &mut [u8]) -> Result<()> {
    // SAFETY: the kernel writes only inside `buffer`.
    unsafe { transfer(__NR_process_vm_readv, pid, address, buffer.as_mut_ptr() as usize, buffer.len()) }
}

pub fn write(pid: Pid, address: u64, bytes: &[u8]) -> Result<()> {
    // SAFETY: the kernel only reads `bytes`.
    unsafe { transfer(__NR_process_vm_writev, pid, address, bytes.as_ptr() as usize, bytes.len()) }
}

/// Whether something, in practice a seccomp filter, keeps either call from the kernel.
pub fn is_filtered() -> bool {
    // No process has this id, so the kernel itself would answer ESRCH.
    Pid::from_raw(i32::MAX).is_some_and(|nobody| {
        read(nobody, 0, &mut [0]) != Err(Errno::SRCH) || write(nobody, 0, &[0]) != Err(Errno::SRCH)
    })
}

/// # Safety
///
/// `len` bytes at `local` must be valid for the direction of call `number`.
unsafe fn transfer(number: u32, pid: Pid, remote: u64, local: usize, len: usize) -> Result<()> {
    // These calls count even a shelved capability as ours, and so would open a process that holds it.
    if privilege::is_shelved() {
        return Err(Errno::PERM);
    }
    let (local, remote) = ([local, len], [remote as usize, len]);
    let pid = pid.as_raw_pid() as usize;
    // SAFETY: each array is one `iovec`, and the caller vouches for the local range.
    let count = unsafe { syscall(number, [pid, local.as_ptr() as usize, 1, remote.as_ptr() as usize, 1, 0]) }?;
    if count == len { Ok(()) } else { Err(Errno::FAULT) }
}
