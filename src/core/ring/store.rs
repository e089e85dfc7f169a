//! Reading one recording's totals, names and open events.

use core::ops::Range;

use rocinject_abi::ring::v2::{Counter, RCCL_CALLS, Text, Total};
use rocinject_abi::ring::{self as format, Event, LONGEST_NAME, NOWHERE, Slot, v1, v2};

use super::header::{damaged, gone};
use super::location::Version;
use crate::error::Result;
use crate::memory::{Address, Source};

const SLOT: u64 = size_of::<Slot>() as u64;
/// Most names fit one read of this size.
const SHORT_NAME: usize = 256;
/// A name's seal and length.
const NAME_HEADER: usize = 16;

/// Where the parts of a recording are in the target.
#[derive(Debug, Clone, Copy)]
pub struct Layout {
    version: Version,
    /// Of version 1's header, or of version 2's mapping.
    base: Address,
    ring: Address,
    order: u64,
    parts: v2::Layout,
}

impl Layout {
    /// `ring` is the word of that name in a status.
    pub fn new(version: Version, header: Address, ring: u64) -> Result<Self> {
        let (address, order) = format::split_ring(ring);
        let parts = v2::Layout::new(order).ok_or_else(|| damaged("the ring has no possible size"))?;
        let (base, ring) = match version {
            Version::V1 => (header, Address(address)),
            Version::V2 => (Address(address), Address(address) + 8 * parts.ring().start as u64),
        };
        Ok(Self { version, base, ring, order, parts })
    }

    pub fn order(&self) -> u64 {
        self.order
    }

    /// How many events the ring holds.
    pub fn capacity(&self) -> u64 {
        1 << self.order
    }

    pub fn slot_address(&self, position: u64) -> Address {
        self.ring + position % self.capacity() * SLOT
    }

    /// One page holds all the totals.
    pub fn totals_address(&self) -> Address {
        self.base
    }

    /// The tables of open events, for threads and for GPUs.
    pub fn open_tables(&self) -> [Range<Address>; 2] {
        let tables = match self.version {
            Version::V1 => [V1_OPEN..V1_OPEN_ON_GPU, V1_OPEN_ON_GPU..V1_TEXT],
            Version::V2 => [self.parts.host_open(), self.parts.gpu_open()],
        };
        tables.map(|words| self.addresses(words))
    }

    /// All the text.
    pub fn text(&self) -> Range<Address> {
        self.addresses(match self.version {
            Version::V1 => V1_TEXT..V1_TEXT + v1::TEXT_WORDS,
            Version::V2 => self.parts.text(Text::Symbols).start..self.parts.text(Text::OpenRanges).end,
        })
    }

    /// Whether `position` always stands for the same name. The places of open ranges' names are used again.
    #[inline]
    pub fn is_lasting_name(&self, position: u64) -> bool {
        self.version == Version::V1 || position >> Text::SHIFT != Text::OpenRanges as u64
    }

    /// The part of the text that holds a name, and the name's offset in it.
    fn name(&self, position: u64) -> Option<(Range<Address>, u64)> {
        match self.version {
            Version::V1 => Some((self.text(), position % v1::TEXT_WORDS as u64 * 8)),
            Version::V2 => self.parts.name(position).map(|(part, index)| (self.addresses(part), 8 * index as u64)),
        }
    }

    fn addresses(&self, words: Range<usize>) -> Range<Address> {
        self.base + 8 * words.start as u64..self.base + 8 * words.end as u64
    }
}

const V1_OPEN: usize = v1::HEADER_WORDS;
const V1_OPEN_ON_GPU: usize = V1_OPEN + 8 * v1::OPEN_ON_HOST;
const V1_TEXT: usize = V1_OPEN + 8 * v1::OPEN_SLOTS;

/// What a recording had counted at one moment.
#[derive(Debug, Default, Clone, Copy)]
pub struct Totals {
    /// How many slots of the ring have been taken.
    pub head: u64,
    counters: [u64; Counter::ALL.len()],
    /// How often each of [`RCCL_CALLS`] has been called.
    pub rccl_counts: [u64; RCCL_CALLS.len()],
    /// For each table of open events: the first slot that may be in use, and how many from there on.
    open_slots: [(u64, u64); 2],
}

impl Totals {
    pub fn get(&self, counter: Counter) -> u64 {
        self.counters[counter as usize]
    }
}

#[derive(Clone, Copy)]
pub struct Store<'m> {
    /// It must not be cached.
    pub memory: &'m dyn Source,
    pub layout: Layout,
}

impl Store<'_> {
    pub fn totals(&self) -> Result<Totals> {
        const WORDS: usize = Total::RcclCounts as usize + RCCL_CALLS.len();
        let words: [u64; WORDS] = self.memory.words(self.layout.base).map_err(|_| gone())?;
        let mut totals = Totals::default();
        match self.layout.version {
            Version::V1 => {
                totals.head = words[v1::Field::Head as usize];
                totals.counters[Counter::Dropped as usize] = words[v1::Field::Dropped as usize];
                totals.counters[Counter::Untracked as usize] = words[v1::Field::Untracked as usize];
                totals.counters[Counter::Blanks as usize] = words[v1::Field::Blanks as usize];
                totals.open_slots = [(0, u64::MAX); 2];
            }
            Version::V2 => {
                let get = |total: Total| words[total as usize];
                let oldest = get(Total::GpuOpenOldest);
                totals.head = get(Total::Head);
                totals.counters = core::array::from_fn(|index| words[Total::Counters as usize + index]);
                totals.rccl_counts = core::array::from_fn(|index| words[Total::RcclCounts as usize + index]);
                totals.open_slots =
                    [(0, get(Total::HostOpenUsed)), (oldest, get(Total::GpuOpenNext).saturating_sub(oldest))];
            }
        }
        Ok(totals)
    }

    /// Puts the name at `position` in `buffer`, and says whether it was cut. `None` if it has been overwritten.
    pub fn name<'b>(&self, position: u64, buffer: &'b mut NameBuffer) -> Option<(&'b [u8], bool)> {
        let (part, offset) = self.layout.name(position)?;
        self.read_wrapping(&part, offset, &mut buffer[..SHORT_NAME])?;
        let word = |index: usize| u64::from_le_bytes(buffer.as_chunks().0[index]);
        let (seal, length) = (word(0), word(1));
        let longest = if self.layout.is_lasting_name(position) {
            LONGEST_NAME
        } else {
            8 * v2::Layout::OPEN_NAME_WORDS - NAME_HEADER
        };
        let end = NAME_HEADER + length.min(longest as u64) as usize;
        // Where a name has been overwritten, any word may be in the place of its length.
        if length > u32::MAX.into() {
            return None;
        }
        if end > SHORT_NAME {
            self.read_wrapping(&part, offset + SHORT_NAME as u64, &mut buffer[SHORT_NAME..end])?;
        }
        let name = &buffer[NAME_HEADER..end];
        (seal == format::mix(position, format::digest(length, name))).then_some((name, length > name.len() as u64))
    }

    fn read_wrapping(&self, part: &Range<Address>, offset: u64, buffer: &mut [u8]) -> Option<()> {
        let size = (part.end - part.start.0).0;
        let offset = offset % size;
        let (first, wrapped) = buffer.split_at_mut(buffer.len().min((size - offset) as usize));
        let mut pieces = [(offset, first), (0, wrapped)].into_iter().filter(|(_, piece)| !piece.is_empty());
        pieces.try_for_each(|(offset, piece)| self.memory.read(part.start + offset, piece).ok())
    }

    /// Passes on what has begun and not ended. Each has its start for an end.
    pub fn each_open(&self, each: &mut dyn FnMut(Event)) -> Result<()> {
        let mut block = [[0; SLOT as usize]; 256];
        for (table, (mut next, count)) in self.layout.open_tables().into_iter().zip(self.totals()?.open_slots) {
            let size = (table.end - table.start.0).0 / SLOT;
            let mut left = count.min(size);
            while left > 0 {
                next %= size;
                let taken = left.min(size - next).min(block.len() as u64);
                let block = &mut block[..taken as usize];
                self.memory.read(table.start + next * SLOT, block.as_flattened_mut()).map_err(|_| gone())?;
                let open = block.iter().map(slot).filter(|slot| slot[Event::KEY] != 0);
                let events = open.filter_map(|slot| Event::decode(format::unseal(NOWHERE, slot)?));
                events.for_each(|event| each(Event { end: event.start, ..event }));
                next += taken;
                left -= taken;
            }
        }
        Ok(())
    }
}

pub type NameBuffer = [u8; NAME_HEADER + LONGEST_NAME];

#[inline(always)]
pub(super) fn slot(bytes: &[u8; size_of::<Slot>()]) -> Slot {
    // Written out, since a build for size would leave this a loop.
    let [a, b, c, d, e, f, g, h] = *bytes.as_chunks().0 else { unreachable!("a slot is eight words") };
    let word = u64::from_le_bytes;
    [word(a), word(b), word(c), word(d), word(e), word(f), word(g), word(h)]
}
