//! Where each thread of another process is, read from outside. It is not a public Rust API.
//!
//! Nothing is loaded into the process, and its memory is never trusted: every walk has a bound.

#![doc(hidden)]
#![cfg_attr(not(test), deny(clippy::disallowed_macros, clippy::disallowed_methods, clippy::disallowed_types))]

pub mod demangle;
mod dump;
pub mod json;
pub mod memory;
pub mod model;
pub mod native;
pub mod python;
pub mod queues;
mod sampler;
pub mod saved;
pub mod text;
mod thread;

pub use self::dump::dump;
pub use self::sampler::Sampler;
