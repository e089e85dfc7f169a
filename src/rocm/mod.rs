//! ROCm's attach protocol. The command and the library take the same three steps:
//!
//! ```text
//! session::add_tree     which processes
//! session::prepare      inspect each and make a Plan; read-only, and all that `doctor` does
//! batch::run            make the calls, all at once
//! ```

pub mod batch;
mod borrow;
mod delivery;
mod helper;
mod inspection;
pub mod invariants;
pub mod output;
mod plan;
mod register;
mod scene;
pub mod session;
pub mod settings;
pub mod sighting;
pub mod state;
mod support;
pub mod tool;
pub mod validate;

pub use inspection::Inspection;
pub use plan::{Plan, Ticket};
pub use scene::Scene;

use crate::sys::clock::Time;

/// The version of AMD's `rocattach` interface that the library provides.
pub const INTERFACE_VERSION: [u32; 3] = [1, 4, 2];

/// Long enough for a detach that writes a large trace.
pub const DEFAULT_TIMEOUT: Time = Time::from_secs(1800);

const REGISTER_LIBRARY: &str = "librocprofiler-register";
/// Not the attacher: this one is in the target, and makes attaching possible.
const HELPER_LIBRARY: &str = "librocprofiler-sdk-attach";
const HELPER_THREAD: &str = "rocp-bg-attach";
