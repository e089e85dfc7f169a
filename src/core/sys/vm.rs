//! `process_vm_readv` and `process_vm_writev`. Unlike `/proc/<pid>/mem`, they respect the
//! protection of each page, and need no file permission.

#![allow(unsafe_code)]

use linux_raw_sys::general::{__NR_process_vm_readv, __NR_process_vm_writev, UIO_MAXIOV};
use rustix::io::{Errno, Result};
use rustix::process::Pid;

use super::privilege;
use super::syscall::syscall;

/// Some of another process's memory, in the form of an `iovec`.
#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct Range {
    pub start: u64,
    pub len: usize,
}

pub fn read(pid: Pid, address: u64, buffer: &mut [u8]) -> Result<()> {
    read_ranges(pid, &[Range { start: address, len: buffer.len() }], buffer)
}

/// Fills `buffer` with one range after another.
pub fn read_ranges(pid: Pid, ranges: &[Range], mut buffer: &mut [u8]) -> Result<()> {
    for ranges in ranges.chunks(UIO_MAXIOV as usize) {
        let len = ranges.iter().map(|range| range.len).sum();
        let part = buffer.split_off_mut(..len).ok_or(Errno::INVAL)?;
        // SAFETY: the kernel writes only inside `part`.
        unsafe { transfer(__NR_process_vm_readv, pid, ranges, part.as_mut_ptr() as usize, len) }?;
    }
    Ok(())
}

pub fn write(pid: Pid, address: u64, bytes: &[u8]) -> Result<()> {
    let range = Range { start: address, len: bytes.len() };
    // SAFETY: the kernel only reads `bytes`.
    unsafe { transfer(__NR_process_vm_writev, pid, &[range], bytes.as_ptr() as usize, bytes.len()) }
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
unsafe fn transfer(number: u32, pid: Pid, remote: &[Range], local: usize, len: usize) -> Result<()> {
    // These calls count even a shelved capability as ours, and so would open a process that holds it.
    if privilege::has_file_capability() {
        return Err(Errno::PERM);
    }
    let local = [local, len];
    let pid = pid.as_raw_pid() as usize;
    // SAFETY: both arrays hold `iovec`s, and the caller vouches for the local range.
    let count =
        unsafe { syscall(number, [pid, local.as_ptr() as usize, 1, remote.as_ptr() as usize, remote.len(), 0]) }?;
    if count == len { Ok(()) } else { Err(Errno::FAULT) }
}
