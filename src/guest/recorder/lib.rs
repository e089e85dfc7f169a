//! The recorder: a tool for rocprofiler-sdk that runs inside the target. The command embeds it.
//!
//! ```text
//! job's threads     SDK -> callbacks -> store      one sealed slot for each event
//! its own thread    control                        starts, stops, keeps the deadline
//! rocinject         reads and writes the ring      with no thread stopped
//! ```
//!
//! It has no dependency, allocator or thread-local variable, so one build loads under any C library.

#![no_std]

mod callbacks;
mod contexts;
mod control;
mod hip;
mod lanes;
mod names;
mod sdk;
mod store;
mod timers;
mod tool;

use core::sync::atomic::Ordering::{Relaxed, Release};

use rocinject_abi::ring::{Field, Flaw, LoadMethod, MAGIC};
use rocinject_runtime::once::Once;

use crate::contexts::Contexts;
use crate::sdk::Sdk;

/// What is settled while the SDK starts. A forked child keeps it.
struct Setup {
    way: LoadMethod,
    contexts: Contexts,
}

static SETUP: Once<Setup> = Once::new();

impl Setup {
    fn new(sdk: &Sdk, way: LoadMethod) -> Option<Self> {
        if way == LoadMethod::Late {
            callbacks::IS_OURS.create()?;
        }
        sdk.learn_gpus();
        Some(Self { way, contexts: Contexts::new(sdk, way)? })
    }
}

/// Fills in the header's first words.
fn announce(way: LoadMethod, flaw: Option<Flaw>) {
    store::field(Field::Method).store(way as u64, Relaxed);
    store::field(Field::Flaw).store(flaw.map_or(0, |flaw| flaw as u64), Relaxed);
    store::field(Field::Magic).store(MAGIC, Release);
}
