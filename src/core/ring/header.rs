//! A recorder's header, in any version.

use rocinject_abi::ring::{Flaw, LoadMethod, magic, v1, v2};

use super::location::Version;
use crate::error::{Error, Result};
use crate::memory::{Address, Source};
use crate::{bail, error};

/// What the recorder had written at one moment.
#[derive(Debug, Clone, Copy)]
pub struct Header {
    pub method: LoadMethod,
    /// Whether the rest is this process's. It is not before the first window, or in a child that has just forked.
    pub is_own: bool,
    /// Whether its thread runs, and so would answer a request.
    pub is_awake: bool,
    /// Unix time less the recorder's clock.
    pub epoch: u64,
    /// The domains that rocprofiler-sdk offers to it, and those that it now takes from there.
    pub sdk_domains: u64,
    pub from_sdk: u64,
    /// `HIP_VERSION`, or 0.
    pub hip_version: u32,
    /// Copies of HIP that it has left alone, because their layout is unknown.
    pub unknown_copies: u64,
    /// The target's descriptor for the memfd that holds the recording.
    pub shared_file: Option<i32>,
}

impl Header {
    /// `owner` is the process's PID in its own namespace.
    pub fn read(memory: &dyn Source, at: Address, version: Version, owner: u32) -> Result<Self> {
        // The fields that version 1 has are in the same places in version 2.
        let words: [u64; 16] = memory.words(at).map_err(|_| gone())?;
        let get = |field: v2::Field| words[field as usize];
        check_magic(get(v2::Field::Magic), version)?;
        match Flaw::of(get(v2::Field::Flaw)) {
            Some(Flaw::SdkVersion) => bail!(SdkUnsupported, "its rocprofiler-sdk is not of a version 1"),
            Some(Flaw::SdkFunction) => bail!(SdkUnsupported, "its rocprofiler-sdk lacks what the recorder needs"),
            Some(Flaw::NoThread) if version == Version::V1 => bail!(Limit, "its recorder could not start a thread"),
            Some(Flaw::NoThread) | None => {}
        }
        let is_own = get(v2::Field::Owner) == u64::from(owner);
        let method = match LoadMethod::of(get(v2::Field::Method)) {
            Some(method) => method,
            None if !is_own => LoadMethod::Late,
            None => return Err(damaged("the header is wrong")),
        };
        let newer = |field, in_v1| if version == Version::V1 { in_v1 } else { get(field) };
        Ok(Self {
            method,
            is_own,
            is_awake: is_own && newer(v2::Field::Thread, 1) != 0,
            epoch: get(v2::Field::Epoch),
            sdk_domains: newer(v2::Field::SdkDomains, u64::MAX),
            from_sdk: newer(v2::Field::FromSdk, u64::MAX),
            hip_version: newer(v2::Field::HipVersion, 0) as u32,
            unknown_copies: newer(v2::Field::UnknownCopies, 0),
            shared_file: i32::try_from(newer(v2::Field::SharedFile, 0).wrapping_sub(1)).ok(),
        })
    }
}

const _: () = assert!(
    v1::Field::Owner as u8 == v2::Field::Owner as u8
        && v1::Field::Method as u8 == v2::Field::Method as u8
        && v1::Field::Flaw as u8 == v2::Field::Flaw as u8
        && v1::Field::Epoch as u8 == v2::Field::Epoch as u8
);

/// A blank header passes: a forked child has one.
fn check_magic(found: u64, version: Version) -> Result<()> {
    let stated = (found >> 56) as u8;
    if found == magic(stated) && stated > v2::VERSION {
        bail!(NewerFormat, "its recorder has format {}, and this rocinject knows up to {}", stated, v2::VERSION);
    }
    if found == magic(version as u8) || found == 0 { Ok(()) } else { Err(damaged("the magic number is wrong")) }
}

pub(super) fn damaged(what: &str) -> Error {
    error!(RecorderDamaged, "something has overwritten its recorder: {}", what)
}

pub(super) fn gone() -> Error {
    error!(TargetExited, "the process has exited, or has run another program")
}
