//! From a thread's registers and a copy of its stack to the calls that it is in.

use gimli::X86_64;

use super::frame_pointer;
use super::library::{AddressSpace, Libraries, Location};
use super::state::{Registers, StackCopy};

const MAX_FRAMES: usize = 1024;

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
        if let Some(callee) = frames.last_mut().filter(|_| is_return_address) {
            callee.note_caller(location);
        }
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
