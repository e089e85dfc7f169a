//! `PIDFD_GET_INFO`, which rustix lacks.

#![allow(unsafe_code)]

use linux_raw_sys::general::__NR_ioctl;
use rustix::fd::{AsRawFd, BorrowedFd};

use super::syscall::syscall;

/// The first version of the kernel's `pidfd_info`.
#[repr(C)]
#[derive(Default)]
struct Info {
    mask: u64,
    cgroup: u64,
    ids: [u32; 11],
    exit_status: u32,
}

/// The status that `wait` gave for the process, once somebody has waited for it.
pub fn exit_status(handle: BorrowedFd) -> Option<u32> {
    const GET_INFO: usize = 0xc000_ff0b | size_of::<Info>() << 16;
    const INFO_EXIT: u64 = 1 << 3;
    let mut info = Info { mask: INFO_EXIT, ..Info::default() };
    // SAFETY: the request holds the size of `info`, which is as much as the kernel reads and writes.
    unsafe { syscall(__NR_ioctl, [handle.as_raw_fd() as usize, GET_INFO, &raw mut info as usize, 0, 0, 0]) }.ok()?;
    (info.mask & INFO_EXIT != 0).then_some(info.exit_status)
}
