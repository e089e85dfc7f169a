//! Finding a frame without its frame pointer, which `/proc` does not show.
//!
//! Distributions such as Ubuntu 24.04 build even the C library's system calls with one. Without this, every
//! sleeping thread there would have to be stopped.

use std::ops::Range;

use gimli::RegisterRule;
use rocinject_core::memory::{Address, Source};

use super::cfi::Rule;
use super::library::AddressSpace;
use super::unwind::StackCopy;
use crate::memory::{field, read_array, read_vec};

/// How far into a function its prologue is looked for.
const MAX_PROLOGUE: u64 = 256;
/// How many words a function may have pushed as the arguments of its call.
const MAX_ARGUMENTS: u64 = 4;

/// The canonical frame address of the function whose code so far is `code`. The size of the frame comes from the
/// prologue, and counts only if the return address that it leads to follows a call of this very function.
pub fn recover(space: &AddressSpace, rule: &Rule, code: Range<u64>, pointer: u64, stack: &StackCopy) -> Option<u64> {
    let prologue =
        read_vec(space.memory, Address(code.start), code.end.checked_sub(code.start)?.min(MAX_PROLOGUE) as usize)?;
    let saved = rule.registers.iter().filter_map(|(_, rule)| match rule {
        RegisterRule::Offset(offset) => Some(offset.unsigned_abs()),
        _ => None,
    });
    let lowest = Address(pointer) + size_of_locals(&prologue) + saved.max()?;
    let is_code = |&address: &u64| space.maps.at(address).is_some_and(|mapping| mapping.is_executable);
    (0..=MAX_ARGUMENTS).map(|words| lowest + 8 * words).map(|cfa| cfa.0).find(|cfa| {
        let return_address = stack.word(cfa.wrapping_sub(8)).filter(is_code);
        return_address.is_some_and(|address| follows_call(space.memory, Address(address), Address(code.start)))
    })
}

/// The operand of the first `sub $N, %rsp`.
fn size_of_locals(prologue: &[u8]) -> u64 {
    let size = (0..prologue.len()).find_map(|at| match prologue[at..] {
        [0x48, 0x83, 0xec, size, ..] => Some(size.into()),
        [0x48, 0x81, 0xec, ..] => field(prologue, at + 3).map(u32::from_le_bytes),
        _ => None,
    });
    size.unwrap_or(0).into()
}

/// Whether the instruction before `next` calls `function`: directly, through the GOT, or through a PLT entry.
fn follows_call(memory: &dyn Source, next: Address, function: Address) -> bool {
    let Some([first, second, offset @ ..]) = read_array::<6>(memory, next - 6) else { return false };
    let target = relative(next, offset);
    match (first, second) {
        (_, 0xe8) => target == function || plt_target(memory, target) == Some(function),
        (0xff, 0x15) => memory.pointer(target) == Ok(function),
        _ => false,
    }
}

/// An entry is `jmp *slot(%rip)`, perhaps after `endbr64` and a `bnd` prefix.
fn plt_target(memory: &dyn Source, entry: Address) -> Option<Address> {
    let code: [u8; 11] = read_array(memory, entry)?;
    let rest = code.strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfa]).unwrap_or(&code);
    let operand = rest.strip_prefix(&[0xf2]).unwrap_or(rest).strip_prefix(&[0xff, 0x25])?;
    let next = entry + (code.len() - operand.len() + 4) as u64;
    memory.pointer(relative(next, field(operand, 0)?)).ok()
}

fn relative(next: Address, offset: [u8; 4]) -> Address {
    next + i64::from(i32::from_le_bytes(offset)) as u64
}
