//! A lock on one byte of a file that can only be opened for reading.

#![allow(unsafe_code)]

use linux_raw_sys::general::{__NR_fcntl, F_OFD_GETLK, F_OFD_SETLK, F_RDLCK, F_UNLCK, F_WRLCK, flock};
use rustix::fd::{AsRawFd, BorrowedFd};
use rustix::io::Result;

use super::syscall::syscall;

/// Takes byte `at` until `file` is closed, unless somebody else has it or is trying to.
///
/// An exclusive lock needs write access. So each contender takes a shared one and then looks for
/// the others', which at most one of them can fail to find.
pub fn try_lock(file: BorrowedFd, at: u32) -> Result<bool> {
    let request = |command: u32, kind: u32| {
        let mut lock = flock { l_type: kind as i16, l_whence: 0, l_start: at.into(), l_len: 1, l_pid: 0 };
        let arguments = [file.as_raw_fd() as usize, command as usize, &raw mut lock as usize, 0, 0, 0];
        // SAFETY: these commands read and write one `flock`.
        unsafe { syscall(__NR_fcntl, arguments) }.map(|_| lock.l_type as u32)
    };
    request(F_OFD_SETLK, F_RDLCK)?;
    let is_alone = request(F_OFD_GETLK, F_WRLCK)? == F_UNLCK;
    if !is_alone {
        request(F_OFD_SETLK, F_UNLCK)?;
    }
    Ok(is_alone)
}
