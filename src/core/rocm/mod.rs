//! ROCm's attach protocol, in the order of its stages:
//!
//! | Module | Job |
//! |---|---|
//! | `target` | what a process has loaded, and whether it can be attached |
//! | `tool`, `settings` | what to ask of it, and whether it would survive that |
//! | `attach` | the plan of calls, and making them |
//! | `agent` | our side of the agent, through which the calls go where they can |

pub mod agent;
pub mod attach;
pub mod settings;
pub mod target;
pub mod tool;

use crate::sys::clock::Time;

/// The version of AMD's `rocattach` interface that the library provides.
pub const INTERFACE_VERSION: [u32; 3] = [1, 4, 2];

/// Long enough for a detach that writes a large trace.
pub const DEFAULT_TIMEOUT: Time = Time::from_secs(1800);

const REGISTER_LIBRARY: &str = "librocprofiler-register";
const SDK_LIBRARY: &str = "librocprofiler-sdk";
/// The library in the target that makes attaching possible. AMD's attacher is `-rocattach`.
const HELPER_LIBRARY: &str = "librocprofiler-sdk-attach";
const HELPER_THREAD: &str = "rocp-bg-attach";
