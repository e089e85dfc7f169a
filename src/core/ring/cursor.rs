//! Following the ring. The writers never wait for this, so it counts what they overwrite.

use super::Store;
use super::store::{damaged, gone, slot};
use crate::buffer::pages::PageVec;
use crate::error::Result;
use crate::memory::Address;
use rocinject_abi::ring::{self as format, BLANK, Event, Field, LANES, LONGEST_RUN, RING_ORDERS, Slot, Status, Words};

/// How many slots one call reads: few enough to stay in the cache, and to leave time for other processes.
const BATCH: usize = 4096;
/// Each is part of a run, or of a thread that was descheduled in the middle of an event. More than this is damage.
const MAX_HOLES: usize = LANES * LONGEST_RUN as usize + 1024;

pub struct Cursor {
    ring: Address,
    capacity: u64,
    next: u64,
    /// Slots that had been taken but not yet filled.
    holes: PageVec<u64>,
    /// Slots that could not be read, and blanks that could.
    lost: u64,
    blanks: u64,
}

impl Cursor {
    pub fn new(status: &Status) -> Result<Self> {
        let (ring, order) = format::split_ring(status.ring);
        if !RING_ORDERS.contains(&order) {
            return Err(damaged("the ring has no possible size"));
        }
        Ok(Self {
            ring: Address(ring),
            capacity: 1 << order,
            next: status.first,
            holes: PageVec::new(),
            lost: 0,
            blanks: 0,
        })
    }

    /// How many events were overwritten before they were read, given how many `blanks` have been written.
    pub fn lost(&self, blanks: u64) -> u64 {
        // Some that have been read may be newer than that count.
        self.lost.saturating_sub(blanks.saturating_sub(self.blanks))
    }

    /// For a ring that goes on: what had not been written when we looked is not lost.
    pub fn forget_holes(&mut self) {
        self.holes = PageVec::new();
    }

    /// Counts whatever has not been read, up to `head`, as lost.
    pub fn abandon(&mut self, head: u64) {
        self.lose(head.saturating_sub(self.next).saturating_add(self.holes.len() as u64));
        (self.next, self.holes) = (self.next.max(head), PageVec::new());
    }

    /// Passes on some of the events before `head`, each thread's in order. Returns true if there are more.
    pub fn read(&mut self, store: &Store, head: u64, each: &mut dyn FnMut(Event)) -> Result<bool> {
        let oldest = head.saturating_sub(self.capacity);
        self.lose(oldest.saturating_sub(self.next));
        self.next = self.next.max(oldest);
        self.fill_holes(store, oldest, each)?;

        let until_wrap = self.capacity - self.next % self.capacity;
        let count = head.saturating_sub(self.next).min(until_wrap).min(BATCH as u64);
        if count == 0 {
            return Ok(false);
        }
        let mut block = [[0; size_of::<Slot>()]; BATCH];
        let block = &mut block[..count as usize];
        let copied = store.memory.read(self.address(self.next), block.as_flattened_mut());
        // We may have been stopped for any time since `head` was read.
        let [head_now] = store.memory.words(store.at + Field::Head as u64 * 8).map_err(|_| gone())?;
        copied.map_err(|_| damaged("the ring cannot be read"))?;
        for (bytes, position) in block.iter().zip(self.next..head) {
            match format::unseal(position, slot(bytes)) {
                Some(words) => self.pass_on(words, each),
                None if position < head_now.saturating_sub(self.capacity) => self.lose(1),
                None if self.holes.len() < MAX_HOLES => self.holes.push(position)?,
                None => return Err(damaged("the ring does not hold events")),
            }
        }
        self.next += count;
        Ok(self.next < head)
    }

    fn fill_holes(&mut self, store: &Store, oldest: u64, each: &mut dyn FnMut(Event)) -> Result<()> {
        for position in core::mem::take(&mut self.holes).into_each() {
            let mut bytes = [0; size_of::<Slot>()];
            let copied = store.memory.read(self.address(position), &mut bytes).ok();
            match copied.and_then(|()| format::unseal(position, slot(&bytes))) {
                Some(words) => self.pass_on(words, each),
                None if position < oldest => self.lose(1),
                None => self.holes.push(position)?,
            }
        }
        Ok(())
    }

    fn pass_on(&mut self, words: Words, each: &mut dyn FnMut(Event)) {
        match Event::decode(words) {
            Some(event) => each(event),
            None if words == BLANK => self.blanks += 1,
            None => self.lose(1),
        }
    }

    fn address(&self, position: u64) -> Address {
        self.ring + position % self.capacity * size_of::<Slot>() as u64
    }

    fn lose(&mut self, count: u64) {
        self.lost = self.lost.saturating_add(count);
    }
}
