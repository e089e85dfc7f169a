//! The HIP calls that start work on a GPU, and where their arguments are. Their numbers differ among releases, so
//! they are known by name.

#![allow(unsafe_code)]

use rocinject_abi::ring::{Domain, Grid};

use super::block::Block;
use super::context::{LEGACY_STREAM, NULL_STREAM};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Plain,
    /// The compiler calls it around each launch.
    Compiler,
    /// A launch by the address of the host's function.
    Host,
    /// A launch by a `hipFunction_t`, with its grid in blocks or in work-items.
    Module,
    ModuleItems,
    /// The same two, with the sizes and the stream behind a pointer.
    HostConfigured,
    ModuleConfigured,
    /// A launch whose arguments we do not read.
    OtherLaunch,
    Graph,
    /// A copy or a fill, with the offsets of its size and its stream.
    Transfer {
        bytes: Option<usize>,
        stream: Option<usize>,
        waits: bool,
    },
    EventRecord,
}

use Operation::{
    Compiler, EventRecord, Graph, Host, HostConfigured, Module, ModuleConfigured, ModuleItems, OtherLaunch, Plain,
    Transfer,
};

const fn queued(bytes: usize, stream: usize) -> Operation {
    Transfer { bytes: Some(bytes), stream: Some(stream), waits: false }
}

const fn waiting(stream: Option<usize>) -> Operation {
    Transfer { bytes: Some(16), stream, waits: true }
}

const OTHER_COPY: Operation = Transfer { bytes: None, stream: None, waits: false };

/// The first that matches counts. A name that ends in `*` matches any ending.
static TABLE: [(&str, Operation); 32] = [
    ("__hip*", Compiler),
    ("hipLaunchKernel", Host),
    ("hipExtLaunchKernel", Host),
    ("hipLaunchCooperativeKernel", Host),
    ("hipModuleLaunchKernel", Module),
    ("hipModuleLaunchCooperativeKernel", Module),
    ("hipExtModuleLaunchKernel", ModuleItems),
    ("hipHccModuleLaunchKernel", ModuleItems),
    ("hipLaunchKernelExC", HostConfigured),
    ("hipDrvLaunchKernelEx", ModuleConfigured),
    ("hipLaunchByPtr", OtherLaunch),
    ("hipExtLaunchMultiKernelMultiDevice", OtherLaunch),
    ("hipLaunchCooperativeKernelMultiDevice", OtherLaunch),
    ("hipModuleLaunchCooperativeKernelMultiDevice", OtherLaunch),
    ("hipGraphLaunch*", Graph),
    ("hipEventRecord*", EventRecord),
    ("hipMemcpy", waiting(None)),
    ("hipMemcpyWithStream", waiting(Some(32))),
    ("hipMemcpyHtoD", waiting(None)),
    ("hipMemcpyDtoH", waiting(None)),
    ("hipMemcpyDtoD", waiting(None)),
    ("hipMemcpyAsync", queued(16, 32)),
    ("hipMemcpyHtoDAsync", queued(16, 24)),
    ("hipMemcpyDtoHAsync", queued(16, 24)),
    ("hipMemcpyDtoDAsync", queued(16, 24)),
    ("hipMemcpyPeerAsync", queued(32, 40)),
    ("hipMemcpy2DAsync", Transfer { bytes: None, stream: Some(56), waits: false }),
    ("hipMemsetAsync", queued(16, 24)),
    ("hipMemcpy*", OTHER_COPY),
    ("hipMemset*", OTHER_COPY),
    ("hipDrvMemcpy*", OTHER_COPY),
    ("*", Plain),
];

/// What a call says of the work that it starts.
#[derive(Default)]
pub struct Arguments {
    pub host_function: u64,
    pub module_function: u64,
    pub stream: Option<u64>,
    /// As an event has it.
    pub detail: [u64; 2],
}

impl Operation {
    /// The index for [`Self::at`].
    pub fn index_of(name: &[u8]) -> u8 {
        let matches = |pattern: &str| match pattern.as_bytes() {
            [start @ .., b'*'] => name.starts_with(start),
            whole => name == whole,
        };
        TABLE.iter().take_while(|(pattern, _)| !matches(pattern)).count() as u8
    }

    #[inline(always)]
    pub fn at(index: u8) -> &'static Self {
        &TABLE[usize::from(index) % TABLE.len()].1
    }

    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        matches!(self, Plain | Compiler)
    }

    /// The domain of the work that it starts.
    pub fn work(self) -> Option<Domain> {
        match self {
            Plain | Compiler | EventRecord => None,
            Transfer { .. } => Some(Domain::Copy),
            _ => Some(Domain::Kernel),
        }
    }

    pub fn arguments(self, block: Block) -> Arguments {
        let on = |stream| Arguments { stream: Some(usual_name(stream)), ..Arguments::default() };
        match self {
            Host => self.kernel(block.word(0), block.sizes(), block.word(56)),
            Module | ModuleItems => self.kernel(block.word(0), block.sizes(), block.word(40)),
            HostConfigured | ModuleConfigured => {
                #[repr(C)]
                struct Configuration {
                    sizes: [[u32; 3]; 2],
                    _shared_memory: u64,
                    stream: u64,
                }
                // SAFETY: HIP is about to read the same structure, unless the pointer is null.
                let given = unsafe { (block.word(0) as *const Configuration).as_ref() };
                given.map_or_else(Arguments::default, |given| self.kernel(block.word(64), given.sizes, given.stream))
            }
            Graph | EventRecord => on(block.word(8)),
            Transfer { bytes, stream, waits } => Arguments {
                stream: stream.map(|offset| usual_name(block.word(offset))).or(waits.then_some(NULL_STREAM)),
                detail: [bytes.map_or(0, |offset| block.word(offset)), 0],
                ..Arguments::default()
            },
            Plain | Compiler | OtherLaunch => Arguments::default(),
        }
    }

    fn kernel(self, function: u64, [outer, group]: [[u32; 3]; 2], stream: u64) -> Arguments {
        let whole = match self {
            ModuleItems => outer,
            _ => core::array::from_fn(|axis| outer[axis].saturating_mul(group[axis])),
        };
        let is_host = matches!(self, Host | HostConfigured);
        Arguments {
            host_function: if is_host { function } else { 0 },
            module_function: if is_host { 0 } else { function },
            stream: Some(usual_name(stream)),
            detail: Grid { whole, group }.encode(),
        }
    }
}

/// Not every function of HIP knows the null stream's other name.
fn usual_name(stream: u64) -> u64 {
    if stream == LEGACY_STREAM { NULL_STREAM } else { stream }
}
