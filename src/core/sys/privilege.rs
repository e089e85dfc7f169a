//! Holding a file capability without passing it on to the caller.
//!
//! A binary installed with `cap_sys_ptrace=ep` must not let one user into another's process. So
//! it runs with no effective capability, and raises that one only around single calls, for a
//! target that the kernel has just shown the caller could trace were it not for Yama.

use core::sync::atomic::{AtomicBool, Ordering};

use rustix::io::{Errno, Result};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

static HAS_FILE_CAPABILITY: AtomicBool = AtomicBool::new(false);

/// Gives up every capability for good, except that CAP_SYS_PTRACE stays available to [`with_capability`].
pub fn drop_effective() -> Result<()> {
    let permitted = capabilities(None)?.permitted & CapabilitySet::SYS_PTRACE;
    HAS_FILE_CAPABILITY.store(!permitted.is_empty(), Ordering::Relaxed);
    set(CapabilitySet::empty(), permitted)
}

pub fn has_file_capability() -> bool {
    HAS_FILE_CAPABILITY.load(Ordering::Relaxed)
}

/// Runs `action`, with the file capability if there is one and `entitled` holds without it.
pub fn with_capability<T>(entitled: impl FnOnce() -> bool, action: impl FnOnce() -> Result<T>) -> Result<T> {
    if !has_file_capability() {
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
