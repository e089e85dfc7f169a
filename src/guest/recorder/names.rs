//! From the SDK's numbers to names in the text. A name is copied there only once it is used.

#![allow(unsafe_code)]

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rocinject_abi::ring::{Domain, Event};
use rocinject_runtime::sys::memory::Zeroable;

use crate::sdk::{self, Sdk};
use crate::store;

/// The SDK numbers kernels from 1, each GPU's apart. A newer one takes the place of one this much older.
const KERNELS: usize = 1 << 20;
const OPERATIONS: usize = 1 << 10;

#[repr(C, align(4096))]
pub struct Names {
    operations: [[AtomicU64; OPERATIONS]; Domain::ALL.len()],
    /// The address of the SDK's own string. Then its position in the text, under the high bits of the id.
    kernels: [[AtomicU64; 2]; KERNELS],
}

// SAFETY: it holds only atomic integers.
unsafe impl Zeroable for Names {}

// SAFETY: zero is a valid atomic integer.
pub static NAMES: Names = unsafe { core::mem::zeroed() };

#[inline(always)]
pub fn of_operation(sdk: &Sdk, domain: Domain, operation: u32) -> u64 {
    let known = NAMES.operations[domain as usize].get(operation as usize);
    let position = known.map(|known| known.load(Acquire)).filter(|&position| store::is_fresh(position));
    position.unwrap_or_else(|| learn(sdk, domain, operation, known))
}

#[cold]
fn learn(sdk: &Sdk, domain: Domain, operation: u32, known: Option<&AtomicU64>) -> u64 {
    let position = sdk.name(domain, operation).map_or(0, store::intern);
    known.inspect(|known| known.store(position, Release));
    position
}

fn entry(id: u64) -> (&'static [AtomicU64; 2], u64) {
    (&NAMES.kernels[id as usize % KERNELS], (id / KERNELS as u64) << Event::NAME_BITS)
}

/// # Safety
///
/// `name` must be a C string that lasts as long as the kernel can be launched.
pub unsafe fn add_kernel(id: u64, name: u64) {
    let ([address, position], tag) = entry(id);
    position.store(tag, Relaxed);
    address.store(name, Release);
}

/// The name that [`of_launched_kernel`] last gave. The kernel may have been unloaded since.
pub fn of_finished_kernel(id: u64) -> u64 {
    let ([_, position], tag) = entry(id);
    Some(position.load(Acquire) ^ tag).filter(|position| position >> Event::NAME_BITS == 0).unwrap_or(0)
}

/// # Safety
///
/// The kernel must be loaded.
pub unsafe fn of_launched_kernel(id: u64) -> u64 {
    let ([address, position], tag) = entry(id);
    let (address, known) = (address.load(Acquire), position.load(Acquire) ^ tag);
    if known >> Event::NAME_BITS != 0 {
        return 0;
    }
    if store::is_fresh(known) {
        return known;
    }
    // SAFETY: the tag shows that the string is this kernel's.
    let fresh = unsafe { sdk::text(address) }.map_or(0, store::intern);
    position.store(fresh | tag, Release);
    fresh
}
