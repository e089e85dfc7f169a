//! An event once it has left its process.

use std::rc::Rc;

use rocinject_abi::ring::{Domain, Event};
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
    /// `None` if it is on this machine.
    pub remote: Option<Remote>,
}

#[derive(Clone)]
pub struct Remote {
    pub host: Rc<str>,
    /// Counts from 1 over all nodes, whose PIDs may be the same.
    pub number: usize,
}

impl Who {
    /// Tells it from every other process of a recording.
    pub fn number(&self) -> usize {
        self.remote.as_ref().map_or(self.pid.as_raw_pid() as usize, |remote| remote.number)
    }

    pub fn label(&self) -> String {
        self.rank.map_or_else(|| self.place(), |rank| format!("rank {rank}"))
    }

    pub fn in_full(&self) -> String {
        self.rank.map_or_else(|| self.place(), |rank| format!("rank {rank} ({})", self.place()))
    }

    fn place(&self) -> String {
        let host = self.remote.as_ref().map(|remote| format!(" on {}", remote.host));
        format!("PID {}{}", self.pid, host.unwrap_or_default())
    }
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
