//! What is known of each stream. A launch gives only its handle, and a record only its GPU and its index.

use core::sync::atomic::Ordering::Relaxed;

use rocinject_abi::ring::{Event, mix};

use crate::recording::{Recording, StreamCells};

const PROBES: usize = 8;
/// Set in a place that a record has given.
const IS_KNOWN: u64 = 1 << 63;
/// Set in the queue of an open event whose stream has had no record yet.
const PROVISIONAL: u32 = 1 << 23;

#[derive(Clone, Copy)]
pub struct Stream {
    pub index: usize,
    cells: &'static StreamCells,
}

impl Stream {
    /// `key` is not 0. In a full table a stream takes the entry of an older one, which has probably been destroyed.
    pub fn of(recording: Recording, key: u64) -> Self {
        let candidates = (0..PROBES).map(|probe| Self::at(recording, (mix(key, 0) as usize).wrapping_add(probe)));
        let mut oldest = Self::at(recording, mix(key, 0) as usize);
        for stream in candidates {
            let cell = &stream.cells.key;
            if cell.load(Relaxed) == key || cell.compare_exchange(0, key, Relaxed, Relaxed).is_ok() {
                return stream;
            }
            if stream.cells.last_launched.load(Relaxed) < oldest.cells.last_launched.load(Relaxed) {
                oldest = stream;
            }
        }
        oldest.cells.key.store(key, Relaxed);
        oldest.cells.place.store(0, Relaxed);
        oldest.note_flush();
        oldest
    }

    pub fn at(recording: Recording, index: usize) -> Self {
        let table = &recording.tables().streams;
        Self { index: index % table.len(), cells: &table[index % table.len()] }
    }

    /// The GPU and the queue for an event that is launched on it.
    pub fn place(self) -> (u16, u32) {
        match self.cells.place.load(Relaxed) {
            0 => (Event::UNKNOWN_GPU, PROVISIONAL | self.index as u32),
            place => ((place >> 32) as u16, place as u32),
        }
    }

    pub fn note_launch(self, launched: u64) {
        self.cells.last_launched.store(launched, Relaxed);
        if self.unflushed_since().is_none() {
            self.cells.unflushed_since.store(launched, Relaxed);
        }
    }

    /// A graph's branches run elsewhere, and say nothing of what came before it.
    pub fn note_record(self, event: &Event, is_in_order: bool) {
        if is_in_order || self.cells.place.load(Relaxed) == 0 {
            self.cells.place.store(IS_KNOWN | u64::from(event.gpu) << 32 | u64::from(event.queue), Relaxed);
        }
        if is_in_order {
            self.cells.last_reported.store(event.launched, Relaxed);
        }
        if self.cells.last_launched.load(Relaxed) == event.launched {
            self.note_flush();
        }
    }

    pub fn note_flush(self) {
        self.cells.unflushed_since.store(0, Relaxed);
    }

    /// The time of the first launch that nothing is known to have flushed.
    pub fn unflushed_since(self) -> Option<u64> {
        Some(self.cells.unflushed_since.load(Relaxed)).filter(|&time| time != 0)
    }

    /// When the latest work that has been reported was launched.
    pub fn last_reported(self) -> u64 {
        self.cells.last_reported.load(Relaxed)
    }
}
