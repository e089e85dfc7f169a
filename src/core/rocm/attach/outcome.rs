//! What a plan that succeeds leaves its caller with.

use crate::inject::Site;
use crate::memory::Address;
use crate::process::Identity;
use crate::sys::clock::Time;

/// How a job ends, unless it fails. Each time is how long ROCm's function took.
pub enum Done {
    Attached {
        capture: CaptureId,
        took: Time,
        has_agent: bool,
    },
    Detached {
        took: Time,
        /// When the capture ended, by the wall clock. The agent's timer may have come first.
        ended_at: Time,
        /// Whether the files went to the agent's fallback directory, since their own directory failed.
        used_fallback: bool,
    },
    Loaded,
    /// The process exited before its detach could begin.
    Exited,
}

/// Names one attachment, so that its owner never ends somebody else's.
#[derive(Clone, Copy)]
pub struct CaptureId {
    pub identity: Identity,
    /// When it began, by the wall clock.
    pub since: Time,
    pub known: Option<AgentAddresses>,
}

/// Addresses that hold until the process calls exec. With them a detach need read no symbols.
#[derive(Clone, Copy)]
pub struct AgentAddresses {
    pub(super) site: Site,
    pub(super) entry: Address,
    pub(super) state_address: Address,
}
