//! Captures from a real ROCm install, with a GPU or on an emulator. `docs/contributing.md` says how to run them.

mod captures;
mod harms;
pub mod job;
mod limits;
mod recorder;
mod trace;
