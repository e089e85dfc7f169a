//! Version 1, which release 67ce521 left in jobs. It is frozen, and only read.
//!
//! It serves one reader at a time. Its events come from the SDK and have its clock. After a late load its kernels
//! are timed by HIP events, a graph is one kernel, and a GPU has HIP's number.

use super::{Ending, NOWHERE, Phase, RING_ORDERS, Slot, seal, unseal};

/// The exported variable that holds the header, the table of open events and the text, in that order.
pub const SYMBOL: &str = "rocinject_recorder";
pub const VERSION: u8 = 1;
pub const MAGIC: u64 = super::magic(VERSION);

pub const HEADER_WORDS: usize = 512;
pub const OPEN_ON_HOST: usize = 1 << 12;
pub const OPEN_ON_GPU: usize = 1 << 14;
pub const OPEN_SLOTS: usize = OPEN_ON_HOST + OPEN_ON_GPU;
pub const TEXT_WORDS: usize = 1 << 20;

/// The index of each word of the header. Those that change often have a cache line each.
#[derive(Clone, Copy)]
pub enum Field {
    Magic = 0,
    /// The PID in the target's own namespace, once the recorder's thread runs.
    Owner = 1,
    Method = 2,
    /// A [`super::Flaw`], or 0.
    Flaw = 3,
    /// Unix time less the SDK's clock.
    Epoch = 4,
    /// The ticket of the last request that came during another recording.
    Refused = 5,
    /// A slot that holds a [`Status`].
    Status = 8,
    /// How many slots of the ring have ever been taken.
    Head = 16,
    /// How many words of text have.
    TextHead = 32,
    /// Events of this recording that never reached the ring.
    Dropped = 48,
    /// Events of this recording that found no room in the table of open events.
    Untracked = 49,
    /// Slots of this recording that were filled with [`super::BLANK`].
    Blanks = 50,
    /// A slot that holds a [`Request`]. This and the rest are written by the reader.
    Request = 64,
    /// Any change shows that the reader is alive.
    Beat = 72,
    /// The ticket of a recording that is to end.
    Stop = 73,
    /// The ticket of a recording that has been read to its end.
    Release = 74,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Request {
    /// Names the recording. It is random, and not 0.
    pub ticket: u64,
    pub domains: u64,
    /// Whether it goes on with no reader.
    pub is_kept: bool,
    pub ring_order: u64,
    /// A Unix time less than a second ahead, or 0 for at once.
    pub start_at: u64,
    pub duration: u64,
}

impl Request {
    pub fn encode(&self) -> Slot {
        let Self { ticket, domains, is_kept, ring_order, start_at, duration } = *self;
        seal(NOWHERE, [ticket, domains, is_kept.into(), ring_order, start_at, duration, 0])
    }

    pub fn decode(slot: Slot) -> Option<Self> {
        let [ticket, domains, is_kept, ring_order, start_at, duration, _] = unseal(NOWHERE, slot)?;
        let request = Self { ticket, domains, is_kept: is_kept != 0, ring_order, start_at, duration };
        RING_ORDERS.contains(&ring_order).then_some(request)
    }
}

/// The present recording, or the last.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Status {
    pub ticket: u64,
    pub phase: Phase,
    pub ending: Ending,
    pub is_kept: bool,
    /// Those of the request that this process offers.
    pub domains: u64,
    /// The ring's address, plus its order.
    pub ring: u64,
    /// The head when it began.
    pub first: u64,
    pub started: u64,
    pub ended: u64,
}

impl Status {
    pub const BLANK: Self = Self {
        ticket: 0,
        phase: Phase::Idle,
        ending: Ending::None,
        is_kept: false,
        domains: 0,
        ring: 0,
        first: 0,
        started: 0,
        ended: 0,
    };

    pub fn encode(&self) -> Slot {
        let state = self.phase as u64 | (self.ending as u64) << 8 | u64::from(self.is_kept) << 16;
        seal(NOWHERE, [self.ticket, state, self.domains, self.ring, self.first, self.started, self.ended])
    }

    pub fn decode(slot: Slot) -> Option<Self> {
        let [ticket, state, domains, ring, first, started, ended] = unseal(NOWHERE, slot)?;
        let (phase, ending) = (Phase::of(state & 0xff)?, Ending::of(state >> 8 & 0xff)?);
        Some(Self { ticket, phase, ending, is_kept: state >> 16 != 0, domains, ring, first, started, ended })
    }

    pub fn is_running(&self) -> bool {
        matches!(self.phase, Phase::Recording | Phase::Draining)
    }
}
