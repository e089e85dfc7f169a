//! What a recording is, what can be learned from it, and how both are written down.
//!
//! This crate allocates, but makes no system call and knows no process.

#![doc(hidden)]
#![cfg_attr(not(test), deny(clippy::disallowed_macros, clippy::disallowed_methods, clippy::disallowed_types))]

pub mod analysis;
pub mod format;
pub mod model;
pub mod order;
