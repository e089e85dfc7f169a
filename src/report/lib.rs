//! The verdicts on a recording, and how they are shown.
//!
//! ```text
//! a Summary for each process and window -> analyze -> Report -> tables, JSON
//! ```
//!
//! This crate allocates, but makes no system call and knows no process.

#![doc(hidden)]
#![cfg_attr(not(test), deny(clippy::disallowed_macros, clippy::disallowed_methods, clippy::disallowed_types))]

pub mod analysis;
pub mod format;
