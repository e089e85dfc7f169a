//! Running a thread's seccomp filters on a system call, to learn whether they would kill it.
//!
//! Container runtimes make a call fail, but systemd's `SystemCallFilter=` kills by default.

use linux_raw_sys::ptrace::*;
use rustix::process::Pid;

use super::Held;
use crate::buffer::pages::{Bytes, PageVec};
use crate::process::seccomp::SystemCall;
use crate::sys::ptrace;
use crate::sys::signal::SignalSet;

/// `struct seccomp_data`, in the words that a filter loads.
type Data = [u32; 16];

/// The programs of a thread's filters.
pub struct Filters(PageVec<Bytes>);

impl Filters {
    /// A program that we cannot follow counts as one that kills.
    pub fn kill(&self, call: &SystemCall) -> bool {
        let mut data = Data::default();
        [data[0], data[1]] = [call.number, AUDIT_ARCH_X86_64];
        data[4..].iter_mut().step_by(2).zip(call.arguments).for_each(|(word, argument)| *word = *argument);
        let is_fatal = |verdict: u32| {
            matches!(
                verdict & SECCOMP_RET_ACTION_FULL,
                SECCOMP_RET_KILL_PROCESS | SECCOMP_RET_KILL_THREAD | SECCOMP_RET_TRAP
            )
        };
        self.0.iter().any(|program| run(program.as_chunks().0, &data).is_none_or(is_fatal))
    }
}

impl Held<'_> {
    pub fn tid(&self) -> Pid {
        self.tracee.tid
    }

    /// `None` if it has no filter that we can read.
    pub fn read_filters(&self) -> Option<Filters> {
        let mut programs = PageVec::new();
        let mut each = (0..).map_while(|index| ptrace::seccomp_filter(self.tracee.tid, index).ok());
        each.try_for_each(|program| programs.push(program)).ok()?;
        (!programs.is_empty()).then_some(Filters(programs))
    }

    /// Has the stub send itself no signal when it is done. We then follow the call from one system call to the next.
    pub fn avoid_tgkill(&mut self) {
        self.signals_in_use = SignalSet(u64::MAX);
    }
}

/// The verdict of a classic BPF program. `None` if it uses what no filter compiler emits.
fn run(program: &[[u8; 8]], data: &Data) -> Option<u32> {
    const LOAD: u32 = BPF_LD | BPF_W | BPF_ABS;
    const AND: u32 = BPF_ALU | BPF_AND | BPF_K;
    const JUMP: u32 = BPF_JMP | BPF_JA;
    let (mut next, mut value) = (0, 0);
    loop {
        let [low, high, if_true, if_false, operand @ ..] = *program.get(next)?;
        let (code, operand) = (u32::from(u16::from_ne_bytes([low, high])), u32::from_ne_bytes(operand));
        next += 1;
        match code {
            BPF_RET => return Some(operand),
            LOAD => value = *data.get(operand as usize / 4)?,
            AND => value &= operand,
            JUMP => next += operand as usize,
            _ => {
                let holds = match code ^ BPF_JMP {
                    BPF_JEQ => value == operand,
                    BPF_JGT => value > operand,
                    BPF_JGE => value >= operand,
                    BPF_JSET => value & operand != 0,
                    _ => return None,
                };
                next += usize::from(if holds { if_true } else { if_false });
            }
        }
    }
}
