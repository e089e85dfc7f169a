//! The block that HIP keeps on its stack during a traced call. HIP does not initialise it.

#![allow(unsafe_code)]

use core::mem::transmute;

const ARGUMENTS: usize = 16;
/// No argument that we read lies further on.
const ARGUMENT_BYTES: usize = 80;
/// These follow two scratch words.
const ENTER: usize = 16;
const EXIT: usize = 24;

pub type Phase = unsafe extern "C" fn(operation: u32, block: usize);

#[derive(Clone, Copy)]
pub struct Block {
    pub address: usize,
    tail: usize,
}

impl Block {
    /// # Safety
    /// `address` must be the block of a call that is under way on this thread, and `tail` right for its HIP.
    #[inline(always)]
    pub unsafe fn new(address: usize, tail: usize) -> Self {
        Self { address, tail }
    }

    /// The id that HIP gives to the records of the call's work.
    pub fn id(self) -> u64 {
        self.read(0)
    }

    #[inline(always)]
    pub fn set_id(self, id: u64) {
        self.write(0, id);
    }

    /// HIP fills in the arguments only if there is an entry function, and in a few calls not even then.
    pub fn clear_arguments(self) {
        self.write(ARGUMENTS, [0u8; ARGUMENT_BYTES]);
    }

    /// Uses the place of the arguments, which is free in a call with no entry function. See [`kept`].
    #[inline(always)]
    pub fn keep(self, words: [u64; 3]) {
        self.write(ARGUMENTS, words);
    }

    pub fn word(self, offset: usize) -> u64 {
        self.read(ARGUMENTS + offset.min(ARGUMENT_BYTES - 8))
    }

    /// The two `dim3` that follow the function in most launches.
    pub fn sizes(self) -> [[u32; 3]; 2] {
        self.read(ARGUMENTS + 8)
    }

    pub fn enter(self) -> usize {
        self.read(self.tail + ENTER)
    }

    pub fn exit(self) -> usize {
        self.read(self.tail + EXIT)
    }

    #[inline(always)]
    pub fn set_enter(self, function: usize) {
        self.write(self.tail + ENTER, function);
    }

    #[inline(always)]
    pub fn set_exit(self, function: usize) {
        self.write(self.tail + EXIT, function);
    }

    #[inline(always)]
    fn read<T: Copy>(self, offset: usize) -> T {
        // SAFETY: each offset lies in the block, and each `T` here is made of integers.
        unsafe { ((self.address + offset) as *const T).read() }
    }

    #[inline(always)]
    fn write<T>(self, offset: usize, value: T) {
        // SAFETY: each offset lies in the block, which is the hook's to write.
        unsafe { ((self.address + offset) as *mut T).write(value) };
    }
}

/// # Safety
/// `block` must be the block of a call that is under way, on which [`Block::keep`] has been called.
#[inline(always)]
pub unsafe fn kept(block: usize) -> [u64; 3] {
    // SAFETY: passed on to the caller.
    unsafe { ((block + ARGUMENTS) as *const [u64; 3]).read() }
}

/// Calls an entry or exit function of another tool, unless it is 0.
///
/// # Safety
/// That tool must have put the function into this block, for this operation.
#[inline(always)]
pub unsafe fn run(function: usize, operation: u32, block: usize) {
    // SAFETY: passed on to the caller.
    unsafe { transmute::<usize, Option<Phase>>(function).map(|function| function(operation, block)) };
}
