//! Writing the format. Nothing here locks, allocates, makes a system call or waits for the reader.

#![allow(unsafe_code)]

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rocinject_abi::ring::{self, Event, Field, HEADER_WORDS, NOWHERE, OPEN_ON_GPU, OPEN_ON_HOST, OPEN_SLOTS, Slot};
use rocinject_abi::ring::{LONGEST_NAME, RING_ORDERS, TEXT_WORDS, Words};
use rocinject_runtime::sys::memory::{self, Zeroable};

/// How many slots of the table of open events one key may take.
const PROBES: usize = 16;

pub type Cells = [AtomicU64; 8];

#[repr(C, align(4096))]
pub struct Store {
    header: [AtomicU64; HEADER_WORDS],
    open: [Cells; OPEN_SLOTS],
    text: [AtomicU64; TEXT_WORDS],
    // The format ends here.
    /// The position of a recent name, by its digest.
    recent: [AtomicU64; 1 << 14],
    /// The ring of each order that has been used.
    rings: [AtomicU64; *RING_ORDERS.end() as usize + 1],
    /// The ring that events go to, or 0.
    current: AtomicU64,
}

// SAFETY: it holds only atomic integers.
unsafe impl Zeroable for Store {}

#[unsafe(export_name = "rocinject_recorder")]
// SAFETY: zero is a valid atomic integer.
pub static STORE: Store = unsafe { core::mem::zeroed() };

pub fn field(field: Field) -> &'static AtomicU64 {
    &STORE.header[field as usize]
}

pub fn slot(field: Field) -> &'static Cells {
    &STORE.header.as_chunks().0[field as usize / 8]
}

#[inline(always)]
pub fn load(cells: &Cells) -> Slot {
    core::array::from_fn(|index| cells[index].load(Relaxed))
}

#[inline(always)]
pub fn put(cells: &Cells, slot: Slot) {
    cells.iter().zip(slot).for_each(|(cell, word)| cell.store(word, Release));
}

#[inline(always)]
fn prefetch(cells: &Cells) {
    // SAFETY: it is only a hint, and does nothing on a CPU that does not know it.
    unsafe { core::arch::asm!("prefetchw [{}]", in(reg) cells, options(nostack, preserves_flags, readonly)) };
}

pub fn count(counter: Field) {
    field(counter).fetch_add(1, Relaxed);
}

/// An address and an order, as the status has them.
#[derive(Clone, Copy)]
pub struct Ring(u64);

impl Ring {
    /// `None` unless a recording is running.
    #[inline(always)]
    pub fn current() -> Option<Self> {
        Some(Self(STORE.current.load(Acquire))).filter(|ring| ring.0 != 0)
    }

    /// A ring whose pages are all there, so that no thread of the job takes their faults.
    pub fn prepare(order: u64) -> Option<Self> {
        let known = STORE.rings.get(order as usize)?;
        if known.load(Relaxed) == 0 {
            known.store(memory::map(8 << order)? | order, Relaxed);
        }
        let ring = Self(known.load(Relaxed));
        memory::wipe_on_fork(ring.slots());
        ring.slots().iter().step_by(64).for_each(|cells| cells[0].store(0, Relaxed));
        Some(ring)
    }

    pub fn word(self) -> u64 {
        self.0
    }

    /// Forgets what the last recording left open, and lets events in.
    pub fn open(self) {
        let keys = STORE.open.iter().map(|cells| &cells[Event::KEY]);
        keys.filter(|key| key.load(Relaxed) != 0).for_each(|key| key.store(0, Relaxed));
        [Field::Dropped, Field::Untracked, Field::Blanks]
            .into_iter()
            .for_each(|counter| field(counter).store(0, Relaxed));
        STORE.current.store(self.0, Release);
    }

    pub fn close() {
        STORE.current.store(0, Release);
    }

    pub fn discard(self) {
        memory::discard(self.slots());
    }

    #[inline(always)]
    pub fn push(self, event: &Event) {
        self.fill(self.take(1), event.encode());
    }

    /// The first of `count` positions. A full ring loses its oldest events, which the reader can tell from the head.
    #[inline(always)]
    pub fn take(self, count: u64) -> u64 {
        let first = field(Field::Head).fetch_add(count, Relaxed);
        // The ring is larger than the cache, and the locked instruction after each event would wait for its miss.
        (first + 1..first + count).filter_map(|position| self.slot(position)).for_each(prefetch);
        first
    }

    #[inline(always)]
    pub fn fill(self, position: u64, words: Words) {
        self.slot(position).into_iter().for_each(|cells| put(cells, ring::seal(position, words)));
    }

    #[inline(always)]
    fn slot(self, position: u64) -> Option<&'static Cells> {
        self.slots().get(position as usize & (self.slots().len() - 1))
    }

    #[inline(always)]
    fn slots(self) -> &'static [Cells] {
        let (address, order) = ring::split_ring(self.0);
        // SAFETY: only `prepare` makes such a word, and no reader writes where it is kept.
        unsafe { memory::slots(address, 1 << order) }
    }
}

/// Where an event that has begun is noted until it ends. It is apart from the ring, so that a thread
/// that polls in a hung job cannot push out what the others are waiting in.
#[derive(Clone, Copy)]
pub struct Place {
    table: &'static [Cells],
    hint: u64,
    key: u64,
}

impl Place {
    /// With the same `hint` each time, a thread keeps to one cache line.
    #[inline(always)]
    pub fn on_host(hint: u64, key: u64) -> Self {
        Self { table: &STORE.open[..OPEN_ON_HOST], hint: ring::mix(hint, 0), key: key | 1 << 63 }
    }

    #[inline(always)]
    pub fn on_gpu(key: u64) -> Self {
        Self { table: &STORE.open[OPEN_ON_HOST..][..OPEN_ON_GPU], hint: key, key: key | 1 << 63 }
    }

    /// Counts the event under `if_full` if there is no room for it.
    #[inline(always)]
    pub fn begin(self, event: &Event, if_full: Field) {
        let claims = |cells: &&Cells| cells[Event::KEY].compare_exchange(0, self.key, Acquire, Relaxed).is_ok();
        match self.candidates().find(claims) {
            Some(cells) => put(cells, ring::seal(NOWHERE, Event { end: self.key, ..*event }.encode())),
            None => count(if_full),
        }
    }

    /// What [`Self::begin`] noted.
    #[inline(always)]
    pub fn end(self) -> Option<Event> {
        let cells = self.candidates().find(|cells| cells[Event::KEY].load(Acquire) == self.key)?;
        let [words @ .., _] = load(cells);
        cells[Event::KEY].store(0, Release);
        Event::decode(words)
    }

    #[inline(always)]
    fn candidates(self) -> impl Iterator<Item = &'static Cells> {
        let index = move |probe| (self.hint as usize).wrapping_add(probe) & (self.table.len() - 1);
        (0..PROBES).filter_map(move |probe| self.table.get(index(probe)))
    }
}

pub fn is_gpu_work_open() -> bool {
    STORE.open[OPEN_ON_HOST..].iter().any(|cells| cells[Event::KEY].load(Relaxed) != 0)
}

/// Whether the name at `position` will outlast the events that are given it now. The text is a ring
/// too, so that a marker with a new text at each step cannot use it up.
#[inline(always)]
pub fn is_fresh(position: u64) -> bool {
    position != 0 && field(Field::TextHead).load(Relaxed).wrapping_sub(position) < TEXT_WORDS as u64 / 2
}

/// The position of `name` in the text, where it is put unless it was there lately.
pub fn intern(name: &[u8]) -> u64 {
    let word = |position: u64| &STORE.text[position as usize % TEXT_WORDS];
    let kept = name.get(..LONGEST_NAME).unwrap_or(name);
    let digest = ring::digest(name.len() as u64, kept);
    let recent = &STORE.recent[digest as usize % STORE.recent.len()];
    let position = recent.load(Acquire);
    if is_fresh(position) && word(position).load(Relaxed) == ring::mix(position, digest) {
        return position;
    }
    let position = field(Field::TextHead).fetch_add(2 + kept.len().div_ceil(8) as u64, Relaxed) + 1;
    let words = [ring::mix(position, digest), name.len() as u64].into_iter().chain(ring::text_words(kept));
    words.zip(position..).for_each(|(value, at)| word(at).store(value, Relaxed));
    recent.store(position, Release);
    position
}
