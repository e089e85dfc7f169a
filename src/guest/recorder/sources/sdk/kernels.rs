//! The names of the SDK's kernels. It gives each once, when the kernel is loaded, and afterwards only its number.

#![allow(unsafe_code)]

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use rocinject_abi::ring::Event;
use rocinject_abi::ring::v2::Text;
use rocinject_runtime::sys::memory;

use crate::recording::Recording;
use crate::{os, text};

/// The SDK numbers kernels from 1. Their entries are mapped in chunks, as they are needed.
const CHUNK: usize = 1 << 12;
static CHUNKS: [AtomicU64; 1 << 10] = [const { AtomicU64::new(0) }; _];

/// The address of the SDK's own string. Then its position in the text, under the generation of the recording.
type Entry = [AtomicU64; 2];

fn entry(id: u64) -> Option<&'static Entry> {
    let chunk = CHUNKS.get(id as usize / CHUNK)?;
    if chunk.load(Acquire) == 0 {
        let _ = chunk.compare_exchange(0, memory::map(CHUNK * 2)?, AcqRel, Acquire);
    }
    // SAFETY: the chunk is mapped for good, and holds that many entries.
    Some(unsafe { &*(chunk.load(Acquire) as *const Entry).add(id as usize % CHUNK) })
}

/// # Safety
/// `name` must be a C string that lasts as long as the kernel can be launched.
pub unsafe fn add(id: u64, name: u64) {
    entry(id).inspect(|[address, _]| address.store(name, Release));
}

/// The name that [`name_of_launched`] last gave in this recording, or 0. The kernel may have been unloaded since.
pub fn name_of_finished(recording: Recording, id: u64) -> u64 {
    let known = entry(id).map(|[_, position]| position.load(Acquire) ^ recording.generation() << Event::NAME_BITS);
    known.filter(|position| position >> Event::NAME_BITS == 0).unwrap_or(0)
}

/// # Safety
/// The kernel must be loaded.
pub unsafe fn name_of_launched(recording: Recording, id: u64) -> u64 {
    let known = name_of_finished(recording, id);
    let Some([address, position]) = entry(id).filter(|_| !text::is_fresh(recording, Text::Symbols, known)) else {
        return known;
    };
    // SAFETY: the kernel is loaded, so its string is there.
    let fresh =
        unsafe { os::text(address.load(Acquire)) }.map_or(0, |name| text::intern(recording, Text::Symbols, name));
    position.store(fresh | recording.generation() << Event::NAME_BITS, Release);
    fresh
}
