//! An event once it has left its process.

use alloc::rc::Rc;
use alloc::string::String;
use alloc::vec::Vec;

use rocinject_core::recorder::format::{Domain, Event};
use rustix::process::Pid;

pub struct Name {
    /// Demangled, but otherwise as the target gave it.
    pub text: Vec<u8>,
    /// As a JSON string.
    pub quoted: String,
    /// Stands for the text, in any process.
    pub digest: u64,
}

#[derive(Clone)]
pub struct Span {
    /// With Unix times.
    pub event: Event,
    pub name: Rc<Name>,
}

/// The process that spans come from.
#[derive(Clone)]
pub struct Who {
    pub pid: Pid,
    pub rank: Option<u64>,
    pub title: Vec<u8>,
    /// Whether its kernels are timed by HIP events rather than by the SDK.
    pub is_event_timed: bool,
    /// What is being recorded in it.
    pub domains: u64,
}

/// What a domain is called in every output.
pub fn kind(domain: Domain) -> &'static str {
    match domain {
        Domain::Kernel => "kernel",
        Domain::Copy => "copy",
        Domain::Marker => "marker",
        Domain::Hip | Domain::HipCompiler => "hip",
        Domain::Rccl => "rccl",
        Domain::HsaCore | Domain::HsaAmd | Domain::HsaImage | Domain::HsaFinalizer => "hsa",
        Domain::Decode => "rocdecode",
        Domain::Jpeg => "rocjpeg",
    }
}
