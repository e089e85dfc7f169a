//! Following the ring. The writers never wait for this, so it counts what they overwrite.

use rocinject_abi::ring::{self as format, BLANK, Event, LANES, LONGEST_RUN, Slot, Words};

use super::header::damaged;
use super::store::{Store, slot};
use crate::buffer::pages::{Bytes, PageVec};
use crate::error::Result;

const SLOT: usize = size_of::<Slot>();
/// How many slots one call reads: few enough to stay in the cache, and to leave time for other processes.
const BATCH: u64 = 2048;
/// Each is part of a run, or of a thread that was descheduled in the middle of an event. More than this is damage.
const MAX_HOLES: usize = LANES * LONGEST_RUN as usize + 1024;

pub struct Cursor {
    next: u64,
    /// Slots that had been taken but not yet filled, in order.
    holes: PageVec<u64>,
    /// Slots that could not be read, and blanks that could.
    lost: u64,
    blanks: u64,
    buffer: Bytes,
}

impl Cursor {
    pub fn new(first: u64) -> Result<Self> {
        let mut buffer = Bytes::new();
        buffer.extend_zeroed(BATCH as usize * SLOT)?;
        Ok(Self { next: first, holes: PageVec::new(), lost: 0, blanks: 0, buffer })
    }

    /// How many events were overwritten before they were read, given how many `blanks` have been written.
    pub fn lost(&self, blanks: u64) -> u64 {
        // Some that have been read may be newer than that count.
        self.lost.saturating_sub(blanks.saturating_sub(self.blanks))
    }

    /// For a ring that goes on, or whose writers have died: what was never written is not lost.
    pub fn forget_holes(&mut self) {
        self.holes = PageVec::new();
    }

    /// Counts whatever has not been read, up to `end`, as lost.
    pub fn abandon(&mut self, end: u64) {
        self.lose(end.saturating_sub(self.next).saturating_add(self.holes.len() as u64));
        self.next = self.next.max(end);
        self.forget_holes();
    }

    /// Passes on some of the events before `end`, each thread's in order. Returns true if there are more.
    pub fn read(&mut self, store: &Store, end: u64, each: &mut impl FnMut(Event)) -> Result<bool> {
        let capacity = store.layout.capacity();
        let oldest = end.saturating_sub(capacity);
        self.lose(oldest.saturating_sub(self.next));
        self.next = self.next.max(oldest);

        let holes = core::mem::take(&mut self.holes);
        for run in holes.chunk_by(|hole, next| *next == hole + 1 && next % LONGEST_RUN != 0) {
            self.read_run(store, run[0], run.len() as u64, each)?;
        }
        let count = end.saturating_sub(self.next).min(capacity - self.next % capacity).min(BATCH);
        if count > 0 {
            self.read_run(store, self.next, count, each)?;
            self.next += count;
        }
        Ok(self.next < end)
    }

    /// The slots must not wrap around the ring's end.
    fn read_run(&mut self, store: &Store, first: u64, count: u64, each: &mut impl FnMut(Event)) -> Result<()> {
        let copied = store.memory.read(store.layout.slot_address(first), &mut self.buffer[..count as usize * SLOT]);
        // We may have been stopped for any time since the head was last read.
        let oldest = store.totals()?.head.saturating_sub(store.layout.capacity());
        copied.map_err(|_| damaged("the ring cannot be read"))?;
        for (index, position) in (first..first + count).enumerate() {
            match format::unseal(position, slot(&self.buffer.as_chunks().0[index])) {
                Some(words) => self.pass_on(words, each),
                None if position < oldest => self.lose(1),
                None if self.holes.len() < MAX_HOLES => self.holes.push(position)?,
                None => return Err(damaged("the ring does not hold events")),
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn pass_on(&mut self, words: Words, each: &mut impl FnMut(Event)) {
        match Event::decode(words) {
            Some(event) => each(event),
            None if words == BLANK => self.blanks += 1,
            None => self.lose(1),
        }
    }

    fn lose(&mut self, count: u64) {
        self.lost = self.lost.saturating_add(count);
    }
}
