//! The core that the `rocinject` command and `librocinject.so` share.
//!
//! This is not a public Rust API: its items are `pub` only so that those two can reach them.
//! It has no allocator, never prints and never exits. `docs/internals.md` describes its layers.

#![cfg_attr(not(test), no_std)]
#![doc(hidden)]

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("rocinject supports Linux on x86_64 only");

pub mod buffer;
pub mod error;
pub mod frontend;
pub mod inject;
pub mod memory;
pub mod process;
pub mod ring;
pub mod rocm;
pub mod symbols;
pub mod sys;
