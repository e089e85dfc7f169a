//! The functions by which the SDK finds a tool, and starts and ends it.

#![allow(unsafe_code)]

use core::ffi::{c_char, c_int, c_void};

use rocinject_abi::ring::{Flaw, LoadMethod, WAY_VARIABLE};
use rocinject_runtime::libc;
use rocinject_runtime::sys::memory;

use crate::sdk::{SDK, Sdk};
use crate::{SETUP, Setup, announce, control, names, store};

/// Both functions return this, each with callbacks of its own type.
#[repr(C)]
struct Callbacks<Begin> {
    size: usize,
    begin: Begin,
    end: extern "C" fn(usize),
    data: usize,
}

#[repr(C)]
struct Client {
    size: usize,
    name: *const c_char,
}

fn way() -> LoadMethod {
    libc::variable(WAY_VARIABLE)
        .and_then(|digit| LoadMethod::of(digit.wrapping_sub(b'0').into()))
        .unwrap_or(LoadMethod::Launch)
}

type Initialize = extern "C" fn(usize, usize) -> c_int;

/// `version_text` is a constant of the SDK, and so shows which of several is calling.
#[unsafe(no_mangle)]
extern "C" fn rocprofiler_configure(
    version: u32,
    version_text: *const c_void,
    _priority: u32,
    client: Option<&mut Client>,
) -> Option<&'static Callbacks<Initialize>> {
    extern "C" fn initialize(_finalizer: usize, _data: usize) -> c_int {
        match SDK.get().and_then(|sdk| Setup::new(sdk, way())) {
            Some(setup) => SETUP.set(setup),
            None => announce(way(), Some(Flaw::SdkFunction)),
        }
        0
    }
    extern "C" fn finalize(_data: usize) {
        control::finish();
    }
    memory::wipe_on_fork(&store::STORE);
    memory::wipe_on_fork(&names::NAMES);
    let found = Sdk::find(version, version_text);
    announce(way(), found.as_ref().err().copied());
    SDK.set(found.ok()?);
    client.into_iter().for_each(|client| client.name = c"rocinject".as_ptr());
    Some(&Callbacks { size: size_of::<Callbacks<Initialize>>(), begin: initialize, end: finalize, data: 0 })
}

type Attach = extern "C" fn(usize, usize, u64, usize) -> c_int;

/// ROCm's attach only loads the recorder, and fails for a tool that lacks this.
#[unsafe(no_mangle)]
extern "C" fn rocprofiler_configure_attach(_: u32, _: usize, _: u32, _: usize) -> &'static Callbacks<Attach> {
    extern "C" fn attach(_detacher: usize, _contexts: usize, _count: u64, _data: usize) -> c_int {
        0
    }
    extern "C" fn detach(_data: usize) {}
    &Callbacks { size: size_of::<Callbacks<Attach>>(), begin: attach, end: detach, data: 0 }
}

/// No index or sum here can fail. If one did, the job would lose this thread and no more.
#[cfg(not(test))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    rocinject_runtime::panic::park()
}
