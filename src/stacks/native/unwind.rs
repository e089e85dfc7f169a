//! From a thread's registers and a copy of its stack to the calls that it is in.

use gimli::{Register, X86_64};
use linux_raw_sys::ptrace::pt_regs;
use rocinject_core::memory::{Address, Source};

use super::frame_pointer;
use super::library::{AddressSpace, Libraries, Location};
use super::maps::Maps;
use crate::memory::{read_vec, word};

pub const MAX_FRAMES: usize = 1024;
/// A stopped thread waits while this much is copied, for about 0.1 ms.
const MAX_STACK: u64 = 512 << 10;
/// A function may keep saved registers this far below the stack pointer.
const RED_ZONE: u64 = 128;

/// By their DWARF numbers, with the instruction pointer last. `None` is unknown.
#[derive(Debug, Default, Clone, Copy)]
pub struct Registers([Option<u64>; 17]);

impl Registers {
    pub fn of_stopped(all: &pt_regs) -> Self {
        let pt_regs { rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15, rip, .. } = *all;
        Self([rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15, rip].map(Some))
    }

    /// Those that `/proc` shows of a thread that is not running. `arguments` are those of its system call.
    pub fn of_sleeping(stack_pointer: u64, instruction: u64, arguments: &[u64]) -> Self {
        let mut registers = Self::default();
        let holders = [X86_64::RDI, X86_64::RSI, X86_64::RDX, X86_64::R10, X86_64::R8, X86_64::R9];
        for (register, &value) in holders.into_iter().zip(arguments) {
            registers.set(register, Some(value));
        }
        registers.set(X86_64::RSP, Some(stack_pointer));
        registers.set(X86_64::RA, Some(instruction));
        registers
    }

    pub(super) fn get(&self, register: Register) -> Option<u64> {
        *self.0.get(usize::from(register.0))?
    }

    pub(super) fn set(&mut self, register: Register, value: Option<u64>) {
        if let Some(slot) = self.0.get_mut(usize::from(register.0)) {
            *slot = value;
        }
    }

    /// Those that a function must give back as it found them.
    pub(super) fn preserved(&self) -> Self {
        let mut preserved = Self::default();
        for register in [X86_64::RBX, X86_64::RBP, X86_64::R12, X86_64::R13, X86_64::R14, X86_64::R15] {
            preserved.set(register, self.get(register));
        }
        preserved
    }
}

/// The part of a stack that is in use.
#[derive(Default)]
pub struct StackCopy {
    start: u64,
    bytes: Vec<u8>,
}

impl StackCopy {
    /// It is empty if the stack cannot be read.
    pub fn take(memory: &dyn Source, maps: &Maps, registers: &Registers) -> Self {
        let copy = || {
            let pointer = registers.get(X86_64::RSP)?;
            let range = &maps.at(pointer)?.range;
            let start = pointer.saturating_sub(RED_ZONE).max(range.start);
            Some(Self { start, bytes: read_vec(memory, Address(start), (range.end - start).min(MAX_STACK) as usize)? })
        };
        copy().unwrap_or_default()
    }

    pub(super) fn word(&self, address: u64) -> Option<u64> {
        word(&self.bytes, address.checked_sub(self.start)? as usize)
    }
}

/// Why unwinding went no further.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Outermost,
    /// With all of the thread's registers, it might go on.
    UnknownRegister,
    /// The code has no unwind information, or the stack is damaged or too deep.
    Cut,
}

pub struct Unwound {
    /// The innermost first.
    pub frames: Vec<Location>,
    pub ending: Ending,
}

/// Guesses nothing: where the unwind information ends, so does the stack.
pub fn unwind(space: &mut AddressSpace, libraries: &mut Libraries, registers: Registers, stack: &StackCopy) -> Unwound {
    let mut frames = Vec::new();
    let ending = walk(space, libraries, registers, stack, &mut frames).unwrap_or(Ending::Cut);
    Unwound { frames, ending }
}

fn walk(
    space: &mut AddressSpace,
    libraries: &mut Libraries,
    mut registers: Registers,
    stack: &StackCopy,
    frames: &mut Vec<Location>,
) -> Option<Ending> {
    let mut is_return_address = false;
    while frames.len() < MAX_FRAMES {
        let (next, pointer) = (registers.get(X86_64::RA)?, registers.get(X86_64::RSP)?);
        if next == 0 && is_return_address {
            return Some(Ending::Outermost);
        }
        // A call can be its function's last instruction, so that what follows it belongs to another.
        let address = next - u64::from(is_return_address);
        let location = space.locate(libraries, address);
        frames.push(location);
        let (rule, function) = space.rule(libraries, location)?;
        if rule.is_outermost() {
            return Some(Ending::Outermost);
        }
        let known = rule.frame_address(&registers, stack);
        let Some(cfa) = known.or_else(|| frame_pointer::recover(space, &rule, function, pointer, stack)) else {
            return Some(Ending::UnknownRegister);
        };
        // `vfork` holds its return address in a register, and so has an empty frame.
        if cfa < pointer && !rule.is_signal_return {
            return None;
        }
        registers = rule.caller(cfa, &registers, stack);
        is_return_address = !rule.is_signal_return;
    }
    None
}
