//! What HIP tells its hook.
//!
//! | Domain | Data | Meaning | Module |
//! |---|---|---|---|
//! | Calls | A block on the caller's stack | A call begins; 0 traces it | `calls` |
//! | Work | Null | Is a command of this kind to be timed? | here |
//! | Work | The value 1 | A record will follow | here |
//! | Work | A record | A command has ended | `records` |
//!
//! A tool that had the slot before us is asked first, and sees what it would have seen alone.

#![allow(unsafe_code)]

mod block;
mod calls;
mod context;
mod flush;
mod gpus;
mod operations;
mod records;

pub use self::flush::note_caller;
use core::ffi::c_int;

use rocinject_abi::ring::Domain;

pub use self::context::{CALLS, Context};
use self::context::{COPY, KERNEL, WORK};
pub use self::gpus::learn as learn_gpus;
use super::hook::NO;
use crate::threads::Thread;

const QUESTION: usize = 0;
const COMMIT: usize = 1;

impl Context<'_> {
    /// # Safety
    /// The arguments must come from this copy of HIP.
    #[inline(always)]
    pub unsafe fn callback(&self, domain: u32, operation: u32, data: usize) -> c_int {
        // SAFETY: passed on to the caller.
        unsafe {
            match (domain, data) {
                (CALLS, _) => calls::begin(self, operation, block::Block::new(data, self.library.block_tail)),
                (WORK, QUESTION) => self.answer(operation),
                (WORK, COMMIT) => self.commit(operation),
                (WORK, _) => records::take(self, operation, data),
                _ => self.site.pass_on(domain, operation, data),
            }
        }
    }

    fn answer(&self, operation: u32) -> c_int {
        // Before 7.2, HIP drops the record of any command unless kernels are wanted.
        let domains = match operation {
            KERNEL => Domain::Kernel.bit() | Domain::Copy.bit(),
            COPY => Domain::Copy.bit(),
            _ => 0,
        };
        let call = Thread::known().and_then(calls::innermost);
        call.inspect(|call| calls::note_question(self, call, operation));
        let is_ours = self.recording.awaits(domains) && !call.is_some_and(|call| call.is_untimed.get());
        if self.other_tool_wants(operation) || is_ours { 0 } else { NO }
    }

    fn commit(&self, operation: u32) -> c_int {
        Thread::known().and_then(calls::innermost).inspect(|call| calls::note_commit(self, call, operation));
        if self.other_tool_wants(operation) {
            // SAFETY: HIP has given just these arguments.
            unsafe { self.site.pass_on(WORK, operation, COMMIT) };
        }
        0
    }
}
