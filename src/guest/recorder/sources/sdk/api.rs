//! rocprofiler-sdk's interface for tools, as far as the recorder uses it.
//!
//! `tests/fixtures/real/layout.hip` checks each number here against AMD's headers.

#![allow(unsafe_code)]

use core::ffi::{c_int, c_void};
use core::{ptr, slice};

use rocinject_abi::ring::{Domain, Flaw, SDK_FUNCTIONS};
use rocinject_runtime::library::Library;
use rocinject_runtime::once::Once;

use crate::os;

pub const CODE_OBJECTS: u32 = 10;
pub const RUNTIMES: u32 = 17;

pub const KERNEL_SYMBOL: u32 = 2;
pub const HSA_RUNTIME: u32 = 1;

pub const ENTER: u32 = 1;
pub const EXIT: u32 = 2;

/// The SDK's number for a kind of callback.
pub fn kind(domain: Domain) -> u32 {
    match domain {
        Domain::HsaCore => 1,
        Domain::HsaAmd => 2,
        Domain::HsaImage => 3,
        Domain::HsaFinalizer => 4,
        Domain::Hip => 5,
        Domain::HipCompiler => 6,
        Domain::Marker => 7,
        Domain::Kernel => 12,
        Domain::Copy => 13,
        Domain::Rccl => 14,
        Domain::Decode => 18,
        Domain::Jpeg => 19,
    }
}

/// Only the SDK makes one.
#[repr(C)]
pub struct Record {
    context: u64,
    pub thread: u64,
    correlation: [u64; 3],
    kind: u32,
    pub operation: u32,
    pub phase: u32,
    payload: *const u8,
}

/// Integers, for which any bytes will do.
pub trait Plain: Copy {}
impl Plain for u64 {}
impl Plain for [u32; 3] {}

impl Record {
    /// A field of the payload, unless this SDK's is too short to have it.
    #[inline(always)]
    pub fn get<T: Plain>(&self, offset: usize) -> Option<T> {
        // SAFETY: the field lies inside the payload.
        (offset + size_of::<T>() <= self.size())
            .then(|| unsafe { self.payload.add(offset).cast::<T>().read_unaligned() })
    }

    /// A call's result, which ends the payload in a union of `room` bytes.
    #[inline(always)]
    pub fn result<T: Plain>(&self, room: usize) -> Option<T> {
        self.get(self.size().checked_sub(room)?)
    }

    #[inline(always)]
    fn size(&self) -> usize {
        // SAFETY: each payload starts with its size.
        unsafe { self.payload.cast::<usize>().as_ref() }.copied().unwrap_or(0)
    }
}

/// The word lasts from a call's entry to its exit. The last argument is [`Service::data`].
pub type Callback = extern "C" fn(Record, &mut u64, usize);

#[derive(Clone, Copy)]
pub struct Service<'a> {
    pub kind: u32,
    /// None means all.
    pub operations: &'a [u32],
    pub callback: Callback,
    pub data: usize,
}

impl Service<'_> {
    pub fn all(kind: u32, callback: Callback, data: usize) -> Self {
        Self { kind, operations: &[], callback, data }
    }
}

/// A set of services that start and stop together.
#[derive(Clone, Copy)]
pub struct Context(u64);

type Gpus = ([u64; 256], usize);
type AgentVisitor = extern "C" fn(c_int, *const &[u64; 3], usize, &mut Gpus) -> c_int;

pub struct Sdk {
    create: extern "C" fn(&mut u64) -> c_int,
    configure: unsafe extern "C" fn(u64, u32, *const u32, usize, Callback, usize) -> c_int,
    start: extern "C" fn(u64) -> c_int,
    stop: extern "C" fn(u64) -> c_int,
    operation_name: extern "C" fn(u32, u32, &mut u64, Option<&mut u64>) -> c_int,
    agents: extern "C" fn(c_int, AgentVisitor, usize, &mut Gpus) -> c_int,
}

pub static SDK: Once<Sdk> = Once::new();
static GPUS: Once<Gpus> = Once::new();

impl Sdk {
    /// `inside` is any address in the SDK that is calling us.
    pub fn find(version: u32, inside: *const c_void) -> Result<Self, Flaw> {
        // Records were laid out otherwise before 1.0, which came with ROCm 7.0.
        if version / 10_000 != 1 {
            return Err(Flaw::SdkVersion);
        }
        let [create, configure, start, stop, operation_name, agents] = SDK_FUNCTIONS;
        let find = || {
            let library = Library::at(inside.addr())?;
            // SAFETY: the fields have the types of these functions.
            unsafe {
                Some(Self {
                    create: library.function(create)?,
                    configure: library.function(configure)?,
                    start: library.function(start)?,
                    stop: library.function(stop)?,
                    operation_name: library.function(operation_name)?,
                    agents: library.function(agents)?,
                })
            }
        };
        find().ok_or(Flaw::SdkFunction)
    }

    pub fn context<'a>(&self, services: impl IntoIterator<Item = Service<'a>>) -> Option<Context> {
        let mut id = 0;
        let is_made = (self.create)(&mut id) == 0;
        let configure = |Service { kind, operations, callback, data }| {
            let list = if operations.is_empty() { ptr::null() } else { operations.as_ptr() };
            // SAFETY: the SDK copies the list.
            unsafe { (self.configure)(id, kind, list, operations.len(), callback, data) == 0 }
        };
        (is_made && services.into_iter().all(configure)).then_some(Context(id))
    }

    pub fn start(&self, context: Context) -> bool {
        (self.start)(context.0) == 0
    }

    pub fn stop(&self, context: Context) {
        (self.stop)(context.0);
    }

    pub fn name(&self, domain: Domain, operation: u32) -> Option<&'static [u8]> {
        let mut name = 0;
        let is_known = (self.operation_name)(kind(domain), operation, &mut name, None) == 0;
        // SAFETY: the names are constants of the SDK.
        unsafe { os::text(name) }.filter(|_| is_known)
    }

    pub fn learn_gpus(&self) {
        const GPU: u32 = 2;
        // An agent starts with its size, its id and its type.
        extern "C" fn visit(_: c_int, agents: *const &[u64; 3], count: usize, (ids, known): &mut Gpus) -> c_int {
            // SAFETY: the SDK passes that many pointers.
            let agents = if count == 0 { &[] } else { unsafe { slice::from_raw_parts(agents, count) } };
            for (id, agent) in ids.iter_mut().zip(agents.iter().filter(|agent| agent[2] as u32 == GPU)) {
                (*id, *known) = (agent[1], *known + 1);
            }
            0
        }
        let mut gpus = ([0; _], 0);
        (self.agents)(1, visit, size_of::<[u64; 3]>(), &mut gpus);
        GPUS.set(gpus);
    }
}

/// The number of a GPU among those of the node, or `None` for a CPU.
#[inline(always)]
pub fn gpu(agent: u64) -> Option<u16> {
    let (ids, known) = GPUS.get()?;
    ids.iter().take(*known).position(|&id| id == agent).map(|index| index as u16)
}
