//! The core that the `rocinject` command and `librocinject.so` share.
//!
//! This is not a public Rust API: its items are `pub` only so that those two can reach them.
//!
//! The core has no allocator, never prints and never exits. Each layer uses only those above it:
//!
//! | Module | Job |
//! |---|---|
//! | `lean` | small formatting |
//! | `sys` | system calls, and the `unsafe` that they need |
//! | `text`, `cause`, `error`, `front`, `source` | the vocabulary of the layers below |
//! | `symbols` | ELF dynamic tables and the loader's list of modules |
//! | `process` | a process seen from outside, read-only |
//! | `inject` | run one call on one thread and put the thread back |
//! | `rocm` | ROCm's attach protocol |
//!
//! The library must stay within 96 KiB. Each `#[inline(never)]` is there because it saves bytes.

#![cfg_attr(not(test), no_std)]
#![doc(hidden)]

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("rocinject supports Linux on x86_64 only");

pub mod cause;
pub mod error;
pub mod front;
pub mod inject;
pub mod lean;
pub mod process;
pub mod rocm;
pub mod source;
pub mod symbols;
pub mod sys;
pub mod text;
