//! The options of `record` and `top`.

use rocinject_abi::ring::{Domain, RING_ORDERS, Slot};

use super::selectors::Selectors;
use super::values::{Timing, Usage, bad};
use super::view::ViewOptions;
use crate::os::stream::is_standard_output;

/// The variable that each trace switch sets for the stock tool.
const SWITCHES: [(&str, Domain); 12] = [
    ("KERNEL_TRACE", Domain::Kernel),
    ("MEMORY_COPY_TRACE", Domain::Copy),
    ("MARKER_API_TRACE", Domain::Marker),
    ("HIP_RUNTIME_API_TRACE", Domain::Hip),
    ("RCCL_API_TRACE", Domain::Rccl),
    ("HIP_COMPILER_API_TRACE", Domain::HipCompiler),
    ("HSA_CORE_API_TRACE", Domain::HsaCore),
    ("HSA_AMD_EXT_API_TRACE", Domain::HsaAmd),
    ("HSA_IMAGE_EXT_API_TRACE", Domain::HsaImage),
    ("HSA_FINALIZER_EXT_API_TRACE", Domain::HsaFinalizer),
    ("ROCDECODE_API_TRACE", Domain::Decode),
    ("ROCJPEG_API_TRACE", Domain::Jpeg),
];

/// 16 MiB.
pub const DEFAULT_RING_ORDER: u64 = 18;

pub struct RecordOptions {
    pub selectors: Selectors,
    /// The program to run and record, with its arguments, or nothing.
    pub program: Vec<Vec<u8>>,
    pub timing: Timing,
    pub dry_run: bool,
    pub domains: u64,
    pub ring_order: u64,
    pub demangles: bool,
    pub is_forced: bool,
    /// Whether Python stacks are sampled, and a job that makes no progress is dumped.
    pub reads_stacks: bool,
    pub keeps: bool,
    pub reads_last: bool,
    /// The trace file, or `-`.
    pub file: Option<Vec<u8>>,
    pub view: ViewOptions,
}

impl RecordOptions {
    /// Whether the trace goes to standard output.
    pub fn streams(&self) -> bool {
        self.file.as_deref().is_some_and(is_standard_output)
    }
}

/// The traces that are switched on or, if none is, the usual ones that are not switched off.
pub fn domains(state_of: impl Fn(&str) -> Option<bool>) -> Usage<u64> {
    let set = |state| {
        SWITCHES.iter().filter(|(name, _)| state_of(name) == Some(state)).fold(0, |set, (_, domain)| set | domain.bit())
    };
    [set(true), Domain::USUAL & !set(false)]
        .into_iter()
        .find(|&set| set != 0)
        .ok_or_else(|| "every trace is switched off".into())
}

/// Whether `domains` has something that only rocprofiler-sdk gives. `--hip-trace` and `-r` each stand for several
/// traces, and must not bring the SDK in for one that would be empty.
pub fn needs_sdk(domains: u64, has_library: &dyn Fn(&str) -> bool) -> bool {
    domains & Domain::USUAL == 0
        || Domain::among(domains & !Domain::USUAL).any(|domain| match domain {
            Domain::HipCompiler => domains & Domain::Hip.bit() == 0,
            Domain::Decode => has_library("librocdecode"),
            Domain::Jpeg => has_library("librocjpeg"),
            _ => true,
        })
}

/// `64M`, `512 KiB`, `1g`. A bare number is MiB.
pub fn ring_order(text: &[u8]) -> Usage<u64> {
    let lower = text.trim_ascii().to_ascii_lowercase();
    let (digits, unit) = lower.split_at(lower.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let shift = match unit.trim_ascii() {
        b"k" | b"kb" | b"kib" => Some(10),
        b"" | b"m" | b"mb" | b"mib" => Some(20),
        b"g" | b"gb" | b"gib" => Some(30),
        _ => None,
    };
    let number = rocinject_core::buffer::text::decimal(digits).filter(|number| number.is_power_of_two());
    let order = number.zip(shift).map(|(number, shift)| u64::from(number.ilog2() + shift - size_of::<Slot>().ilog2()));
    let is_possible = |order: &u64| RING_ORDERS.contains(order);
    order.filter(is_possible).ok_or_else(|| bad("ring size", text, "a power of two from 64K to 1G, such as 64M"))
}
