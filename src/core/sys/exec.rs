//! `execve`.

#![allow(unsafe_code)]

use core::ffi::CStr;

use linux_raw_sys::general::__NR_execve;
use rustix::io::Errno;

use super::syscall::syscall;
use crate::buffer::pages::PageVec;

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
