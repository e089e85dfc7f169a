//! A copy of a recording, taken at once, so that a slow output cannot let the job overwrite what is still unread.

use std::ops::Range;

use rocinject_core::error;
use rocinject_core::error::Result;
use rocinject_core::memory::{Address, Source};
use rocinject_core::process::Process;
use rocinject_core::process::cgroup::Groups;
use rocinject_core::process::room::Rooms;
use rocinject_core::ring::Store;
use rocinject_profile::model::Map;
use rustix::io;
use rustix::process::getpid;

const PAGE: usize = rocinject_core::sys::PAGE as usize;
const BLOCK: usize = 64 * PAGE;

/// It is read by the target's addresses. Pages that held only zeros are not kept.
#[derive(Default)]
pub struct Snapshot(Map<u64, Box<[u8]>>);

impl Snapshot {
    /// Copies the events at `positions`, and all else that a reader needs. `None` if we have no room for that:
    /// under `srun` or `docker exec`, our memory counts against the job's limit.
    pub fn take(store: &Store, positions: Range<u64>) -> Result<Option<Self>> {
        let layout = store.layout;
        let wraps_at = positions.start.saturating_add(layout.capacity() - positions.start % layout.capacity());
        let slots = |first: u64, end: u64| {
            let start = layout.slot_address(first);
            start..start + 64 * end.saturating_sub(first)
        };
        let [on_host, on_gpu] = layout.open_tables();
        // The oldest events are overwritten first. The totals come last, and so show which were.
        let parts = [
            slots(positions.start, positions.end.min(wraps_at)),
            on_host,
            on_gpu,
            slots(wraps_at, positions.end),
            layout.text(),
            layout.totals_address()..layout.totals_address() + PAGE as u64,
        ];
        if !has_room(parts.iter().map(|part| part.end.0.wrapping_sub(part.start.0)).sum()) {
            return Ok(None);
        }
        let mut snapshot = Self::default();
        for part in parts {
            snapshot.copy(store.memory, part).map_err(|_| error!(RecorderDamaged, "its ring cannot be read"))?;
        }
        Ok(Some(snapshot))
    }

    fn copy(&mut self, memory: &dyn Source, part: Range<Address>) -> io::Result<()> {
        let (start, end) =
            (part.start.align_down(PAGE as u64).0, (part.end + (PAGE as u64 - 1)).align_down(PAGE as u64).0);
        let mut block = vec![0; BLOCK];
        for at in (start..end).step_by(BLOCK) {
            let block = &mut block[..BLOCK.min((end - at) as usize)];
            memory.read(Address(at), block)?;
            for (page, address) in block.chunks(PAGE).zip((at..end).step_by(PAGE)) {
                // A full ring ends in the page where it begins. The first copy of that page has the oldest events.
                if page.as_chunks().0.iter().any(|&bytes| u128::from_ne_bytes(bytes) != 0) {
                    self.0.entry(address).or_insert_with(|| page.into());
                }
            }
        }
        Ok(())
    }
}

impl Source for Snapshot {
    fn read(&self, mut at: Address, mut buffer: &mut [u8]) -> io::Result<()> {
        while !buffer.is_empty() {
            let offset = at.0 as usize % PAGE;
            let (piece, rest) = buffer.split_at_mut(buffer.len().min(PAGE - offset));
            match self.0.get(&at.align_down(PAGE as u64).0) {
                Some(page) => piece.copy_from_slice(&page[offset..][..piece.len()]),
                None => piece.fill(0),
            }
            at = at + piece.len() as u64;
            buffer = rest;
        }
        Ok(())
    }
}

fn has_room(bytes: u64) -> bool {
    Process::open(getpid()).is_ok_and(|ours| {
        let limits = [Rooms::resident(&Groups::of(&ours)), Rooms::mapped(&ours)];
        limits.iter().filter_map(Rooms::tightest).all(|room| bytes <= room.left / 2)
    })
}
