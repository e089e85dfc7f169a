//! HIP's interface, as far as timing kernels by events uses it.
//!
//! `tests/fixtures/real/layout.hip` checks each number here against AMD's headers.

#![allow(unsafe_code)]

use core::ffi::c_int;

use rocinject_abi::ring::{Domain, Grid};
use rocinject_runtime::library::Library;
use rocinject_runtime::once::Once;

use crate::callbacks::ARGUMENTS;
use crate::sdk::{self, Record, Sdk};

const NOT_READY: c_int = 600;
const LEGACY_STREAM: u64 = 1;
const THREAD_STREAM: u64 = 2;
/// The size of the union that holds any call's result.
const RESULT_ROOM: usize = 24;

/// How a call that launches work lays out its arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// By the address of the host's function.
    Host,
    /// By a `hipFunction_t`.
    Module,
    /// The same, with the grid in work-items.
    ModuleItems,
    /// The sizes and the stream are behind a pointer.
    HostConfigured,
    ModuleConfigured,
    Graph,
}

const LAUNCHES: [(&str, Form); 13] = [
    ("hipLaunchKernel", Form::Host),
    ("hipLaunchKernel_spt", Form::Host),
    ("hipExtLaunchKernel", Form::Host),
    ("hipLaunchCooperativeKernel", Form::Host),
    ("hipLaunchCooperativeKernel_spt", Form::Host),
    ("hipModuleLaunchKernel", Form::Module),
    ("hipModuleLaunchCooperativeKernel", Form::Module),
    ("hipExtModuleLaunchKernel", Form::ModuleItems),
    ("hipHccModuleLaunchKernel", Form::ModuleItems),
    ("hipLaunchKernelExC", Form::HostConfigured),
    ("hipDrvLaunchKernelEx", Form::ModuleConfigured),
    ("hipGraphLaunch", Form::Graph),
    ("hipGraphLaunch_spt", Form::Graph),
];

/// The SDK's number for each of [`LAUNCHES`] that it knows.
static OPERATIONS: Once<[Option<u32>; LAUNCHES.len()]> = Once::new();

/// Finds the operations by their names, and returns them as a list with its length.
pub fn launch_operations(sdk: &Sdk) -> ([u32; LAUNCHES.len()], usize) {
    let (mut numbers, mut list, mut count) = ([None; LAUNCHES.len()], [0; _], 0);
    for (operation, name) in (0..4096).map_while(|operation| Some((operation, sdk.name(Domain::Hip, operation)?))) {
        let known = numbers.iter_mut().zip(LAUNCHES).find(|(_, (known, _))| known.as_bytes() == name);
        if let Some(((number, _), next)) = known.zip(list.get_mut(count)) {
            (*number, *next, count) = (Some(operation), operation, count + 1);
        }
    }
    OPERATIONS.set(numbers);
    (list, count)
}

/// The arguments of a launch that is under way.
pub struct Launch<'r> {
    record: &'r Record,
    form: Form,
    function: u64,
    pub stream: u64,
    pub grid: Grid,
}

impl<'r> Launch<'r> {
    pub fn of(record: &'r Record) -> Option<Self> {
        let mut known = LAUNCHES.iter().zip(OPERATIONS.get()?);
        let (&(name, form), _) = known.find(|(_, number)| **number == Some(record.operation))?;
        let word = |offset| record.get::<u64>(ARGUMENTS + offset);
        let sizes = || Some([record.get(ARGUMENTS + 8)?, record.get(ARGUMENTS + 20)?]);
        let (function, [blocks, group], stream): (_, [[u32; 3]; 2], _) = match form {
            Form::Host => (word(0)?, sizes()?, word(48)?),
            Form::Module | Form::ModuleItems => (word(0)?, sizes()?, word(40)?),
            Form::Graph => (0, [[0; 3]; 2], word(8)?),
            Form::HostConfigured | Form::ModuleConfigured => {
                #[repr(C)]
                struct Configuration([[u32; 3]; 2], u64, u64);
                // SAFETY: HIP reads the same structure, unless the pointer is null.
                let Configuration(sizes, _, stream) = unsafe { (word(0)? as *const Configuration).as_ref() }?;
                (word(8)?, *sizes, *stream)
            }
        };
        let whole = match form {
            Form::ModuleItems => blocks,
            _ => core::array::from_fn(|axis| blocks[axis].saturating_mul(group[axis])),
        };
        let stream = match stream {
            0 | LEGACY_STREAM if name.ends_with("_spt") => THREAD_STREAM,
            // Not every function knows this other name of the null stream.
            LEGACY_STREAM => 0,
            stream => stream,
        };
        Some(Self { record, form, function, stream, grid: Grid { whole, group } })
    }

    /// A number for the stream that fits an event.
    pub fn queue(&self) -> u32 {
        let owner = if self.stream == THREAD_STREAM { self.record.thread } else { 0 };
        (rocinject_abi::ring::mix(self.stream, owner) >> 40) as u32
    }

    /// Known once the call has returned.
    pub fn has_succeeded(&self) -> bool {
        self.record.phase == sdk::EXIT && self.record.result::<i32>(RESULT_ROOM) == Some(0)
    }
}

/// A `hipEvent_t`, or 0.
pub type Timer = u64;

/// HIP checks the streams and the events that these are given.
pub struct Hip {
    create: extern "C" fn(&mut Timer, u32) -> c_int,
    destroy: extern "C" fn(Timer) -> c_int,
    record: extern "C" fn(Timer, u64) -> c_int,
    elapsed: extern "C" fn(&mut f32, Timer, Timer) -> c_int,
    device_of: extern "C" fn(u64) -> c_int,
    is_capturing: extern "C" fn(u64, &mut c_int) -> c_int,
    exchange_mode: extern "C" fn(&mut c_int) -> c_int,
    host_name: extern "C" fn(u64, u64) -> u64,
    module_name: unsafe extern "C" fn(u64) -> u64,
}

pub static HIP: Once<Hip> = Once::new();

pub enum Elapsed {
    Nanoseconds(i64),
    NotYet,
    Never,
}

impl Hip {
    pub fn find() -> Option<Self> {
        let library = Library::named("libamdhip64")?;
        // SAFETY: the fields have the types of these functions.
        unsafe {
            Some(Self {
                create: library.function(c"hipEventCreateWithFlags")?,
                destroy: library.function(c"hipEventDestroy")?,
                record: library.function(c"hipEventRecord")?,
                elapsed: library.function(c"hipEventElapsedTime")?,
                device_of: library.function(c"hipGetStreamDeviceId")?,
                is_capturing: library.function(c"hipStreamIsCapturing")?,
                exchange_mode: library.function(c"hipThreadExchangeStreamCaptureMode")?,
                host_name: library.function(c"hipKernelNameRefByPtr")?,
                module_name: library.function(c"hipKernelNameRef")?,
            })
        }
    }

    /// Otherwise a call on this thread could spoil a graph that another is capturing.
    pub fn relax_capture_mode(&self) {
        const RELAXED: c_int = 2;
        (self.exchange_mode)(&mut { RELAXED });
    }

    /// `None` if there is no such stream. The null stream gives the thread's current device.
    pub fn device_of(&self, stream: u64) -> Option<u16> {
        (self.device_of)(stream).try_into().ok()
    }

    /// False if a launch would only add a node to a graph.
    pub fn runs_work(&self, stream: u64) -> bool {
        let mut status = 0;
        stream == 0 || (self.is_capturing)(stream, &mut status) == 0 && status == 0
    }

    /// On the current device.
    pub fn create(&self) -> Option<Timer> {
        const WITHOUT_CACHE_FLUSH: u32 = 0x2000_0000;
        let mut timer = 0;
        ((self.create)(&mut timer, WITHOUT_CACHE_FLUSH) == 0).then_some(timer)
    }

    pub fn destroy(&self, timer: Timer) {
        if timer != 0 {
            (self.destroy)(timer);
        }
    }

    pub fn record(&self, timer: Timer, stream: u64) -> bool {
        (self.record)(timer, stream) == 0
    }

    /// Not `hipEventQuery`, which looks at the event's stream even if the job has destroyed that.
    pub fn elapsed(&self, from: Timer, to: Timer) -> Elapsed {
        let mut milliseconds = 0.0;
        match (self.elapsed)(&mut milliseconds, from, to) {
            0 => Elapsed::Nanoseconds((f64::from(milliseconds) * 1e6 + 0.5) as i64),
            NOT_READY => Elapsed::NotYet,
            _ => Elapsed::Never,
        }
    }

    /// The name of what was launched, if that succeeded.
    pub fn name<'r>(&self, launch: &Launch<'r>) -> Option<&'r [u8]> {
        // SAFETY: the launch has proved the handle good, and HIP keeps the name as long as the function.
        unsafe {
            match Some(launch.form).filter(|_| launch.has_succeeded())? {
                Form::Graph => Some(b"(graph)"),
                Form::Host | Form::HostConfigured => sdk::text((self.host_name)(launch.function, launch.stream)),
                _ => sdk::text((self.module_name)(launch.function)),
            }
        }
    }
}
