//! What a recording is, how it is added up, and how it is saved.
//!
//! Every event passes through this crate, so it alone is optimised for speed. It allocates, but makes no system call
//! and knows no process.

#![doc(hidden)]
#![cfg_attr(not(test), deny(clippy::disallowed_macros, clippy::disallowed_methods, clippy::disallowed_types))]

pub mod math;
pub mod model;
pub mod order;
pub mod packed;
pub mod totals;
pub mod trace;
