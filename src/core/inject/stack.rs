//! What a stopped thread's stack says of whether a call may be made on it.

use rustix::process::Pid;

use crate::buffer::pages::Bytes;
use crate::memory::Address;
use crate::process::Process;
use crate::process::maps::Mapping;
use crate::sys::ptrace::Registers;
use crate::sys::signal::SignalSet;

/// Of a deeper stack, this much is searched.
const SEARCHED: u64 = 1 << 20;
/// The words of a signal frame, up to the old signal mask.
const FRAME_WORDS: usize = 28;
const USER_CODE_64: u16 = 0x33;

/// A copy of a thread's stack.
pub struct Stack {
    start: Address,
    bytes: Bytes,
}

/// What the kernel pushes for a signal handler. It can still lie in a part of the stack that has not been written since.
pub struct SignalFrame {
    /// The instruction that was interrupted, and whether it was a system call.
    pub interrupted: Address,
    pub was_in_system_call: bool,
    pub old_mask: SignalSet,
}

impl Stack {
    /// `None` unless the thread is on the stack that it started with. That of a coroutine or of a signal handler may have
    /// no room for our frame, and no guard page to show it.
    pub fn of(process: &Process, tid: Pid, registers: &Registers) -> Option<Self> {
        let (start, mut bytes) = (Address(registers.general.rsp).align_down(8), Bytes::new());
        // Every thread but the first has its control block above its stack. Any thread can have forked a process.
        let is_first = tid == process.pid;
        let control_block = (!is_first || process.stat.is_fork_only).then(|| Address(registers.thread_pointer()));
        let tops = [is_first.then_some(process.stat.stack), control_block];
        let depth = tops.into_iter().filter_map(|top| top?.0.checked_sub(start.0)).min()?;
        // Reading the mappings is slow, so a short way to the top is taken for one mapping.
        let mut holds_all =
            |mapping: &Mapping| mapping.range.contains(&start) && mapping.range.contains(&(start + depth));
        if depth > SEARCHED && process.any_mapping(&mut holds_all) != Ok(true) {
            return None;
        }
        process.read_live(start, bytes.extend_zeroed(depth.min(SEARCHED) as usize).ok()?).ok()?;
        Some(Self { start, bytes })
    }

    pub fn signal_frames(&self) -> impl Iterator<Item = SignalFrame> {
        self.bytes.as_chunks().0.windows(FRAME_WORDS).filter_map(|frame| {
            let word = |index: usize| u64::from_ne_bytes(frame[index]);
            let [flags, link, rcx, rsp, rip, segments, old_mask] = [1, 2, 20, 21, 22, 24, 27];
            let is_frame = word(segments) as u16 == USER_CODE_64
                && word(flags) < 8
                && word(link) == 0
                && word(rsp).wrapping_sub(self.start.0) <= self.bytes.len() as u64;
            is_frame.then(|| SignalFrame {
                interrupted: Address(word(rip)),
                // The instruction leaves the address after it there. For a restart, the kernel goes back two bytes.
                was_in_system_call: matches!(word(rcx).wrapping_sub(word(rip)), 0 | 2),
                old_mask: SignalSet(word(old_mask)),
            })
        })
    }
}
