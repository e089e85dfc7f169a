//! The recorder: a tool for rocprofiler-sdk that runs inside the target. The command embeds it.
//!
//! ```text
//! job's threads     SDK -> callbacks -> store      one sealed slot for each event
//! its own thread    control                        starts, stops, keeps the deadline
//! rocinject         reads and writes `format`      with no thread stopped
//! ```
//!
//! It has no dependency, allocator or thread-local variable, so one build loads under any C library.

#![no_std]

mod callbacks;
mod control;
#[allow(dead_code, reason = "the reader uses the other half")]
mod format;
mod hip;
mod lanes;
mod libc;
mod names;
mod once;
mod os;
mod sdk;
mod store;
mod timers;
mod tool;

use core::sync::atomic::Ordering::{Relaxed, Release};

use crate::format::{Domain, Field, Flaw, MAGIC, Way};
use crate::once::Once;
use crate::sdk::{Context, Sdk};

/// What is settled while the SDK starts. A forked child keeps it.
struct Setup {
    way: Way,
    /// One for each domain, so that every recording can choose its own.
    contexts: [Option<Context>; Domain::ALL.len()],
}

static SETUP: Once<Setup> = Once::new();

impl Setup {
    fn new(sdk: &Sdk, way: Way) -> Option<Self> {
        let is_late = way == Way::Late;
        if is_late {
            callbacks::IS_OURS.create()?;
        } else {
            sdk.start(sdk.context(sdk::CODE_OBJECTS, &[sdk::KERNEL_SYMBOL], callbacks::kernel_symbol, 0)?);
        }
        sdk.learn_gpus();
        let context = |domain| match domain {
            Domain::Kernel if is_late => {
                let (operations, count) = hip::launch_operations(sdk);
                let operations = operations.get(..count).filter(|operations| !operations.is_empty())?;
                sdk.context(sdk::kind(Domain::Hip), operations, timers::launch, 0)
            }
            Domain::Kernel => sdk.context(sdk::kind(domain), &[], callbacks::dispatch, 0),
            Domain::Copy => sdk.context(sdk::kind(domain), &[], callbacks::copy, 0),
            Domain::Marker => sdk.context(sdk::kind(domain), &[], callbacks::marker, 0),
            _ => sdk.context(sdk::kind(domain), &[], callbacks::call, domain as usize),
        };
        let contexts = core::array::from_fn(|number| context(Domain::of(number as u64)?));
        sdk.start(sdk.context(sdk::RUNTIMES, &[], callbacks::runtime, 0)?).then_some(Self { way, contexts })
    }

    fn context(&self, domain: Domain) -> Option<Context> {
        self.contexts[domain as usize]
    }
}

/// Fills in the header's first words.
fn announce(way: Way, flaw: Option<Flaw>) {
    store::field(Field::Way).store(way as u64, Relaxed);
    store::field(Field::Flaw).store(flaw.map_or(0, |flaw| flaw as u64), Relaxed);
    store::field(Field::Magic).store(MAGIC, Release);
}
