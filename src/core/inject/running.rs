//! Judging whether a thread that was stopped in the middle of its own code may call into the C library.
//!
//! It may if no libc function is under way on it. libc calls a program's code with a lock held in only two
//! cases, a signal handler and the loader's callbacks, and both can be seen from outside.

use rustix::process::Pid;

use super::idle;
use crate::memory::{Address, Source};
use crate::process::Process;
use crate::symbols::{Image, LinkMap};
use crate::sys::ptrace::{self, Registers};

/// A library that defines one of these is part of the C library, or stands in for a part, as an allocator does.
const LIBC_FUNCTIONS: [&str; 7] =
    ["malloc", "mmap", "dlopen", "pthread_create", "__tls_get_addr", "_Unwind_Find_FDE", "__vdso_time"];
/// A deeper stack is not searched.
const MAX_DEPTH: u64 = 1 << 20;
/// The words of a signal frame, up to the saved code segment.
const FRAME_WORDS: usize = 25;
const USER_CODE_64: u16 = 0x33;

/// `registers` are those of the stopped thread `tid`.
pub fn is_at_safe_point(process: &Process, tid: Pid, registers: &Registers) -> bool {
    let general = &registers.general;
    let is_in_system_call = general.orig_rax as i64 >= 0;
    // Our frame would take such a value in rax for an interrupted call.
    if is_in_system_call || idle::wants_restart(general) || is_in_restartable_sequence(process, tid) {
        return false;
    }
    let memory = process.memory();
    memory.refresh();
    let libraries = process.auxv().and_then(|auxv| LinkMap::read(memory, auxv.executable).ok());
    let Some(libraries) = libraries.filter(|libraries| !libraries.is_locked(memory)) else { return false };
    let mut images = libraries.modules().filter_map(|module| module.image(memory));
    let is_own_code = images.find(|image| image.holds(Address(general.rip))).is_some_and(|image| !is_libc(&image));
    let libc = libraries.libc().and_then(|libc| libc.image(memory));
    is_own_code
        && libc.zip(stack_top(process, registers)).is_some_and(|(libc, top)| {
            let start = Address(general.rsp).align_down(8);
            !has_signal_frame(memory, start, (top.0 - start.0) / 8, &|address| libc.holds(address))
        })
}

fn is_libc(image: &Image) -> bool {
    LIBC_FUNCTIONS.iter().any(|name| image.function(name).is_some())
}

/// Such a sequence must start over once it is interrupted, and the kernel would forget that during our call.
fn is_in_restartable_sequence(process: &Process, tid: Pid) -> bool {
    ptrace::rseq_area(tid).is_some_and(|area| process.live_words(Address(area) + 8) != Ok([0]))
}

/// `None` unless the thread is on the stack that it started with. A coroutine's may have no room for our frame.
fn stack_top(process: &Process, registers: &Registers) -> Option<Address> {
    let pointer = Address(registers.general.rsp);
    // Every thread but the first has its control block above its stack.
    let mut tops = [process.stat.stack, Address(registers.thread_pointer())].into_iter();
    let top = tops.find(|top| top.0.wrapping_sub(pointer.0) <= MAX_DEPTH)?;
    let holds_both =
        process.any_mapping(&mut |mapping| mapping.range.contains(&pointer) && mapping.range.contains(&top));
    (holds_both == Ok(true)).then_some(top)
}

/// Looks for what the kernel pushes for a handler. A frame that is no longer in use counts too, which is the safe side.
fn has_signal_frame(memory: &dyn Source, start: Address, count: u64, is_in_libc: &dyn Fn(Address) -> bool) -> bool {
    let mut window = [0; FRAME_WORDS];
    memory.each_word(start, count).any(|word| {
        window.rotate_left(1);
        window[FRAME_WORDS - 1] = word;
        let [restorer, flags, link, .., segments] = window;
        segments as u16 == USER_CODE_64 && flags < 8 && link == 0 && is_in_libc(Address(restorer))
    })
}
