//! Running a thread's seccomp filters on a system call, to learn whether they would kill it.
//!
//! Container runtimes make a call fail, but systemd's `SystemCallFilter=` kills by default.

use linux_raw_sys::ptrace::*;

use super::Held;
use crate::sys::ptrace;

/// `struct seccomp_data`, in the words that a filter loads.
type Data = [u32; 16];

impl Held<'_> {
    /// `None` if it has no filter that we can read. Arguments that are not given count as 0.
    pub fn would_die_of(&self, number: u32, second_argument: u32) -> Option<bool> {
        let mut data = Data::default();
        [data[0], data[1], data[6]] = [number, AUDIT_ARCH_X86_64, second_argument];
        let filters = (0..).map_while(|index| ptrace::seccomp_filter(self.tracee.tid, index).ok());
        let is_fatal = |verdict: u32| {
            matches!(
                verdict & SECCOMP_RET_ACTION_FULL,
                SECCOMP_RET_KILL_PROCESS | SECCOMP_RET_KILL_THREAD | SECCOMP_RET_TRAP
            )
        };
        filters.map(|program| run(program.as_chunks().0, &data).is_some_and(is_fatal)).max()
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
