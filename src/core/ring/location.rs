//! Finding the recorders that a process has loaded.

use rocinject_abi::ring::{v1, v2};

use crate::memory::{Address, Source};
use crate::symbols::{LinkMap, Module};

/// Of the ring's format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Version {
    V1 = 1,
    V2 = 2,
}

/// Where a recorder's library is in a process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Location {
    pub version: Version,
    pub(super) header: Address,
    /// The function that starts its thread. In version 1 the thread never ends.
    pub wake: Option<Address>,
    /// Whether this build is a tool of rocprofiler-sdk, which ROCm keeps for the life of the process.
    pub is_sdk_tool: bool,
}

impl Location {
    /// A process can have several: one that an older release left, one for HIP's hook, and one for the SDK.
    pub fn all(memory: &dyn Source, libraries: &LinkMap) -> impl Iterator<Item = Self> {
        // Each is a memfd or a file of `launch`. The hundreds of other libraries need not be read.
        let may_be =
            |module: &Module| module.path().starts_with(b"/proc/") || module.file_name().starts_with(b"librocinject-");
        libraries.modules().filter(may_be).filter_map(|module| {
            let image = module.image(memory)?;
            let newest = image.variable(v2::SYMBOL).map(|header| (Version::V2, header));
            let (version, header) = newest.or_else(|| Some((Version::V1, image.variable(v1::SYMBOL)?)))?;
            let wake = image.function(v2::WAKE.to_str().ok()?);
            Some(Self { version, header, wake, is_sdk_tool: image.function("rocprofiler_configure").is_some() })
        })
    }
}
