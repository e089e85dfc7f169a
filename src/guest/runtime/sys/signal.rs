//! Signal dispositions.

#![allow(unsafe_code)]

use super::{address, address_mut, syscall};

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Disposition {
    pub handler: usize,
    rest: [u64; 3],
}

impl Disposition {
    pub fn of(signal: usize) -> Self {
        let mut disposition = Self::default();
        // SAFETY: `rt_sigaction` fills in this structure.
        let _ = unsafe { syscall(13, [signal, 0, address_mut(&mut disposition), 8]) };
        disposition
    }

    pub fn apply_to(&self, signal: usize) {
        // SAFETY: a disposition can only have come from the kernel, so it is one that the process had.
        let _ = unsafe { syscall(13, [signal, address(self), 0, 8]) };
    }
}
