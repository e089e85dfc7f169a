//! ROCm's attach protocol. Each module uses only those above it:
//!
//! | Module | Job |
//! |---|---|
//! | `settings` | the variables that an attach sets, and the values that ROCm aborts on |
//! | `agent` | our side of the agent, through which the calls go |
//! | `target` | what a process has loaded, and whether it can be attached |
//! | `tool` | which library to load, and whether the target could |
//! | `stock` | what AMD's stock tool needs besides |
//! | `attach` | the plan of calls, and making them |

pub mod agent;
pub mod attach;
pub mod settings;
pub mod stock;
pub mod target;
pub mod tool;

use crate::sys::clock::Time;

/// The version of AMD's `rocattach` interface that the library provides.
pub const INTERFACE_VERSION: [u32; 3] = [1, 4, 2];

/// Long enough for a detach that writes a large trace.
pub const DEFAULT_TIMEOUT: Time = Time::from_secs(1800);

const HIP_LIBRARY: &str = "libamdhip64";
const HSA_LIBRARY: &str = "libhsa-runtime64";
const REGISTER_LIBRARY: &str = "librocprofiler-register";
const SDK_LIBRARY: &str = "librocprofiler-sdk";
/// The library in the target that makes attaching possible. AMD's attacher is `-rocattach`.
const HELPER_LIBRARY: &str = "librocprofiler-sdk-attach";
const HELPER_THREAD: &str = "rocp-bg-attach";
