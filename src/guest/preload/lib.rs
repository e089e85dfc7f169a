//! The library that `rocinject launch --stock-tool` preloads.
//!
//! ROCm offers no attach to a process that starts with a tool, and PyTorch is one. So this starts
//! ROCm's helper library itself. It also stands where the register library looks for the SDK, and
//! passes nothing on until an attach, at which the register library sends everything again.
//!
//! With a trace that needs the SDK, `launch` preloads it for one thing only: ROCm would abort if the SDK were missing.

#![no_std]
#![allow(unsafe_code)]

mod last_thread;

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use rocinject_runtime::libc;
use rocinject_runtime::library::{Library, RTLD_GLOBAL};
use rocinject_runtime::module::{self, Module};
use rocinject_runtime::sys::file;

const NO_TOOLS: c_int = 1;
const REGISTER: &str = "librocprofiler-register";

type Tables = *mut *mut c_void;
type Register = unsafe extern "C" fn(*const c_char, usize, u32, Tables, u64, *mut u64) -> c_int;
type SetTables = unsafe extern "C" fn(*const c_char, u64, u64, Tables, u64) -> c_int;
type StartHelper = unsafe extern "C" fn(*const c_char, u64, u64, Tables, u64, Register) -> c_int;

static HAS_HELPER: AtomicBool = AtomicBool::new(false);
static IS_ATTACHED: AtomicBool = AtomicBool::new(false);

/// A library of the same ROCm as the register library.
fn sibling(name: &CStr) -> Option<Library> {
    let beside = || {
        let mut joined = [0; 4096];
        module::find_map(|module| {
            let path = module.is_named(REGISTER).then(|| module.path().to_bytes())?;
            let directory = path.iter().take(path.iter().rposition(|&byte| byte == b'/')? + 1);
            joined.iter_mut().zip(directory.chain(name.to_bytes())).for_each(|(to, from)| *to = *from);
            Some(())
        })?;
        Library::open(CStr::from_bytes_until_nul(&joined).ok()?, RTLD_GLOBAL)
    };
    Library::loaded(name).or_else(beside).or_else(|| Library::open(name, RTLD_GLOBAL))
}

/// The register library sets this for an attach.
const ATTACHED: &CStr = c"ROCPROFILER_REGISTER_TOOL_ATTACHED";
const SDK: &CStr = c"librocprofiler-sdk.so.1";

/// # Safety
///
/// The arguments must be those of `rocprofiler_register_library_api_table`.
unsafe extern "C" fn forward(
    name: *const c_char,
    import: usize,
    version: u32,
    tables: Tables,
    count: u64,
    id: *mut u64,
) -> c_int {
    // SAFETY: that is its type, and the caller vouches for the arguments.
    unsafe {
        let register = Library::named(REGISTER);
        let function =
            register.and_then(|register| register.function::<Register>(c"rocprofiler_register_library_api_table"));
        function.map_or(NO_TOOLS, |function| function(name, import, version, tables, count, id))
    }
}

/// As [`forward`], for the helper library, which takes the lack of a tool for a failure.
///
/// # Safety
///
/// As for [`forward`].
unsafe extern "C" fn register_helper(
    name: *const c_char,
    import: usize,
    version: u32,
    tables: Tables,
    count: u64,
    id: *mut u64,
) -> c_int {
    // SAFETY: passed on to the caller.
    Some(unsafe { forward(name, import, version, tables, count, id) }).filter(|&code| code != NO_TOOLS).unwrap_or(0)
}

/// # Safety
///
/// As for [`forward`].
#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_register_library_api_table(
    name: *const c_char,
    import: usize,
    version: u32,
    tables: Tables,
    count: u64,
    id: *mut u64,
) -> c_int {
    // SAFETY: this is the call that the register library makes when there is no tool.
    unsafe {
        if CStr::from_ptr(name) == c"hsa"
            && !has_own_tool()
            && !would_endanger_runtime()
            && !HAS_HELPER.swap(true, Relaxed)
            && let Some(helper) = sibling(c"librocprofiler-sdk-attach.so.1")
            && let Some(start) = helper.function::<StartHelper>(c"rocprofiler_attach_set_api_table")
        {
            start(name, version.into(), 0, tables, count, register_helper);
        }
        forward(name, import, version, tables, count, id)
    }
}

/// Whether the SDK is to start with the program. If it is missing, the program then runs without it.
fn starts_sdk() -> bool {
    libc::variable(c"ROCINJECT_START_SDK").is_some()
}

/// Whether the program was started under a profiler, which must then get what it would without us.
fn has_own_tool() -> bool {
    starts_sdk() || (libc::variable(c"ROCP_TOOL_LIBRARIES").is_some() && libc::variable(ATTACHED).is_none())
}

/// The helper library intercepts every queue, and ROCm 7.2's runtime can crash on that when kernels come fast.
fn would_endanger_runtime() -> bool {
    // ROCm 7.0 to 7.2 all have version 1.18, and its last number is ROCm's own version, or 0 in a distribution.
    let is_7_2 = |name: &[u8]| {
        let patch = name.strip_prefix(b"libhsa-runtime64.so.1.18.");
        patch.is_some_and(|patch| !patch.starts_with(b"700") && !patch.starts_with(b"701"))
    };
    let is_affected = |module: &Module| {
        let mut buffer = [0; 4096];
        let path = file::read_link(module.path(), &mut buffer).unwrap_or(module.path().to_bytes());
        is_7_2(module::file_name(path))
    };
    libc::variable(c"ROCINJECT_FORCE").is_none_or(|value| value == b'0')
        && module::find_map(|module| (module.is_named("libhsa-runtime64") && is_affected(module)).then_some(()))
            .is_some()
}

/// Whether the program has started the SDK itself, as its own profiler may.
fn is_sdk_running() -> bool {
    type IsInitialized = extern "C" fn(&mut c_int) -> c_int;
    // SAFETY: that is its type.
    let ask =
        Library::loaded(SDK).and_then(|sdk| unsafe { sdk.function::<IsInitialized>(c"rocprofiler_is_initialized") });
    let mut status = 0;
    ask.is_some_and(|ask| ask(&mut status) == 0 && status != 0)
}

/// # Safety
///
/// The arguments must be those of the SDK's function.
#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_set_api_table(
    name: *const c_char,
    version: u64,
    instance: u64,
    tables: Tables,
    count: u64,
) -> c_int {
    if !IS_ATTACHED.load(Relaxed) && !has_own_tool() {
        match (libc::variable(ATTACHED).is_some(), is_sdk_running()) {
            (false, false) => return 0,
            (false, true) => {}
            (true, false) => IS_ATTACHED.store(true, Relaxed),
            // The SDK would abort on a table that it has already. This fails the attach instead.
            (true, true) => return 1,
        }
    }
    // SAFETY: that is its type, and the caller vouches for the arguments.
    unsafe {
        let function = sibling(SDK).and_then(|sdk| sdk.function::<SetTables>(c"rocprofiler_set_api_table"));
        function.map_or(c_int::from(!starts_sdk()), |function| function(name, version, instance, tables, count))
    }
}

fn call_sdk(name: &CStr) -> c_int {
    // SAFETY: both functions that are named below have this type.
    let function = Library::loaded(SDK).and_then(|sdk| unsafe { sdk.function::<extern "C" fn() -> c_int>(name) });
    function.map_or(1, |function| function())
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_attach() -> c_int {
    call_sdk(c"rocprofiler_attach")
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_detach() -> c_int {
    call_sdk(c"rocprofiler_detach")
}

/// No index or sum here can fail.
#[cfg(not(test))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    rocinject_runtime::panic::abort()
}
