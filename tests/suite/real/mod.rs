//! Captures from a real ROCm install, with a GPU or on an emulator. `docs/contributing.md` says how to run them.

mod captures;
mod harms;
mod hook;
pub mod job;
mod limits;
mod queues;
mod sdk;
mod trace;
