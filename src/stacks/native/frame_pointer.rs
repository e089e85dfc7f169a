//! Finding a frame without its frame pointer, which `/proc` does not show.
//!
//! Distributions such as Ubuntu 24.04 build even the C library's system calls with one. Without this, every
//! sleeping thread there would have to be stopped.

use std::ops::Range;

use gimli::RegisterRule;
use rocinject_core::memory::{Address, Source};

use super::call::follows_call;
use super::cfi::Rule;
use super::library::AddressSpace;
use super::state::StackCopy;
use crate::memory::{field, read_array, read_vec};

/// A longer function is not examined.
const MAX_FUNCTION: u64 = 64 << 10;
/// How many words a function may have pushed as the arguments of its call.
const MAX_ARGUMENTS: u64 = 4;
/// A frame of a page or more may be made in a loop, a page at a time.
const PROBED: u64 = 4096;

/// The canonical frame address of `function`, given its stack pointer.
///
/// The size of the frame comes from the function's code. A stack is littered with old return addresses, so the one
/// that this leads to must follow a call of this very function or, if the size is beyond doubt, a call by pointer.
pub fn recover(
    space: &AddressSpace,
    rule: &Rule,
    function: Range<u64>,
    pointer: u64,
    stack: &StackCopy,
) -> Option<u64> {
    let (memory, start) = (space.memory, Address(function.start));
    let length = function.end.checked_sub(function.start).filter(|&length| length <= MAX_FUNCTION)?;
    let changes = stack_growth(&read_vec(memory, start, length as usize)?);
    let saved = rule.registers.iter().filter_map(|(_, rule)| match rule {
        RegisterRule::Offset(offset) => Some(offset.unsigned_abs()),
        _ => None,
    });
    let lowest = Address(pointer) + changes.first().copied().unwrap_or(Some(0))? + saved.max()?;
    let is_fixed = matches!(changes[..], [] | [Some(..PROBED)]);
    let is_code = |&address: &u64| space.maps.at(address).is_some_and(|mapping| mapping.is_executable);
    let is_frame = |&cfa: &Address| {
        stack.word((cfa - 8).0).filter(is_code).map(Address).is_some_and(|next| {
            follows_call(memory, next, start) || (is_fixed && cfa == lowest && follows_call_by_pointer(memory, next))
        })
    };
    (0..=MAX_ARGUMENTS).map(|words| lowest + 8 * words).find(is_frame).map(|cfa| cfa.0)
}

/// What each instruction that lowers the stack pointer takes from it. `None` is an amount known only at run time.
fn stack_growth(code: &[u8]) -> Vec<Option<u64>> {
    let growth = |at: usize| match code[at..] {
        // `sub $N, %rsp` in its two sizes, and `add $-128, %rsp`.
        [0x48, 0x83, 0xec, size, ..] => Some(Some(size.into())),
        [0x48, 0x81, 0xec, ..] => Some(field(code, at + 3).map(|size| u32::from_le_bytes(size).into())),
        [0x48, 0x83, 0xc4, 0x80, ..] => Some(Some(128)),
        // `and $-N, %rsp`, and a `sub` or `mov` from a register to `%rsp`.
        [0x48, 0x81 | 0x83, 0xe4, ..] => Some(None),
        [0x48 | 0x4c, 0x29 | 0x89, operands, ..] if operands & 0xc7 == 0xc4 => Some(None),
        _ => None,
    };
    (0..code.len()).filter_map(growth).collect()
}

/// Whether the instruction before `next` is `call *` with a register, or with an address that is made from registers.
fn follows_call_by_pointer(memory: &dyn Source, next: Address) -> bool {
    matches!(
        read_array::<7>(memory, next - 7),
        Some(
            [.., 0xff, 0x10..=0x17 | 0xd0..=0xd7]
            | [.., 0xff, 0x14 | 0x50..=0x57, _]
            | [.., 0xff, 0x54, _, _]
            | [_, 0xff, 0x90..=0x97, _, _, _, _]
            | [0xff, 0x14 | 0x94, _, _, _, _, _],
        )
    )
}
