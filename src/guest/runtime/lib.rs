//! The layer that every library of ours stands on inside a target: system calls, symbol lookup, threads and panics.
//!
//! It allocates nothing, has no thread-local variable and names no library, so one build loads under any C library.

#![cfg_attr(not(test), no_std)]

pub mod elf;
pub mod got;
pub mod libc;
pub mod library;
pub mod lock;
pub mod module;
pub mod once;
pub mod panic;
pub mod sys;
pub mod thread;
