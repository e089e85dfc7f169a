//! The agent: a small library that rocinject loads into a target, to make ROCm's calls for it.
//!
//! It holds what must go on when rocinject is gone: the end of the window, and leaving the job as
//! it was. `capture` says what happens when; each of the other modules looks after one thing that
//! a call would otherwise change. It uses the target's own libc, whichever that is.

#![no_std]

extern crate alloc;

mod capture;
mod detour;
mod disk;
mod entry;
mod environment;
mod fork;
mod got;
mod heap;
mod images;
mod loader;
mod modules;
mod request;
mod rocm;
mod signals;
mod spill;
mod state;
mod statics;
mod stock;
mod timer;
mod watchdog;
