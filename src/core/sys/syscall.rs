//! The raw system call.

#![allow(unsafe_code)]

use rustix::io::{Errno, Result};

core::arch::global_asm!(include_str!("../../../asm/syscall.s"));

unsafe extern "C" {
    fn rocinject_syscall(number: usize, arguments: &[usize; 6]) -> isize;
}

/// Makes system call `number`.
///
/// # Safety
///
/// The arguments must be valid for that call, as its man page describes.
pub unsafe fn syscall(number: u32, arguments: [usize; 6]) -> Result<usize> {
    // SAFETY: the trampoline only loads the registers; the caller vouches for the call.
    decode(unsafe { rocinject_syscall(number as usize, &arguments) })
}

/// Splits the kernel's return value into a result and an error.
pub fn decode(value: isize) -> Result<usize> {
    match value {
        -4095..0 => Err(Errno::from_raw_os_error(-value as i32)),
        _ => Ok(value as usize),
    }
}
