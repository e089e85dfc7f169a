//! The functions by which the SDK finds a tool, and starts and ends it.

#![allow(unsafe_code)]

use core::ffi::{c_char, c_int, c_void};

use rocinject_abi::ring::v2::Field;
use rocinject_abi::ring::{Domain, Flaw, LoadMethod, WAY_VARIABLE};
use rocinject_runtime::libc;

use crate::sources::{self, sdk};
use crate::{entry, header};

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

fn load_method() -> LoadMethod {
    let digit = libc::variable(WAY_VARIABLE);
    digit.and_then(|digit| LoadMethod::of(digit.wrapping_sub(b'0').into())).unwrap_or(LoadMethod::Launch)
}

/// The domains to make contexts for.
///
/// A context for kernels or copies, even a stopped one, has the SDK intercept every queue, which slows the job and can
/// crash ROCm 7.2. So there is none if HIP's hook can give them. An SDK that comes late cannot see the queues anyway.
fn domains() -> u64 {
    match (sources::has_usable_hip(), load_method()) {
        (true, _) => !(Domain::Kernel.bit() | Domain::Copy.bit()),
        (false, LoadMethod::Late) => !Domain::Kernel.bit(),
        (false, _) => !0,
    }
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
        // If the thread cannot start, the header says so.
        if sdk::configure(domains(), || _ = entry::start()).is_none() {
            header::set(Field::Flaw, Flaw::SdkFunction as u64);
        }
        0
    }
    entry::set_method(load_method());
    sdk::connect(version, version_text).inspect_err(|&flaw| header::set(Field::Flaw, flaw as u64)).ok()?;
    client.into_iter().for_each(|client| client.name = c"rocinject".as_ptr());
    Some(&Callbacks { size: size_of::<Callbacks<Initialize>>(), begin: initialize, end: entry::finish, data: 0 })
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
