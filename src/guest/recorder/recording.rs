//! The recording that is running, and typed views of its mapping.

#![allow(unsafe_code)]

use core::ops::Range;
use core::slice;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rocinject_abi::ring::v2::{Counter, Layout, TOTAL_WORDS, Total};
use rocinject_abi::ring::{Domain, Event, split_ring};
use rocinject_runtime::sys::memory::{self, Zeroable};

use crate::header::{self, Cells};
use crate::mapping;

pub const HOST_SLOTS: usize = 1 << 12;
const MOST_GPU_SLOTS: usize = 1 << 15;

/// What the job's threads go by. A forked child gets it as zeros, even if no fork handler runs.
#[repr(C, align(4096))]
struct Live {
    /// As [`Recording::word`], or 0 while no window is open.
    mapping: AtomicU64,
    /// The domains in which new events may begin.
    wanted: AtomicU64,
    /// The same, with those of windows that are draining.
    awaited: AtomicU64,
    forces_graphs: AtomicU64,
}

// SAFETY: it holds only atomic integers.
unsafe impl Zeroable for Live {}

// SAFETY: zero is a valid atomic integer.
static LIVE: Live = unsafe { core::mem::zeroed() };
/// Changes each time that the tables of open events start empty.
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// The part of the mapping that no reader uses. Each table belongs to the module that its comment names.
#[repr(C, align(64))]
pub struct Tables {
    /// `graphs`: kernels that wait until their names can be trusted, and how many have been added and removed.
    pub staged: [Cells; 1 << 14],
    pub staged_added: Line,
    pub staged_removed: Line,
    /// `text`: how many words of each part have been taken, and recent names by their digest and by a number.
    pub text_heads: [Line; 2],
    pub recent_names: [AtomicU64; 1 << 14],
    pub numbered_names: [AtomicU64; 1 << 12],
    /// `threads`: a bit for each of the host's open slots that has an owner.
    pub claims: [AtomicU64; HOST_SLOTS / 64],
    /// `ranges`: where each open range's whole name is.
    pub range_names: [AtomicU64; HOST_SLOTS],
    /// `launches`: the id and the progress of each of the GPU's open slots, and the slots of other tools' ids.
    pub launches: [[AtomicU64; 2]; MOST_GPU_SLOTS],
    pub aliases: [AtomicU64; 1 << 14],
    pub streams: [StreamCells; 512],
}

/// A counter with a cache line to itself.
#[repr(align(64))]
pub struct Line(pub AtomicU64);

/// See `streams`.
#[repr(align(64))]
pub struct StreamCells {
    pub key: AtomicU64,
    pub place: AtomicU64,
    pub unflushed_since: AtomicU64,
    pub last_launched: AtomicU64,
    pub last_reported: AtomicU64,
}

const _: () = assert!(size_of::<Tables>() <= Layout::PRIVATE_WORDS * 8);

#[derive(Clone, Copy)]
pub struct Recording {
    address: usize,
    pub layout: Layout,
    order: u64,
}

impl Recording {
    /// The recording before this one must have been closed.
    pub fn create(order: u64, may_share: bool) -> Option<Self> {
        let layout = Layout::new(order)?;
        let recording = Self { address: mapping::create(layout.bytes(), may_share)?, layout, order };
        // So that no thread of the job takes the ring's page faults.
        recording.words(layout.ring()).iter().step_by(memory::PAGE / 8).for_each(|word| word.store(0, Relaxed));
        memory::wipe_on_fork(&LIVE);
        Some(recording)
    }

    /// `None` unless a window is open.
    #[inline(always)]
    pub fn current() -> Option<Self> {
        let (address, order) = split_ring(LIVE.mapping.load(Acquire));
        Some(Self { address: address as usize, layout: Layout::new(order)?, order })
    }

    /// The address and the order, as a status has them.
    pub fn word(self) -> u64 {
        self.address as u64 | self.order
    }

    /// Forgets what was open when it last closed, and shows it to the job's threads.
    pub fn open(self) {
        if self.total(Total::Head).load(Relaxed) | self.total(Total::HostOpenUsed).load(Relaxed) != 0
            || self.total(Total::GpuOpenNext).load(Relaxed) != 0
        {
            let open = self.host_open().iter().chain(self.gpu_open());
            open.for_each(|cells| header::clear(slice::from_ref(&cells[Event::KEY])));
            header::clear(&self.tables().claims);
        }
        GENERATION.fetch_add(1, Release);
        LIVE.mapping.store(self.word(), Release);
    }

    /// From here on the ring and the open events stay as they are.
    pub fn close() {
        LIVE.mapping.store(0, Release);
        Self::want(0, 0, false);
    }

    pub fn want(wanted: u64, awaited: u64, forces_graphs: bool) {
        let pairs = [(&LIVE.awaited, awaited), (&LIVE.forces_graphs, forces_graphs.into()), (&LIVE.wanted, wanted)];
        // A needless store would take the cache line from every thread of the job.
        pairs
            .iter()
            .filter(|(cell, value)| cell.load(Relaxed) != *value)
            .for_each(|(cell, value)| cell.store(*value, Release));
    }

    #[inline(always)]
    pub fn wants(self, domain: Domain) -> bool {
        LIVE.wanted.load(Relaxed) & domain.bit() != 0
    }

    /// Whether events of any of these domains may still end.
    #[inline(always)]
    pub fn awaits(self, domains: u64) -> bool {
        LIVE.awaited.load(Relaxed) & domains != 0
    }

    pub fn forces_graphs(self) -> bool {
        LIVE.forces_graphs.load(Relaxed) != 0
    }

    #[inline(always)]
    pub fn generation(self) -> u64 {
        GENERATION.load(Relaxed)
    }

    #[inline(always)]
    pub fn total(self, total: Total) -> &'static AtomicU64 {
        self.total_at(total, 0)
    }

    /// A word of a total that is an array.
    #[inline(always)]
    pub fn total_at(self, total: Total, index: usize) -> &'static AtomicU64 {
        &self.words(0..TOTAL_WORDS)[(total as usize + index) % TOTAL_WORDS]
    }

    pub fn count(self, counter: Counter, count: u64) {
        self.total_at(Total::Counters, counter as usize).fetch_add(count, Relaxed);
    }

    #[inline(always)]
    pub fn ring(self) -> &'static [Cells] {
        self.words(self.layout.ring()).as_chunks().0
    }

    #[inline(always)]
    pub fn host_open(self) -> &'static [Cells] {
        self.words(self.layout.host_open()).as_chunks().0
    }

    #[inline(always)]
    pub fn gpu_open(self) -> &'static [Cells] {
        self.words(self.layout.gpu_open()).as_chunks().0
    }

    #[inline(always)]
    pub fn text(self, part: rocinject_abi::ring::v2::Text) -> &'static [AtomicU64] {
        self.words(self.layout.text(part))
    }

    #[inline(always)]
    pub fn tables(self) -> &'static Tables {
        // SAFETY: the tables fit this part, which starts at a page, and any bytes are valid atomics.
        unsafe { &*self.words(self.layout.private()).as_ptr().cast() }
    }

    #[inline(always)]
    fn words(self, part: Range<usize>) -> &'static [AtomicU64] {
        // SAFETY: each caller gives a part of the layout, and `mapping` never unmaps its memory.
        unsafe { slice::from_raw_parts((self.address as *const AtomicU64).add(part.start), part.end - part.start) }
    }
}
