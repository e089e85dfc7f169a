//! The recorder: a library that runs inside the target, and writes its events to a ring. The command embeds it.
//!
//! ```text
//! job's threads    sources -> threads, ranges, launches -> ring    one sealed slot for each event
//! its own thread   control -> windows, session                     starts, stops, keeps the deadlines
//! rocinject        copies the header and the mapping               with no thread stopped
//! ```
//!
//! It is built twice. The usual build uses only the hooks of HIP and ROCTx. With the feature `sdk` it is also a tool
//! for rocprofiler-sdk, which ROCm would start on seeing it in any process.
//!
//! It has no allocator, thread-local variable or needed library, so one build loads under any C library.

#![no_std]

mod cgroup;
mod clock;
mod control;
mod entry;
mod graphs;
mod header;
mod launches;
mod mapping;
mod os;
mod ranges;
mod recording;
mod ring;
#[cfg(feature = "sdk")]
mod sdk_tool;
mod session;
mod sources;
mod streams;
mod text;
mod threads;
mod windows;
