//! One of our places in a slot.
//!
//! A thread may be inside a hook long after it has left the slot, and a tool that came later may chain to it for
//! good. So a hook never changes: it always passes on to the same function, and another is made if that differs.

#![allow(unsafe_code)]

use core::ffi::c_int;
use core::mem::transmute;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};

use rocinject_abi::hook::Release;
use rocinject_runtime::elf::Dynamic;
use rocinject_runtime::once::Once;

pub const HOOKS: usize = 32;
/// Any answer but 0 declines.
pub const NO: c_int = -1;

pub type Callback = unsafe extern "C" fn(domain: u32, operation: u32, data: usize) -> c_int;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Site {
    pub setter: usize,
    pub slot: usize,
    /// What the slot held before us, or 0.
    pub previous: usize,
    /// `None` for `libroctx64`.
    pub hip: Option<Hip>,
}

pub struct Hook {
    pub site: Once<Site>,
    /// Otherwise it only passes on.
    pub is_active: AtomicBool,
    /// HIP's exact version, or 0 until it has been asked.
    pub version: AtomicU32,
}

pub static ALL: [Hook; HOOKS] =
    [const { Hook { site: Once::new(), is_active: AtomicBool::new(false), version: AtomicU32::new(0) } }; HOOKS];

impl Hook {
    /// The site, while we are recording through it.
    #[inline(always)]
    pub fn active(&self) -> Option<&Site> {
        self.site.get().filter(|_| self.is_active.load(Relaxed))
    }
}

impl Site {
    /// Calls the tool that had the slot before us.
    ///
    /// # Safety
    /// The arguments must be ones that the slot's library could give.
    #[inline(always)]
    pub unsafe fn pass_on(&self, domain: u32, operation: u32, data: usize) -> c_int {
        // SAFETY: the slot held a callback or null, and the caller vouches for the arguments.
        unsafe { transmute::<usize, Option<Callback>>(self.previous).map_or(NO, |tool| tool(domain, operation, data)) }
    }
}

/// One copy of HIP. The addresses are those of its own functions, or 0.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Hip {
    pub release: Release,
    pub block_tail: usize,
    functions: [usize; FUNCTIONS.len()],
}

/// Defines a method of [`Hip`] for each function, which gives `None` if the library lacks it.
macro_rules! functions {
    ($($index:literal $method:ident = $symbol:literal($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        const FUNCTIONS: [&core::ffi::CStr; [$($index),*].len()] = [$($symbol),*];

        impl Hip {$(
            /// # Safety
            /// The library must still be loaded, as it is inside its hook, and HIP must accept the arguments.
            pub unsafe fn $method(&self, $($argument: $type),*) -> Option<$result> {
                type Function = unsafe extern "C" fn($($type),*) -> $result;
                // SAFETY: that is its type, and the caller vouches for the rest.
                unsafe { Some(transmute::<usize, Option<Function>>(self.functions[$index])?($($argument),*)) }
            }
        )*}
    };
}

functions! {
    0 call_name = c"hipApiName"(operation: u32) -> u64;
    1 host_function_name = c"hipKernelNameRefByPtr"(function: u64, stream: u64) -> u64;
    2 module_function_name = c"hipKernelNameRef"(function: u64) -> u64;
    3 get_version = c"hipRuntimeGetVersion"(version: &mut u32) -> c_int;
    4 device_of = c"hipGetStreamDeviceId"(stream: u64) -> c_int;
    5 capture_status = c"hipStreamIsCapturing"(stream: u64, status: &mut c_int) -> c_int;
    6 exchange_capture_mode = c"hipThreadExchangeStreamCaptureMode"(mode: &mut c_int) -> c_int;
    7 query = c"hipStreamQuery"(stream: u64) -> c_int;
    8 create_event = c"hipEventCreateWithFlags"(event: &mut u64, flags: u32) -> c_int;
    9 record_event = c"hipEventRecord"(event: u64, stream: u64) -> c_int;
    10 destroy_event = c"hipEventDestroy"(event: u64) -> c_int;
}

impl Hip {
    /// `None` for a release whose layout is not known.
    pub fn of(library: Dynamic) -> Option<Self> {
        let release = Release::of(library.strings())?;
        let functions = FUNCTIONS.map(|name| library.symbol(name).unwrap_or(0));
        Some(Self { release, block_tail: release.block_tail()?, functions })
    }
}
