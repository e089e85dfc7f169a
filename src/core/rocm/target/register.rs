//! ROCm's register library: which copy to call, and what its results mean.

use elf::abi::PF_W;
use rustix::io::Errno;

use crate::buffer::text::Escaped;
use crate::error::Cause;
use crate::error::{Error, Result};
use crate::memory::{Address, Source};
use crate::rocm::{HELPER_LIBRARY, REGISTER_LIBRARY};
use crate::symbols::{Image, LinkMap, Module};
use crate::sys::PAGE;
use crate::{bail, error};

/// The result while the helper library has not registered itself.
pub const NOT_AVAILABLE: i32 = 9;
const NO_MEMORY: i32 = -Errno::NOMEM.raw_os_error();
/// The real library has about 100 KiB of data.
const MAX_DATA: u64 = 4 << 20;

#[derive(Clone, Copy)]
pub struct Register {
    /// Both are null in ROCm 7.0.
    pub attach: Address,
    pub detach: Address,
    /// Hands the runtimes that have started to an SDK that has not had them.
    pub propagate: Option<Address>,
    /// Somewhere in the library.
    pub address: Address,
}

impl Register {
    /// For a process whose HIP has no register library that can be used. `hip` is an address in HIP.
    pub fn absent(hip: Address) -> Self {
        Self { attach: Address::NULL, detach: Address::NULL, propagate: None, address: hip }
    }

    pub fn is_absent(&self) -> bool {
        self.attach == Address::NULL && self.propagate.is_none()
    }

    pub fn find(memory: &dyn Source, libraries: &LinkMap) -> Result<Self> {
        // Each copy may have loaded one of its own.
        let helpers = || libraries.modules().filter(|module| module.is_named(HELPER_LIBRARY));
        let copies = || libraries.modules().filter(|module| module.is_named(REGISTER_LIBRARY));
        let Some(first) = copies().next() else {
            bail!(NotRocm, "it is not a ROCm process: it has loaded neither HIP nor {}.so", REGISTER_LIBRARY);
        };
        // With no helper library no copy can attach, and the caller will say why.
        let is_contested = copies().nth(1).is_some() && helpers().next().is_some();
        let mut chosen = None;
        for copy in copies() {
            let image = copy
                .image(memory)
                .ok_or_else(|| error!(MalformedTarget, "the headers of {} cannot be read", Escaped(copy.path())))?;
            let Some(register) = Self::of(&image, copy) else { continue };
            let is_its_own =
                |helper: Module| helper.image(memory).is_some_and(|helper| is_registered_with(memory, &image, &helper));
            let rank = (register.attach != Address::NULL, is_contested && helpers().any(is_its_own));
            match &mut chosen {
                Some((_, best, is_tied)) if *best >= rank => *is_tied |= *best == rank && is_contested,
                _ => chosen = Some((register, rank, false)),
            }
        }
        match chosen {
            None => Err(too_old(first)),
            Some((register, _, false)) => Ok(register),
            Some(_) => {
                let mut error = error!(AmbiguousRocm, "it has several register libraries, and none stands out:");
                copies().for_each(|copy| error.add(format_args!(" {}", Escaped(copy.path()))));
                Err(error)
            }
        }
    }

    /// Whether the helper library is seen to have registered, so that an attach will get as far as the SDK.
    pub fn is_ready(&self, memory: &dyn Source, libraries: &LinkMap) -> bool {
        let copy = self.module(libraries).and_then(|copy| copy.image(memory));
        let mut helpers = libraries.modules().filter(|module| module.is_named(HELPER_LIBRARY));
        copy.is_some_and(|copy| {
            helpers.any(|helper| helper.image(memory).is_some_and(|helper| is_registered_with(memory, &copy, &helper)))
        })
    }

    /// Whether the GPU runtime has registered. The copy has that name among its own constants too.
    pub fn has_runtime(&self, memory: &dyn Source, libraries: &LinkMap) -> bool {
        let copy = self.module(libraries).and_then(|copy| copy.image(memory));
        copy.is_some_and(|copy| points_to(memory, &copy, *b"hsa\0", &|pointer| !copy.holds(pointer)))
    }

    /// Fails on ROCm 7.0.
    pub fn check_attach(&self, libraries: &LinkMap) -> Result<()> {
        self.module(libraries).filter(|_| self.attach == Address::NULL).map_or(Ok(()), |copy| Err(too_old(copy)))
    }

    fn module<'m>(&self, libraries: &'m LinkMap) -> Option<Module<'m>> {
        libraries.modules().find(|module| module.address() == self.address)
    }

    fn of(image: &Image, module: Module) -> Option<Self> {
        let pair = image.function("rocprofiler_register_attach").zip(image.function("rocprofiler_register_detach"));
        let propagate = image.function("rocprofiler_register_invoke_nonpropagated_registrations");
        let (attach, detach) = pair.or(propagate.map(|_| Default::default()))?;
        Some(Self { attach, detach, propagate, address: module.address() })
    }
}

fn too_old(copy: Module) -> Error {
    error!(RocmTooOld, "its ROCm is older than 7.1: {} has no attach function", Escaped(copy.path()))
}

/// The helper library registers under a name, and the copy keeps the very pointer it was given.
fn is_registered_with(memory: &dyn Source, copy: &Image, helper: &Image) -> bool {
    points_to(memory, copy, *b"rocattach\0", &|pointer| helper.holds(pointer))
}

/// Whether the copy's data has a pointer to `name`, at an address that `may_be` accepts.
fn points_to<const N: usize>(
    memory: &dyn Source,
    copy: &Image,
    name: [u8; N],
    may_be: &dyn Fn(Address) -> bool,
) -> bool {
    let is_name = |pointer: Address| {
        let mut text = [0; N];
        pointer.0 >= PAGE && may_be(pointer) && memory.read(pointer, &mut text).is_ok() && text == name
    };
    copy.segments().iter().filter(|segment| segment.flags & PF_W != 0).any(|segment| {
        let start = copy.loaded(segment.start).align_down(8);
        memory.each_word(start, segment.size.min(MAX_DATA) / 8).any(|word| is_name(Address(word)))
    })
}

/// Puts a result other than 0 into words.
pub fn failure(function: &str, code: i32) -> Error {
    let (cause, meaning) = match code {
        1 => (Cause::RocmError, "NO_TOOLS: rocprofiler-sdk is not loaded, or nothing was attached"),
        2 => (Cause::RocmError, "DEADLOCK: a runtime is registering at this moment"),
        3 => (Cause::RocmError, "BAD_API_TABLE_LENGTH: a runtime's API table is empty"),
        4 => (Cause::RocmError, "UNSUPPORTED_API: a runtime is unknown to it"),
        5 => (Cause::RocmError, "INVALID_API_ADDRESS: a runtime's API table is in the wrong library"),
        6 => (Cause::RocmError, "ROCPROFILER_ERROR: rocprofiler-sdk or the tool failed"),
        7 => (Cause::RocmError, "EXCESS_API_INSTANCES: too many runtimes have registered"),
        8 => (Cause::ToolChanged, "INVALID_ARGUMENT: the tool differs from that of the first attach"),
        NOT_AVAILABLE => (Cause::AttachNotEnabled, "ATTACHMENT_NOT_AVAILABLE: attach support was never set up"),
        // Not ROCm's: the stub could not give the stack its guard page.
        NO_MEMORY => {
            return error!(Limit, "it is out of mappings, so rocprofiler_register_{} was not called", function);
        }
        _ => return error!(RocmError, "rocprofiler_register_{} failed with the unknown code {}", function, code),
    };
    Error::new(cause, format_args!("rocprofiler_register_{} returned {} (ROCP_REG_{})", function, code, meaning))
}
