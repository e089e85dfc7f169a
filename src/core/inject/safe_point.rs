//! Judging whether a stopped thread of the application may call into the C library.
//!
//! It may if no libc function that holds a lock is under way on it. libc calls a program's code with a lock held in
//! only two cases, a signal handler and the loader's callbacks, and both can be seen from outside.

use rustix::process::Pid;

use super::idle;
use super::stack::{SignalFrame, Stack};
use crate::memory::Address;
use crate::process::Process;
use crate::symbols::{Image, LinkMap};
use crate::sys::ptrace::{self, Registers, ThreadState};

/// A library that defines one of these is part of the C library, or stands in for a part, as an allocator does.
const LIBC_FUNCTIONS: [&str; 7] =
    ["malloc", "mmap", "dlopen", "pthread_create", "__tls_get_addr", "_Unwind_Find_FDE", "__vdso_time"];

/// For a thread that was stopped in a wait. The error completes the words "its thread".
pub fn check_waiting(process: &Process, tid: Pid, state: &ThreadState) -> Result<(), &'static str> {
    let stack = Stack::of(process, tid, &state.registers).ok_or("is not on its own stack, as in a coroutine")?;
    // The kernel changes the mask for a handler, unless that has asked it not to.
    let is_unsafe = |frame: SignalFrame| {
        frame.old_mask != state.mask || (!frame.was_in_system_call && !is_own_code(process, frame.interrupted))
    };
    if stack.signal_frames().any(is_unsafe) { Err("may be in a signal handler, and hold a lock") } else { Ok(()) }
}

/// For a thread that was stopped in the middle of its work. A signal frame that is no longer in use counts too.
pub fn is_at_safe_point(process: &Process, tid: Pid, registers: &Registers) -> bool {
    let general = &registers.general;
    let is_in_system_call = general.orig_rax as i64 >= 0;
    // Our frame would take such a value in rax for an interrupted call.
    !(is_in_system_call || idle::wants_restart(general) || is_in_restartable_sequence(process, tid))
        && is_own_code(process, Address(general.rip))
        && Stack::of(process, tid, registers).is_some_and(|stack| stack.signal_frames().next().is_none())
}

/// Whether `address` is in a library that is no part of libc, and the loader is at rest.
fn is_own_code(process: &Process, address: Address) -> bool {
    let memory = process.memory();
    memory.refresh();
    let libraries = process.auxv().and_then(|auxv| LinkMap::read(memory, auxv.executable).ok());
    let Some(libraries) = libraries.filter(|libraries| !libraries.is_locked(memory)) else { return false };
    let mut images = libraries.modules().filter_map(|module| module.image(memory));
    images.find(|image| image.holds(address)).is_some_and(|image| !is_libc(&image))
}

fn is_libc(image: &Image) -> bool {
    LIBC_FUNCTIONS.iter().any(|name| image.function(name).is_some())
}

/// Such a sequence must start over once it is interrupted, and the kernel would forget that during our call.
fn is_in_restartable_sequence(process: &Process, tid: Pid) -> bool {
    ptrace::rseq_area(tid).is_some_and(|area| process.live_words(Address(area) + 8) != Ok([0]))
}
