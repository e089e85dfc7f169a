//! The `rt_sigreturn` frame from which a thread restores itself if we are gone.
//!
//! ```text
//! | scratch | ucontext | XSAVE area, 64-aligned | magic | red zone | the thread's stack ...
//!           ^ rsp in the stub                                      ^ its own rsp
//! ```

use core::arch::x86_64::__cpuid_count;

use super::idle;
use crate::buffer::pages::{Bytes, OutOfMemory};
use crate::memory::Address;
use crate::sys::ptrace::ThreadState;

const RED_ZONE: u64 = 128;
/// Two words that the stub may use, then the 304 bytes of `struct ucontext`.
const SCRATCH: usize = 16;
const CONTEXT: usize = 320;
// From <asm/ucontext.h> and <asm/sigcontext.h>, which linux-raw-sys does not cover.
const UC_FP_XSTATE_AND_SS: u64 = 0b111;
const FP_XSTATE_MAGIC1: u64 = 0x4650_5853;
const FP_XSTATE_MAGIC2: u32 = 0x4650_5845;
/// Where ptrace keeps XCR0 in an XSAVE area, and a signal frame its `_fpx_sw_bytes`.
const SOFTWARE_BYTES: usize = 464;
/// Where the area says which components are in use.
const IN_USE: usize = 512;
const X87_AND_SSE: u64 = 0b11;
const TILE_CONFIG: u32 = 17;
const TILE_DATA: u64 = 1 << 18;

pub struct Frame {
    /// Where `bytes` belong.
    pub start: Address,
    pub bytes: Bytes,
}

impl Frame {
    pub fn new(state: &ThreadState) -> Result<Self, OutOfMemory> {
        let mut r = state.registers.general;
        idle::rewind(&mut r);
        let area = (Address(r.rsp) - RED_ZONE - state.vector.len() as u64 - 4).align_down(64);
        let selectors = r.cs | r.ss << 48;
        #[rustfmt::skip]
        let context: [u64; CONTEXT / 8] = [
            0, 0,
            // A zero `uc_stack` is quietly rejected, which keeps the alternate stack as it is.
            UC_FP_XSTATE_AND_SS, 0, 0, 0, 0,
            r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15,
            r.rdi, r.rsi, r.rbp, r.rbx, r.rdx, r.rax, r.rcx, r.rsp, r.rip, r.eflags,
            selectors, 0, 0, 0, 0, area.0,
            0, 0, 0, 0, 0, 0, 0, 0,
            state.mask.0,
        ];
        let mut bytes = Bytes::new();
        context.iter().try_for_each(|word| bytes.append(&[&word.to_ne_bytes()]))?;
        bytes.append(&[&state.vector, &[0; 4]])?;
        mark_as_signal_state(&mut bytes[CONTEXT..], size_without_tiles);
        Ok(Self { start: area - CONTEXT as u64, bytes })
    }

    pub fn stack_pointer(&self) -> Address {
        self.start + SCRATCH as u64
    }
}

/// Adds the sizes and magic numbers without which the kernel restores only x87 and SSE.
/// `area` is the state from ptrace and four spare bytes.
fn mark_as_signal_state(area: &mut [u8], size_without_tiles: fn() -> usize) {
    let word = |at: usize| area[at..].first_chunk().copied().map_or(0, u64::from_ne_bytes);
    let (supported, in_use, full) = (word(SOFTWARE_BYTES), word(IN_USE), area.len() - 4);
    // ptrace includes the AMX tiles, but a thread that has never used them has a smaller state,
    // and the kernel rejects a frame that claims more.
    let size = if supported & !in_use & TILE_DATA != 0 { size_without_tiles().min(full) } else { full };
    let software = [FP_XSTATE_MAGIC1 | (size as u64 + 4) << 32, in_use | X87_AND_SSE, size as u64];
    area[SOFTWARE_BYTES..][..24].copy_from_slice(software.map(u64::to_ne_bytes).as_flattened());
    // Some kernels look for this at the size that we state, and some at the thread's own.
    for end in [size, full] {
        area[end..][..4].copy_from_slice(&FP_XSTATE_MAGIC2.to_ne_bytes());
    }
}

fn size_without_tiles() -> usize {
    let component = __cpuid_count(0xd, TILE_CONFIG);
    (component.ebx + component.eax) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amx_frame_claims_the_tiles_only_if_they_are_in_use() {
        for (in_use, size) in [(0b111, 2816), (0b111 | TILE_DATA, 11_008)] {
            let mut area = vec![0; 11_008 + 4];
            area[SOFTWARE_BYTES..][..8].copy_from_slice(&0x6_02e7u64.to_ne_bytes());
            area[IN_USE..][..8].copy_from_slice(&in_use.to_ne_bytes());
            mark_as_signal_state(&mut area, || 2816);
            let field = |at: usize| u32::from_ne_bytes(*area[at..].first_chunk().unwrap()) as usize;
            assert_eq!([field(468), field(472), field(480)], [size + 4, in_use as usize, size]);
            assert_eq!([field(size), field(11_008)], [FP_XSTATE_MAGIC2 as usize; 2]);
        }
    }
}
