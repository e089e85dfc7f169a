//! Call frame information: for one instruction, where its caller's registers are.
//!
//! A large library has tens of megabytes of it, so only the two entries that are needed are read.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameOffset, Encoding, EndianSlice, EvaluationResult, LittleEndian, Register,
    RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Value,
};
use rocinject_core::memory::{Address, Source};

use super::state::{Registers, StackCopy};
use crate::memory::{field, read_array, read_vec};

/// Version 1, a 4-byte address, a 4-byte count, and a table of 4-byte offsets: what every linker writes.
const INDEX_FORMAT: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const INDEX_HEADER: u64 = 12;
/// The entry of a function of several megabytes is smaller.
const MAX_ENTRY: u32 = 1 << 20;
const MAX_OPERATIONS: u32 = 256;

pub struct Rule {
    /// The addresses of the function, as linked.
    pub function: Range<u64>,
    /// Whether this is the code to which a signal handler returns.
    pub is_signal_return: bool,
    pub cfa: CfaRule<usize>,
    pub registers: Vec<(Register, RegisterRule<usize>)>,
    /// The common entry and then the function's, which the expressions in the rules refer to.
    entries: Vec<u8>,
    encoding: Encoding,
}

impl Rule {
    /// `index` is where `.eh_frame_hdr` was linked, and `address` where the instruction was.
    pub fn find(memory: &dyn Source, bias: u64, index: u64, address: u64) -> Option<Self> {
        let own_at = search(memory, Address(index) + bias, Address(address) + bias)?;
        let mut own = read_entry(memory, own_at)?;
        // The second word of an entry says how far back the common one is. We put it just in front.
        let distance = u32::from_le_bytes(field(&own, 4)?);
        let mut entries = read_entry(memory, own_at + 4 - distance.into())?;
        let own_offset = entries.len();
        own[4..8].copy_from_slice(&(own_offset as u32 + 4).to_le_bytes());
        entries.append(&mut own);

        let section = section(&entries);
        let bases = BaseAddresses::default().set_eh_frame((own_at - bias - own_offset as u64).0);
        let entry = section.fde_from_offset(&bases, EhFrameOffset(own_offset), EhFrame::cie_from_offset).ok()?;
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;
        Some(Self {
            function: entry.initial_address()..entry.end_address(),
            is_signal_return: entry.is_signal_trampoline(),
            cfa: row.cfa().clone(),
            registers: row.registers().cloned().collect(),
            encoding: entry.cie().encoding(),
            entries,
        })
    }

    /// The canonical frame address: the stack pointer before the call. `None` if it needs a register that is unknown.
    pub fn frame_address(&self, registers: &Registers, stack: &StackCopy) -> Option<u64> {
        match &self.cfa {
            CfaRule::RegisterAndOffset { register, offset } => {
                Some(registers.get(*register)?.wrapping_add_signed(*offset))
            }
            CfaRule::Expression(expression) => self.evaluate(expression, None, registers, stack),
        }
    }

    /// The registers as they will be in the caller.
    pub fn caller(&self, cfa: u64, registers: &Registers, stack: &StackCopy) -> Registers {
        let mut caller = registers.preserved();
        caller.set(gimli::X86_64::RSP, Some(cfa));
        for (register, rule) in &self.registers {
            let evaluate = |expression| self.evaluate(expression, Some(cfa), registers, stack);
            let value = match rule {
                RegisterRule::SameValue => registers.get(*register),
                RegisterRule::Offset(offset) => stack.word(cfa.wrapping_add_signed(*offset)),
                RegisterRule::ValOffset(offset) => Some(cfa.wrapping_add_signed(*offset)),
                RegisterRule::Register(other) => registers.get(*other),
                RegisterRule::Expression(expression) => evaluate(expression).and_then(|address| stack.word(address)),
                RegisterRule::ValExpression(expression) => evaluate(expression),
                _ => None,
            };
            caller.set(*register, value);
        }
        caller
    }

    /// The code that starts a thread says that it has no return address.
    pub fn is_outermost(&self) -> bool {
        !self
            .registers
            .iter()
            .any(|(register, rule)| *register == gimli::X86_64::RA && *rule != RegisterRule::Undefined)
    }

    fn evaluate(
        &self,
        expression: &UnwindExpression<usize>,
        cfa: Option<u64>,
        registers: &Registers,
        stack: &StackCopy,
    ) -> Option<u64> {
        let mut evaluation = expression.get(&section(&self.entries)).ok()?.evaluation(self.encoding);
        evaluation.set_max_iterations(MAX_OPERATIONS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => return evaluation.value_result()?.to_u64(u64::MAX).ok(),
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(registers.get(register)?))
                }
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(stack.word(address)?))
                }
                _ => return None,
            };
        }
    }
}

fn section(entries: &[u8]) -> EhFrame<EndianSlice<'_, LittleEndian>> {
    EhFrame::new(entries, LittleEndian)
}

/// The entry of the last function that starts at or before `address`.
fn search(memory: &dyn Source, index: Address, address: Address) -> Option<Address> {
    let header: [u8; INDEX_HEADER as usize] =
        read_array(memory, index).filter(|header| header.starts_with(&INDEX_FORMAT))?;
    let (mut low, mut high) = (0, u64::from(u32::from_le_bytes(field(&header, 8)?)));
    let mut found = None;
    while low < high {
        let middle = low.midpoint(high);
        let pair: [u8; 8] = read_array(memory, index + INDEX_HEADER + 8 * middle)?;
        let target = |at| field(&pair, at).map(|offset| index + i64::from(i32::from_le_bytes(offset)) as u64);
        if target(0)? <= address {
            found = target(4);
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    found
}

/// An entry starts with the length of its rest.
fn read_entry(memory: &dyn Source, at: Address) -> Option<Vec<u8>> {
    let length = Some(u32::from_le_bytes(read_array(memory, at)?)).filter(|&length| length <= MAX_ENTRY)?;
    read_vec(memory, at, 4 + length as usize)
}
