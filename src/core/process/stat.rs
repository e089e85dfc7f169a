//! `/proc/<pid>/task/<tid>/stat`.

use rustix::process::Pid;

use crate::buffer::text::{decimal, split_last, words};
use crate::memory::Address;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stat {
    /// `R`, `S`, `D`, `T` and so on.
    pub state: u8,
    /// `None` if the parent is outside our PID namespace.
    pub parent: Option<Pid>,
    /// Whether it came from `fork` and has not called `exec` since.
    pub is_fork_only: bool,
    pub is_kernel_thread: bool,
    /// Whether it has exited, or is on its way out.
    pub is_dead: bool,
    /// The clock ticks for which it has had a CPU.
    pub ran: u64,
    pub threads: u64,
    /// Clock ticks since boot.
    pub started: u64,
    /// Null unless we may trace the process.
    pub stack: Address,
}

impl Stat {
    pub fn parse(text: &[u8]) -> Option<Self> {
        // The kernel's PF_ flags, which proc(5) refers to but no exported header has.
        const PF_EXITING: u64 = 0x4;
        const PF_FORKNOEXEC: u64 = 0x40;
        const PF_KTHREAD: u64 = 0x20_0000;
        // The name, field 2, may itself hold blanks and parentheses.
        let mut fields = words(split_last(text, b')').1);
        let state = *fields.next()?.first()?;
        // By the numbers that proc(5) gives them. Those that we do not use may be negative.
        let mut values = [None; 29];
        for value in &mut values[4..] {
            *value = decimal(fields.next()?);
        }
        let flags = values[9]?;
        Some(Self {
            state,
            parent: Pid::from_raw(values[4]?.try_into().ok()?),
            is_fork_only: flags & PF_FORKNOEXEC != 0,
            is_kernel_thread: flags & PF_KTHREAD != 0,
            is_dead: flags & PF_EXITING != 0,
            ran: values[14].unwrap_or(0).saturating_add(values[15].unwrap_or(0)),
            threads: values[20]?,
            started: values[22]?,
            stack: Address(values[28]?),
        })
    }
}

/// The status that `wait` would give for a process that has exited, or 0 if we may not trace it.
pub fn exit_status(text: &[u8]) -> Option<u32> {
    decimal(words(split_last(text, b')').1).nth(52 - 3)?)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_that_we_use_must_be_a_number() {
        let with = |bad| (4..30).map(|field| if field == bad { " -1" } else { " 1" }).collect::<String>();
        let refused = (4..30).filter(|&bad| Stat::parse(format!("7 (a) S{}", with(bad)).as_bytes()).is_none());
        assert!(refused.eq([4, 9, 20, 22, 28]));
    }

    #[test]
    fn a_name_cannot_forge_the_fields_after_it() {
        let text = b"7 (a) Z 9\n) S 1 7 7 0 -1 4194368 1 0 0 0 0 0 0 0 20 0 3 0 555 1 1 1 1 1 4096 0\n";
        let expected = Stat {
            state: b'S',
            parent: Pid::from_raw(1),
            is_fork_only: true,
            is_kernel_thread: false,
            is_dead: false,
            ran: 0,
            threads: 3,
            started: 555,
            stack: Address(4096),
        };
        assert_eq!(Stat::parse(text), Some(expected));
    }
}
