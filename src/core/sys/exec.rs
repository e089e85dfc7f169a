//! `fork`, `execve` and `_exit`.

#![allow(unsafe_code)]

use core::ffi::CStr;

use linux_raw_sys::general::{__NR_execve, __NR_exit_group, __NR_fork};
use rustix::io::{Errno, Result};
use rustix::process::Pid;

use super::syscall::syscall;
use crate::buffer::pages::PageVec;

/// Gives the child's PID, or `None` in the child. It is for the command, which has one thread.
pub fn fork() -> Result<Option<Pid>> {
    // SAFETY: the child has its own copy of all memory.
    unsafe { syscall(__NR_fork, [0; 6]) }.map(|pid| Pid::from_raw(pid as i32))
}

pub fn exit(status: u8) -> ! {
    loop {
        // SAFETY: ending the process breaks no invariant.
        let _ = unsafe { syscall(__NR_exit_group, [status.into(), 0, 0, 0, 0, 0]) };
    }
}

/// Returns only if it fails.
pub fn exec(path: &CStr, arguments: &[&CStr], variables: &[&CStr]) -> Errno {
    let mut pointers = PageVec::new();
    let mut lists =
        [arguments, variables].into_iter().flat_map(|list| list.iter().map(|text| text.as_ptr() as usize).chain([0]));
    if lists.try_for_each(|pointer| pointers.push(pointer)).is_err() {
        return Errno::NOMEM;
    }
    let [arguments, variables] = [0, arguments.len() + 1].map(|first| pointers[first..].as_ptr() as usize);
    // SAFETY: both lists hold C strings and end in null.
    unsafe { syscall(__NR_execve, [path.as_ptr() as usize, arguments, variables, 0, 0, 0]) }
        .err()
        .unwrap_or(Errno::INVAL)
}
