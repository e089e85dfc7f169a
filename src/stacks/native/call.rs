//! What the instruction before a return address has called.

use rocinject_core::memory::{Address, Source};

use crate::memory::{field, read_array};

#[derive(Debug, PartialEq, Eq)]
enum Call {
    /// `call target`, where the target is a function or a PLT entry.
    Direct(Address),
    /// `call *slot(%rip)`.
    ThroughSlot(Address),
}

/// Whether the instruction before `next` calls `function`: directly, through the GOT, or through a PLT entry.
pub fn follows_call(memory: &dyn Source, next: Address, function: Address) -> bool {
    call_before(memory, next) == Some(Call::Direct(function)) || imported_callee(memory, next) == Some(function)
}

/// The function that the instruction before `next` calls through the GOT, with or without a PLT entry.
pub fn imported_callee(memory: &dyn Source, next: Address) -> Option<Address> {
    let slot = match call_before(memory, next)? {
        Call::Direct(entry) => decode_plt_entry(read_array(memory, entry)?, entry)?,
        Call::ThroughSlot(slot) => slot,
    };
    memory.pointer(slot).ok()
}

fn call_before(memory: &dyn Source, next: Address) -> Option<Call> {
    decode_call(read_array(memory, next - 6)?, next)
}

/// `code` ends at `next`.
fn decode_call(code: [u8; 6], next: Address) -> Option<Call> {
    match code {
        [_, 0xe8, offset @ ..] => Some(Call::Direct(relative(next, offset))),
        [0xff, 0x15, offset @ ..] => Some(Call::ThroughSlot(relative(next, offset))),
        _ => None,
    }
}

/// The slot of an entry, which is `jmp *slot(%rip)`, perhaps after `endbr64` and a `bnd` prefix.
fn decode_plt_entry(code: [u8; 11], entry: Address) -> Option<Address> {
    let rest = code.strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfa]).unwrap_or(&code);
    let operand = rest.strip_prefix(&[0xf2]).unwrap_or(rest).strip_prefix(&[0xff, 0x25])?;
    let next = entry + (code.len() - operand.len() + 4) as u64;
    Some(relative(next, field(operand, 0)?))
}

fn relative(next: Address, offset: [u8; 4]) -> Address {
    next + i64::from(i32::from_le_bytes(offset)) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_call_with_a_relative_operand_is_decoded() {
        for (code, next, expected) in [
            (b"\x90\xe8\xf4\x02\0\0", 0x513c, Some(Call::Direct(Address(0x5430)))),
            (b"\xff\xe8\xf0\xff\xff\xff", 0x1000, Some(Call::Direct(Address(0xff0)))),
            (b"\xff\x15\x10\x20\0\0", 0x1000, Some(Call::ThroughSlot(Address(0x3010)))),
            (b"\xff\x15\xf0\xff\xff\xff", 8, Some(Call::ThroughSlot(Address(u64::MAX - 7)))),
            // `jmp`, `call *0xad8(%rax)` and `call *%rax`.
            (b"\x90\xe9\xf4\x02\0\0", 0x1000, None),
            (b"\xff\x90\xd8\x0a\0\0", 0x1000, None),
            (b"\x90\x90\x90\x90\xff\xd0", 0x1000, None),
        ] {
            assert_eq!(decode_call(*code, Address(next)), expected, "{code:x?}");
        }
    }

    #[test]
    fn each_form_of_plt_entry_gives_its_slot() {
        for (code, expected) in [
            (b"\xff\x25\x42\x23\0\0\x68\x07\0\0\0", Some(0x7778)),
            (b"\xf2\xff\x25\x42\x23\0\0\x90\x90\x90\x90", Some(0x7779)),
            (b"\xf3\x0f\x1e\xfa\xff\x25\x42\x23\0\0\x66", Some(0x777c)),
            (b"\xf3\x0f\x1e\xfa\xf2\xff\x25\xf0\xff\xff\xff", Some(0x542b)),
            // A function's prologue, and the `push` that starts a PLT.
            (b"\xf3\x0f\x1e\xfa\x48\x83\xec\x18\x48\x89\x7c", None),
            (b"\xff\x35\x42\x23\0\0\xff\x25\x44\x23\0", None),
        ] {
            assert_eq!(decode_plt_entry(*code, Address(0x5430)), expected.map(Address), "{code:x?}");
        }
    }
}
