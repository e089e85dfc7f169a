//! `librocinject.so`: the C interface of ROCm's attach library, old and new.
//!
//! It is a guest in its host: it installs no signal handler, starts no thread, takes no lock, and
//! traces only inside a call. The headers in `include/` document each function.

#![cfg_attr(not(test), no_std)]

mod calls;
mod exports;
mod host;
mod log;
mod status;
mod table;
