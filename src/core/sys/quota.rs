//! Disk quotas.

#![allow(unsafe_code)]

use linux_raw_sys::general::__NR_quotactl_fd;
use rustix::fd::{AsRawFd, OwnedFd};

use super::file::Metadata;
use super::syscall::syscall;

const Q_GETQUOTA: usize = 0x80_0007;
const USRQUOTA: usize = 0;
const GRPQUOTA: usize = 1;
/// The unit of a limit, in bytes.
const BLOCK: u64 = 1024;

/// The kernel's `struct if_dqblk`. A limit of 0 is none.
#[repr(C)]
#[derive(Default)]
struct Quota {
    hard_limit: u64,
    soft_limit: u64,
    bytes_used: u64,
    rest: [u64; 6],
}

/// The bytes that the user and the group of `file` may still take on its file system.
///
/// `None` if they have no quota, or if the kernel does not say: it is older than 5.14, or a file server keeps the quota.
/// A project's quota needs no call, since `statfs` shows it.
pub fn left(file: &OwnedFd) -> Option<u64> {
    let owner = Metadata::of(file).ok()?;
    let left = |(kind, id): (usize, u32)| {
        let mut quota = Quota::default();
        let arguments = [file.as_raw_fd() as usize, Q_GETQUOTA << 8 | kind, id as usize, &raw mut quota as usize, 0, 0];
        // SAFETY: the kernel writes one `if_dqblk`, and `quota` has that size.
        unsafe { syscall(__NR_quotactl_fd, arguments) }.ok()?;
        let limit = [quota.hard_limit, quota.soft_limit].into_iter().filter(|&limit| limit > 0).min()?;
        Some(limit.saturating_mul(BLOCK).saturating_sub(quota.bytes_used))
    };
    [(USRQUOTA, owner.uid), (GRPQUOTA, owner.gid)].into_iter().filter_map(left).min()
}
