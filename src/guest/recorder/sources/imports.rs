//! Calls into libraries that have no hook: RCCL, and the SDK's ROCTx. Their callers' GOT entries are pointed at our
//! wrappers, and later put back. A pointer that came from `dlsym` is not seen.

#![allow(unsafe_code)]

use core::ffi::CStr;
use core::mem::transmute;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use rocinject_abi::hook::ROCTX_SETTER;
use rocinject_abi::ring::v2::{RCCL_CALLS, Total};
use rocinject_abi::ring::{Domain, Event};
use rocinject_runtime::got;
use rocinject_runtime::module::{self, Module};
use rocinject_runtime::once::Once;
use rocinject_runtime::sys::memory;

use super::slots;
use crate::recording::Recording;
use crate::threads::Thread;
use crate::{clock, os, ranges, text};

/// In the order of [`ranges::Call`].
const ROCTX_CALLS: [&CStr; 5] =
    [c"roctxMarkA", c"roctxRangePushA", c"roctxRangePop", c"roctxRangeStartA", c"roctxRangeStop"];
/// Functions are numbered with RCCL's first.
const FUNCTIONS: usize = RCCL_CALLS.len() + ROCTX_CALLS.len();
/// The numbers of RCCL's names in the text. Those of the hooks' calls are below 0x8000.
const FIRST_NAME: u16 = 0xf000;
const WRAPPERS: usize = 64;

/// Every argument of these functions is an integer or a pointer, and none has more than nine.
type Function = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u64;

/// What a wrapper calls. It never changes, since the job may have copied the wrapper's address.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Target {
    function: usize,
    address: usize,
    library: usize,
}

static TARGETS: [Once<Target>; WRAPPERS] = [const { Once::new() }; WRAPPERS];
static IS_ACTIVE: AtomicBool = AtomicBool::new(false);

/// An entry that we have changed, or all zeros.
struct Patch {
    entry: AtomicUsize,
    before: AtomicUsize,
    wrapper: AtomicUsize,
}

static PATCHES: [Patch; 1024] =
    [const { Patch { entry: AtomicUsize::new(0), before: AtomicUsize::new(0), wrapper: AtomicUsize::new(0) } }; _];

macro_rules! wrappers {
    ($($index:literal)*) => { [$(numbered::<$index>),*] };
}

static ALL: [Function; WRAPPERS] = wrappers!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
    32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63
);

unsafe extern "C" fn numbered<const INDEX: usize>(
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    e: u64,
    f: u64,
    g: u64,
    h: u64,
    i: u64,
) -> u64 {
    // SAFETY: the job calls this in place of the target.
    unsafe { wrap(INDEX, &[a, b, c, d, e, f, g, h, i]) }
}

/// # Safety
/// The arguments must be those of a call to the target of wrapper number `index`.
#[inline(never)]
unsafe fn wrap(index: usize, arguments: &[u64; 9]) -> u64 {
    let Some(target) = TARGETS[index % WRAPPERS].get() else { return 0 };
    let &[a, b, c, d, e, f, g, h, i] = arguments;
    // SAFETY: the function ignores the arguments that it does not have.
    let call = || unsafe { transmute::<usize, Function>(target.address)(a, b, c, d, e, f, g, h, i) };
    let recording = Recording::current().filter(|_| IS_ACTIVE.load(Relaxed));
    // A library may call its own functions, or a shim the library's. Only the outermost call counts.
    let thread = recording.and_then(Thread::current).filter(|thread| !thread.is_in_wrapper.get());
    let Some((recording, thread)) = recording.zip(thread) else { return call() };
    thread.is_in_wrapper.set(true);
    let result = match target.function.checked_sub(RCCL_CALLS.len()).and_then(|at| ranges::Call::ALL.get(at)) {
        Some(&range) => {
            let result = call();
            // SAFETY: the message is the job's own, and its call has not yet returned.
            let message = range.has_message().then(|| unsafe { os::text(a) }).flatten();
            let id = if range == ranges::Call::Start { result } else { a };
            ranges::record(range, message.unwrap_or_default(), target.library as u64, id);
            result
        }
        None if recording.wants(Domain::Rccl) => {
            let event = begin_rccl(recording, thread, target.function, arguments);
            let result = call();
            thread.end_call(&event, clock::now());
            result
        }
        None => call(),
    };
    thread.is_in_wrapper.set(false);
    result
}

fn begin_rccl(recording: Recording, thread: &Thread, function: usize, arguments: &[u64; 9]) -> Event {
    let name = name_of(function).to_bytes();
    let (position, _) = text::numbered(recording, FIRST_NAME + function as u16, || (name, 0));
    // Which arguments are the count of elements and the communicator.
    let places = match name.get("nccl".len()..).unwrap_or_default() {
        b"AllReduce" | b"AllReduceWithBias" | b"ReduceScatter" | b"Broadcast" | b"Gather" | b"Scatter" => {
            [Some(2), Some(5)]
        }
        b"AllGather" | b"AllToAll" | b"AlltoAll" => [Some(2), Some(4)],
        b"Bcast" | b"Send" | b"Recv" => [Some(1), Some(4)],
        b"Reduce" => [Some(2), Some(6)],
        b"AllToAllv" | b"AlltoAllv" => [None, Some(7)],
        b"CommAbort" => [None, Some(0)],
        _ => [None, None],
    };
    let detail = places.map(|place: Option<usize>| place.and_then(|place| arguments.get(place)).copied().unwrap_or(0));
    let event = Event { detail, ..Event::new(Domain::Rccl, thread.id(), position, clock::now()) };
    recording.total_at(Total::RcclCounts, function).fetch_add(1, Relaxed);
    thread.begin_call(recording, &event);
    event
}

fn name_of(function: usize) -> &'static CStr {
    RCCL_CALLS.iter().chain(&ROCTX_CALLS).nth(function).copied().unwrap_or_default()
}

/// Where a function is defined among the loaded libraries.
#[derive(Clone, Copy)]
enum Definition {
    None,
    One(usize),
    Several,
}

/// Patches the callers of the libraries that are asked for. Returns false if it must be called again.
pub fn patch_all(wants_rccl: bool, wants_ranges: bool) -> bool {
    let mut definitions = [Definition::None; FUNCTIONS];
    module::for_each(|module| {
        for (function, definition) in definitions.iter_mut().enumerate() {
            let is_wanted = if function < RCCL_CALLS.len() { wants_rccl } else { wants_ranges };
            if let Some(address) = module.dynamic().filter(|_| is_wanted).and_then(|it| it.symbol(name_of(function))) {
                *definition =
                    if let Definition::None = definition { Definition::One(address) } else { Definition::Several };
            }
        }
    });
    // Reading every library's relocations takes milliseconds under PyTorch.
    let is_needed = |function: usize| match definitions.get(function) {
        Some(&Definition::One(address)) => target(function, address).is_some(),
        other => matches!(other, Some(Definition::Several)),
    };
    if !(0..FUNCTIONS).any(is_needed) {
        return true;
    }
    IS_ACTIVE.store(true, Relaxed);
    let mut is_complete = true;
    module::for_each(|module| {
        for import in module.dynamic().into_iter().flat_map(|dynamic| dynamic.imports()) {
            let name = import.name.to_bytes();
            if name.starts_with(b"nccl") || name.starts_with(b"roctx") {
                let mut known = definitions.iter().enumerate();
                if let Some((function, &definition)) = known.find(|&(function, _)| name_of(function) == import.name) {
                    is_complete &= patch(module, import.entry, function, definition);
                }
            }
        }
    });
    is_complete
}

/// `None` if no library holds `address`, or if its ranges come through its hook.
fn target(function: usize, address: usize) -> Option<Target> {
    module::find_map(|module| {
        let has_hook = || function >= RCCL_CALLS.len() && slots::find_slot(module, ROCTX_SETTER).is_some();
        (module.holds(address) && !has_hook()).then(|| Target { function, address, library: module.bias() })
    })
}

fn is_defined_at(function: usize, address: usize) -> bool {
    let defines = |module: &Module| {
        module.holds(address) && module.dynamic().and_then(|it| it.symbol(name_of(function))) == Some(address)
    };
    module::find_map(|module| defines(module).then_some(())).is_some()
}

/// Returns false if the loader has not finished with the entry, or another try may help for some other reason.
fn patch(module: &Module, entry: usize, function: usize, definition: Definition) -> bool {
    // SAFETY: the entry is a word of this library, which the walk keeps loaded.
    let cell = unsafe { &*(entry as *const AtomicUsize) };
    let before = cell.load(Acquire);
    if ALL.iter().any(|&wrapper| wrapper as usize == before) {
        return true;
    }
    // An entry that is bound lazily points into its own library until its first call.
    let address = match definition {
        Definition::None => return true,
        Definition::One(address) if module.holds(before) => address,
        Definition::Several if module.holds(before) => {
            return module.dynamic().is_some_and(|it| it.symbol(name_of(function)).is_some());
        }
        // Until the loader relocates an entry, it holds an offset, which can look like an address in the program.
        _ if !is_defined_at(function, before) => {
            return before == 0 && !memory::is_writable(cell);
        }
        _ => before,
    };
    let Some(target) = target(function, address) else { return true };
    let wrapper = TARGETS.iter().zip(&ALL).find(|(known, _)| known.get().is_none_or(|known| *known == target));
    let free = PATCHES.iter().find(|patch| patch.entry.load(Relaxed) == 0);
    let Some(((known, &wrapper), patch)) = wrapper.zip(free) else { return true };
    known.set(target);
    if got::is_being_loaded(module, cell) || !got::exchange(cell, before, wrapper as usize) {
        return false;
    }
    patch.before.store(before, Relaxed);
    patch.wrapper.store(wrapper as usize, Relaxed);
    patch.entry.store(entry, Relaxed);
    true
}

pub fn restore_all() {
    restore(|entry, put_back| module::find_map(|module| module.holds(entry).then(put_back)));
}

/// A child has one thread, so no library can be unloaded after its entry was seen to be readable.
pub fn restore_in_child() {
    restore(|entry, put_back| memory::is_readable(entry).then(put_back));
}

/// `while_mapped` must call its second argument only while the entry is mapped.
fn restore(while_mapped: impl Fn(usize, &dyn Fn()) -> Option<()>) {
    IS_ACTIVE.store(false, Relaxed);
    for patch in PATCHES.iter().take_while(|patch| patch.entry.load(Relaxed) != 0) {
        let (entry, wrapper) = (patch.entry.swap(0, Relaxed), patch.wrapper.load(Relaxed));
        while_mapped(entry, &|| {
            // SAFETY: it is mapped and aligned. If it holds our wrapper, it is still the entry that we changed.
            let cell = unsafe { &*(entry as *const AtomicUsize) };
            if cell.load(Acquire) == wrapper {
                got::exchange(cell, wrapper, patch.before.load(Relaxed));
            }
        });
    }
}
