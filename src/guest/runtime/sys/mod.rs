//! System calls for code inside a target. They leave the application's `errno` alone.

#![allow(unsafe_code)]

pub mod file;
pub mod futex;
pub mod memory;
pub mod process;
pub mod signal;
pub mod time;

use core::arch::asm;

/// The error is an errno.
pub type Result<T> = core::result::Result<T, u16>;

pub const ENOENT: u16 = 2;
pub const EINTR: u16 = 4;
pub const EIO: u16 = 5;
pub const EFAULT: u16 = 14;
pub const EEXIST: u16 = 17;
pub const EFBIG: u16 = 27;
pub const ENOSPC: u16 = 28;
pub const ENOSYS: u16 = 38;
pub const ETIMEDOUT: u16 = 110;
pub const EDQUOT: u16 = 122;

/// # Safety
/// The arguments must be what system call `number` expects, and its effect sound.
pub unsafe fn syscall<const N: usize>(number: usize, given: [usize; N]) -> Result<usize> {
    let argument = |index: usize| given.get(index).copied().unwrap_or(0);
    let result: isize;
    // SAFETY: the caller vouches for the call, and the kernel changes only these registers.
    unsafe {
        asm!("syscall", inlateout("rax") number => result, in("rdi") argument(0), in("rsi") argument(1),
            in("rdx") argument(2), in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            out("rcx") _, out("r11") _, options(nostack));
    }
    if (-4095..0).contains(&result) { Err(-result as u16) } else { Ok(result as usize) }
}

fn address<T: ?Sized>(value: &T) -> usize {
    core::ptr::from_ref(value).expose_provenance()
}

fn address_mut<T: ?Sized>(value: &mut T) -> usize {
    core::ptr::from_mut(value).expose_provenance()
}
