//! What unwinding starts from: a thread's registers, and a copy of its stack.

use gimli::{Register, X86_64};
use linux_raw_sys::ptrace::pt_regs;
use rocinject_core::memory::{Address, Source};

use super::maps::Maps;
use crate::memory::{read_vec, word};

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
