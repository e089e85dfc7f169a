//! Ending a program whose own threads have all ended by `pthread_exit`. ROCm's helper thread would keep it alive.

use core::ffi::{CStr, c_int, c_uint};

use rocinject_runtime::sys::file::{self, File};
use rocinject_runtime::sys::time::{self, MILLISECOND};
use rocinject_runtime::sys::{ENOENT, Result, process};
use rocinject_runtime::thread::{self, Thread};
use rocinject_runtime::weak;

const INTERVAL: u64 = 50 * MILLISECOND;
/// The program's exit handlers run on this stack.
const STACK_SIZE: usize = 8 << 20;
const TASKS: &CStr = c"/proc/self/task/";

// SAFETY: this is the standard declaration.
unsafe extern "C" {
    safe fn exit(status: c_int) -> !;
}

// SAFETY: the loader calls each function in this section once, on the main thread.
#[unsafe(link_section = ".init_array")]
#[used]
static AT_START: extern "C" fn() = watch_main_thread;

/// A key's destructor runs when a thread ends by `pthread_exit`, and not when the program exits.
extern "C" fn watch_main_thread() {
    let create = weak!(pthread_key_create: extern "C" fn(&mut c_uint, extern "C" fn(usize)) -> c_int);
    let set = weak!(pthread_setspecific: extern "C" fn(c_uint, usize) -> c_int);
    let mut key = 0;
    if let Some((create, set)) = create.zip(set)
        && create(&mut key, main_thread_ends) == 0
    {
        set(key, 1);
    }
}

extern "C" fn main_thread_ends(_: usize) {
    let _ = thread::with_signals_blocked(|| Thread::none().spawn(wait_for_the_rest, 0, STACK_SIZE));
}

extern "C" fn wait_for_the_rest(_: usize) -> usize {
    process::name_thread(c"rocinject-exit");
    // A listing can miss a thread that another has just started before it ended, so it takes two to be sure.
    let mut was_alone = false;
    while let Ok(has_threads) = has_own_threads() {
        if was_alone && !has_threads {
            // The C library does the same when its last thread ends.
            exit(0);
        }
        was_alone = !has_threads;
        time::sleep(INTERVAL);
    }
    0
}

fn has_own_threads() -> Result<bool> {
    let mut has_any = false;
    File::open(TASKS, file::READ)?.for_each_entry(|name| has_any |= !name.starts_with(b".") && is_own_thread(name))?;
    Ok(has_any)
}

fn is_own_thread(tid: &[u8]) -> bool {
    let (mut path, mut stat) = ([0; 64], [0; 128]);
    path.iter_mut().zip(TASKS.to_bytes().iter().chain(tid).chain(b"/stat")).for_each(|(to, from)| *to = *from);
    let path = CStr::from_bytes_until_nul(&path).unwrap_or_default();
    match File::open(path, file::READ).and_then(|file| file.read(&mut stat)) {
        Ok(_) => ![&b"(rocp-bg-attach) "[..], b"(rocinject-", b") Z "].iter().any(|mark| contains(&stat, mark)),
        Err(errno) => errno != ENOENT,
    }
}

fn contains(text: &[u8], part: &[u8]) -> bool {
    text.windows(part.len()).any(|window| window == part)
}
