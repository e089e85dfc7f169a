//! Standing between some libraries and the C library while the stock tool is being called.
//!
//! - The tool installs signal handlers as it starts, and until they were put back a SIGTERM would end the job with no
//!   checkpoint. So its `sigaction` does nothing. Each of ROCm's libraries calls `dlsym` straight after it has loaded
//!   the next, which is the moment to redirect that one.
//! - `vfork` and `posix_spawn` run no hook, so a program that they start would inherit the tool. They wait instead.

#![allow(unsafe_code)]

use alloc::vec::Vec;
use core::ffi::{CStr, c_int};
use core::mem::transmute;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use rocinject_runtime::got;
use rocinject_runtime::library::of_libc;
use rocinject_runtime::lock::Lock;
use rocinject_runtime::module::{self, Module};
use rocinject_runtime::sys::process;

use crate::rocm::STOCK_TOOL;
use crate::{environment, state};

/// The first two are redirected in [`PROFILER`], and the rest in every other library.
const FUNCTIONS: [&CStr; 7] = [c"sigaction", c"dlsym", c"vfork", c"posix_spawn", c"posix_spawnp", c"system", c"popen"];
const SIGACTION: usize = 0;
const DLSYM: usize = 1;
/// The last two are the logging libraries, where a distribution links them dynamically.
const PROFILER: [&str; 5] =
    ["librocprofiler-register", "librocprofiler-sdk", STOCK_TOOL, "libglog", "libabsl_failure_signal_handler"];
const ENTRY_SIZE: usize = 16;

/// The address of each function, or 0 if it is not redirected.
static TARGETS: [AtomicUsize; FUNCTIONS.len()] = [const { AtomicUsize::new(0) }; _];
static PATCHES: Lock<Vec<Patch>> = Lock::new(Vec::new());
/// The thread that makes the call, or 0.
static CALLER: AtomicU32 = AtomicU32::new(0);
static REFUSES_HANDLERS: AtomicBool = AtomicBool::new(false);

struct Patch {
    entry: usize,
    before: usize,
    ours: usize,
}

core::arch::global_asm!(
    include_str!("../../../asm/detour.s"),
    COUNT = const FUNCTIONS.len(),
    SIZE = const ENTRY_SIZE,
    BEFORE = sym before,
);

// SAFETY: `asm/detour.s` defines it. Only its address is used.
unsafe extern "C" {
    safe fn rocinject_detours();
}

/// Runs `call` with the functions redirected. `refuses_handlers` is for a call that may load the tool.
pub fn during<R>(refuses_handlers: bool, call: impl FnOnce() -> R) -> R {
    for (target, name) in TARGETS.iter().zip(FUNCTIONS).filter(|(target, _)| target.load(Relaxed) == 0) {
        target.store(definition(name).unwrap_or(0), Relaxed);
    }
    REFUSES_HANDLERS.store(refuses_handlers, Relaxed);
    CALLER.store(process::thread_id(), Relaxed);
    patch_all(true);
    let result = call();
    CALLER.store(0, Relaxed);
    for Patch { entry, before, ours } in PATCHES.with(core::mem::take).unwrap_or_default() {
        // SAFETY: the walk keeps the library loaded. If the word holds our function, it is the entry that we changed.
        let put_back = || got::exchange(unsafe { cell(entry) }, ours, before);
        module::find_map(|module| module.holds(entry).then(put_back));
    }
    result
}

/// Whether a call is being made in [`during`].
pub fn is_active() -> bool {
    CALLER.load(Relaxed) != 0
}

/// # Safety
/// Only for a forked child in which no call has been made yet. Its parent's thread may have held the lock.
pub unsafe fn reset() {
    CALLER.store(0, Relaxed);
    // SAFETY: passed on to the caller.
    unsafe { PATCHES.reset(Vec::new()) };
}

/// `None` also if the search finds only a program's stub for it, which would lead back to us.
fn definition(name: &CStr) -> Option<usize> {
    // SAFETY: an address is as large as a pointer to a function.
    let address = unsafe { of_libc::<usize>(name) }?;
    module::find_map(|module| module.dynamic()?.symbol(name).filter(|&found| found == address))
}

fn patch_all(is_every_library: bool) {
    module::for_each(|module| {
        let functions = match PROFILER.iter().any(|stem| module.is_named(stem)) {
            true if REFUSES_HANDLERS.load(Relaxed) => SIGACTION..DLSYM + 1,
            false if is_every_library => DLSYM + 1..FUNCTIONS.len(),
            _ => return,
        };
        for import in module.dynamic().into_iter().flat_map(|dynamic| dynamic.imports()) {
            if let Some(function) = functions.clone().find(|&function| FUNCTIONS[function] == import.name) {
                patch(module, import.entry, function);
            }
        }
    });
}

fn patch(module: &Module, entry: usize, function: usize) {
    let ours = match function {
        SIGACTION => sigaction as *const () as usize,
        _ => rocinject_detours as *const () as usize + ENTRY_SIZE * function,
    };
    // SAFETY: the entry is a word of this library, which the walk keeps loaded.
    let (cell, target) = (unsafe { cell(entry) }, TARGETS[function].load(Relaxed));
    let before = cell.load(Acquire);
    // An entry that is bound lazily points into its own library until its first call. So does one that is bound to that
    // library's own function. The stock tool has a `sigaction` for when it is preloaded, but here it gets libc's.
    let is_lazy =
        module.holds(before) && module.dynamic().and_then(|it| it.symbol(FUNCTIONS[function])) != Some(before);
    if target != 0
        && (before == target || is_lazy)
        && !got::is_being_loaded(module, cell)
        && got::exchange(cell, before, ours)
    {
        PATCHES.with(|patches| patches.push(Patch { entry, before, ours }));
    }
}

/// # Safety
/// `entry` must be the address of an aligned word that stays mapped while the result is used.
unsafe fn cell<'a>(entry: usize) -> &'a AtomicUsize {
    // SAFETY: passed on to the caller.
    unsafe { &*core::ptr::with_exposed_provenance(entry) }
}

fn is_caller() -> bool {
    CALLER.load(Relaxed) == process::thread_id()
}

/// Returns the function to go on to. The `sixth` argument is the environment of `posix_spawn`, and the others have none.
extern "C" fn before(function: usize, sixth: &mut usize) -> usize {
    match (function, is_caller()) {
        (DLSYM, true) => patch_all(false),
        (DLSYM, false) | (_, true) => {}
        _ if state::is_owner() => environment::wait_until_hidden(sixth),
        _ => {}
    }
    TARGETS[function % FUNCTIONS.len()].load(Relaxed)
}

/// The first word of an action is its handler. The default action is 0, and 1 ignores the signal.
extern "C" fn sigaction(signal: c_int, action: Option<&usize>, old: usize) -> c_int {
    type Sigaction = extern "C" fn(c_int, Option<&usize>, usize) -> c_int;
    // SAFETY: no entry is pointed at this function unless that is the address of `sigaction`.
    let real = unsafe { transmute::<usize, Sigaction>(TARGETS[SIGACTION].load(Relaxed)) };
    real(signal, action.filter(|&&handler| handler <= 1 || !is_caller()), old)
}
