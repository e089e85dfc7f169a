//! Where events come from, and which source gives each domain.
//!
//! | Source | Gives |
//! |---|---|
//! | `hip` | HIP's calls, kernels and copies, through the hook of each copy of HIP |
//! | `slots` | Our place in those hooks, and in that of `libroctx64`, which gives ranges |
//! | `imports` | RCCL's calls and the ranges of the SDK's ROCTx library, through their callers' GOT entries |
//! | `sdk` | HSA's calls and the like, and everything in a process that has no hook |

mod hip;
mod hook;
mod imports;
mod loader;
#[cfg(feature = "sdk")]
pub mod sdk;
mod slots;

use rocinject_abi::ring::Domain;
use rocinject_abi::ring::v2::Field;
use rocinject_runtime::sys::time::{self, MILLISECOND};

pub use self::loader::{after_fork_in_parent, before_fork};
#[cfg(feature = "sdk")]
pub use self::slots::has_usable_hip;
pub use self::slots::{Trigger, disarm, is_armed};
use crate::header;
use crate::recording::Recording;

const FROM_HIP: u64 = Domain::Kernel.bit() | Domain::Copy.bit() | Domain::Hip.bit() | Domain::HipCompiler.bit();
const FROM_HOOKS: u64 = FROM_HIP | Domain::Marker.bit() | Domain::Rccl.bit();
/// Patching holds up the job's `dlopen` while it reads the relocations of every library.
const PATCH_EVERY: u64 = 100 * MILLISECOND;
const MOST_DOUBLINGS: u32 = 7;
/// Time for a graph launch that began before the hook was set to get past its question.
const SETTLE: u64 = 20 * MILLISECOND;

/// The sources of one recording. Once started, each runs until it ends, so that pushes and pops stay paired.
#[derive(Default)]
pub struct Sources {
    hooked: u64,
    from_sdk: u64,
    next_patch: u64,
    /// How often in a row an import could not be patched yet. One that is never called stays so.
    patch_retries: u32,
    /// The loader's count of changes when the slots were last taken, and when the imports were last patched.
    slots_seen: u64,
    imports_seen: u64,
}

impl Sources {
    /// The domains that this process can give.
    pub fn offered() -> u64 {
        FROM_HOOKS | header::get(Field::SdkDomains)
    }

    /// Starts what `domains` need, and follows the loader. Returns false if another tool has taken a hook from us.
    pub fn update(&mut self, domains: u64, now: u64) -> bool {
        #[cfg(feature = "sdk")]
        if domains & header::get(Field::SdkDomains) & !(self.hooked | self.from_sdk) != 0 {
            let uses_hooks = self.hooked != 0 || has_usable_hip();
            self.from_sdk |= sdk::start(domains & !self.from_sdk & if uses_hooks { !FROM_HOOKS } else { !0 });
            header::set(Field::FromSdk, self.from_sdk);
        }
        let added = domains & FROM_HOOKS & !(self.hooked | self.from_sdk);
        if added != 0 {
            *self = Self { hooked: self.hooked | added, from_sdk: self.from_sdk, ..Self::default() };
        }
        if self.hooked == 0 {
            return true;
        }
        let is_in_place = loader::exclusively(|| self.look(now));
        if added & FROM_HIP != 0 && slots::has_fragile_graphs() {
            time::sleep(SETTLE);
        }
        is_in_place.unwrap_or(true)
    }

    fn look(&mut self, now: u64) -> bool {
        let (wants_ranges, changes) = (self.hooked & Domain::Marker.bit() != 0, loader::changes());
        let is_in_place = slots::are_in_place();
        // Before the first look, we are in a slot only to hear of the first call, and losing it loses nothing.
        if !is_in_place && self.slots_seen != 0 {
            return false;
        }
        if self.slots_seen != changes {
            hip::learn_gpus();
            slots::take_all(self.hooked & FROM_HIP != 0, wants_ranges);
            self.slots_seen = changes;
        }
        if self.imports_seen != changes && now >= self.next_patch {
            let is_complete = imports::patch_all(self.hooked & Domain::Rccl.bit() != 0, wants_ranges);
            self.imports_seen = if is_complete { changes } else { 0 };
            self.next_patch = now + (PATCH_EVERY << self.patch_retries);
            self.patch_retries = if is_complete { 0 } else { (self.patch_retries + 1).min(MOST_DOUBLINGS) };
        }
        true
    }

    /// Leaves every slot and GOT entry as it was. In a process that is exiting, the SDK may be gone already.
    pub fn stop(&mut self, is_exiting: bool) {
        while loader::exclusively(|| (slots::leave_all(), imports::restore_all())).is_none() {}
        #[cfg(feature = "sdk")]
        if self.from_sdk != 0 && !is_exiting {
            sdk::stop();
        }
        #[cfg(not(feature = "sdk"))]
        let _ = is_exiting;
        *self = Self::default();
    }
}

/// For a launched process, as it loads a library. Returns whether `trigger` has been set.
///
/// Until `trigger` is called off, we stay in the slots only to call it. After that a recording takes each new copy
/// at once, without waiting for its next look.
pub fn library_loaded(trigger: Option<Trigger>) -> bool {
    let awaits = |domains| Recording::current().is_some_and(|recording| recording.awaits(domains));
    let take = || match trigger {
        _ if !loader::is_news() => false,
        Some(trigger) if slots::has_usable_hip() => {
            slots::arm(trigger, true);
            slots::take_all(true, true);
            true
        }
        _ => {
            slots::take_all(awaits(FROM_HIP), awaits(Domain::Marker.bit()));
            false
        }
    };
    loader::exclusively(take).unwrap_or(false)
}

/// Undoes the parent's recording. With a trigger we stay in HIP's slots, to hear of the child's first call.
pub fn after_fork_in_child(trigger: Option<Trigger>) {
    loader::after_fork_in_child();
    imports::restore_in_child();
    slots::reset_in_child(trigger.is_some());
    match trigger {
        // A data loader's worker marks ranges without ever using the GPU.
        Some(trigger) => slots::arm(trigger, false),
        None => disarm(),
    }
}
