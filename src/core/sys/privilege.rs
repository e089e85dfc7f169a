//! Holding a file capability without lending it to the caller.
//!
//! A binary installed with `cap_sys_ptrace=ep` must not let one user into another's process. So
//! it runs with no effective capability, and raises that one only around single calls, for a
//! target that the kernel has just shown the caller could trace were it not for Yama.

use core::sync::atomic::{AtomicBool, Ordering};

use rustix::io::{Errno, Result};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

static SHELVED: AtomicBool = AtomicBool::new(false);

/// Gives up every capability for good, except that CAP_SYS_PTRACE stays available to [`lend`].
pub fn shelve() -> Result<()> {
    let permitted = capabilities(None)?.permitted & CapabilitySet::SYS_PTRACE;
    SHELVED.store(!permitted.is_empty(), Ordering::Relaxed);
    set(CapabilitySet::empty(), permitted)
}

pub fn is_shelved() -> bool {
    SHELVED.load(Ordering::Relaxed)
}

/// Runs `action`, with the shelved capability if there is one and `entitled` holds without it.
pub fn lend<T>(entitled: impl FnOnce() -> bool, action: impl FnOnce() -> Result<T>) -> Result<T> {
    if !is_shelved() {
        return action();
    }
    if !entitled() {
        return Err(Errno::PERM);
    }
    set(CapabilitySet::SYS_PTRACE, CapabilitySet::SYS_PTRACE)?;
    let result = action();
    set(CapabilitySet::empty(), CapabilitySet::SYS_PTRACE).expect("a capability can always be lowered");
    result
}

fn set(effective: CapabilitySet, permitted: CapabilitySet) -> Result<()> {
    set_capabilities(None, CapabilitySets { effective, permitted, inheritable: CapabilitySet::empty() })
}
