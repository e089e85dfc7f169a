//! Version 2. One recording serves many readers, each of which has a window of its own.
//!
//! ```text
//! the library's variable    header | seats
//! one mapping               totals | ring | open events | text        see `Layout`
//! ```
//!
//! A reader can only copy memory in and out, so it takes a seat like this:
//!
//! 1. It picks at random a seat whose status is idle, and writes a [`Request`] there.
//! 2. If [`Field::Thread`] is 0, it has the target call [`WAKE`].
//! 3. It repeats both until the seat's status has its ticket. If that is busy with another ticket, it picks again.
//! 4. It changes the seat's heartbeat at least every [`BEAT_EVERY`], and reads the ring from [`Status::first`].
//! 5. Once the status says `Ended`, it reads up to [`Status::last`] and the open events, and releases the seat.
//!
//! The ring holds what any window wants, so each reader keeps only the events of its own domains and times.

use core::ffi::CStr;
use core::ops::Range;

use super::{Ending, Event, NOWHERE, Phase, RING_ORDERS, Slot, seal, unseal};

/// The exported variable that holds the header and the seats. Version 1 has another name, so that neither recorder
/// can bind to the other's. A later version keeps this name, and changes the magic number.
pub const SYMBOL: &str = "rocinject_ring";
/// The exported `int wake(void)`, which any thread may call at any time. It starts the recorder's thread unless that
/// runs, and returns 0 or an errno. The thread waits [`super::LEASE`] for a request, and ends once no seat is taken.
pub const WAKE: &CStr = c"rocinject_wake";
/// `launch` sets this beside `LD_PRELOAD`, to record from the first HIP call. See [`Autostart`].
pub const AUTOSTART_VARIABLE: &CStr = c"ROCINJECT_RECORD";

pub const VERSION: u8 = 2;
pub const MAGIC: u64 = super::magic(VERSION);

pub const HEADER_WORDS: usize = 64;
pub const TOTAL_WORDS: usize = 512;
pub const SEATS: usize = 128;
pub const SEAT_WORDS: usize = 24;

/// A process that exits waits for the readers that have beaten within five times this, for up to [`EXIT_WAIT`].
pub const BEAT_EVERY: u64 = 100_000_000;
pub const EXIT_WAIT: u64 = 2_000_000_000;
/// How long work that is on the GPU at the end of a window gets to finish.
pub const DRAIN: u64 = 500_000_000;

/// The index of each word of the header.
#[derive(Clone, Copy)]
pub enum Field {
    /// Set when the library is loaded.
    Magic = 0,
    /// The PID, in the target's namespace, that the rest belongs to. Until it matches, no thread runs and every seat
    /// is free: the process has not been woken, or is a forked child.
    Owner = 1,
    /// A [`super::LoadMethod`].
    Method = 2,
    /// A [`super::Flaw`], or 0.
    Flaw = 3,
    /// Unix time less the recorder's clock, which is `CLOCK_BOOTTIME`.
    Epoch = 4,
    /// Not 0 while the recorder's thread runs.
    Thread = 5,
    /// The domains that the SDK can give. It is 0 unless the SDK loaded this recorder.
    SdkDomains = 6,
    /// The domains of this recording that come from the SDK. The others come from the hooks.
    FromSdk = 7,
    /// `HIP_VERSION` of the newest copy of HIP that is hooked, or 0. Its patch level is 0 until a launch was seen.
    HipVersion = 8,
    /// How many copies of HIP are hooked, and how many were left alone because their layout is unknown.
    HipCopies = 9,
    UnknownCopies = 10,
    /// The target's descriptor for a memfd that holds the mapping, plus 1, or 0 if the mapping is private. A reader
    /// that has opened it can still read everything after a crash or an `_exit`.
    SharedFile = 11,
}

/// The index of each word in the first page of the mapping. Those that change often have a cache line each.
#[derive(Clone, Copy)]
pub enum Total {
    /// The ticket of the window that began this recording, by which a reader knows that it has opened the right file.
    Recording = 0,
    /// How many slots of the ring have been taken.
    Head = 16,
    /// Of the host's open slots, only this many at the start have been used.
    HostOpenUsed = 24,
    /// The GPU's open slots are used in turn. Only those from the oldest to the next, modulo their number, are open.
    GpuOpenOldest = 32,
    GpuOpenNext = 40,
    /// The first [`Counter`].
    Counters = 48,
    /// How often each of [`RCCL_CALLS`] has been called in this recording.
    RcclCounts = 64,
}

stored! {
    /// Each counts from the start of the recording, so a reader that joins later subtracts what it finds.
    Counter {
        /// Events that never reached the ring, such as a range that found no room to stay open.
        Dropped = 0,
        /// Calls and launches that found no room among the open events. They still reach the ring.
        Untracked = 1,
        /// Slots that were filled with [`super::BLANK`]. They are no loss.
        Blanks = 2,
        /// Launches that HIP passed over, or whose report can no longer come. Those still open are not in this count.
        Unreported = 3,
        /// Kernels and copies whose times were zero, reversed or before their launch. They are not in the ring.
        BadTimes = 4,
        /// Graph launches whose kernels were left untimed, because this version of HIP is unsafe to trace there.
        UntimedGraphs = 5,
        /// Kernels of graphs that were held back to check their names, and those of them that have since reached the
        /// ring. The rest are lost if the process dies.
        Staged = 6,
        Published = 7,
    }
}

/// The functions of RCCL that are recorded and counted. The order is stored, so new ones go at the end.
pub const RCCL_CALLS: [&CStr; 18] = [
    c"ncclAllReduce",
    c"ncclAllGather",
    c"ncclReduceScatter",
    c"ncclBroadcast",
    c"ncclBcast",
    c"ncclReduce",
    c"ncclAllToAll",
    c"ncclAlltoAll",
    c"ncclAllToAllv",
    c"ncclAlltoAllv",
    c"ncclGather",
    c"ncclScatter",
    c"ncclSend",
    c"ncclRecv",
    c"ncclAllReduceWithBias",
    c"ncclGroupStart",
    c"ncclGroupEnd",
    c"ncclCommAbort",
];

/// The index of each word of a seat. The recorder writes the status, and the reader the rest.
#[derive(Clone, Copy)]
pub enum Seat {
    /// A slot that holds a [`Status`]. One with no valid seal is idle if it is all zeros, and otherwise being written.
    Status = 0,
    /// A slot that holds a [`Request`]. The recorder clears it.
    Request = 8,
    /// Any change shows that the reader is alive.
    Beat = 16,
    /// The ticket of a window that is to end. Anyone may write it.
    Stop = 17,
    /// The ticket of a window that is no longer wanted. It ends at once, and the seat becomes idle.
    Release = 18,
}

impl Seat {
    /// The index of this word of seat number `seat`, from the start of the header.
    pub const fn of(self, seat: usize) -> usize {
        HEADER_WORDS + seat * SEAT_WORDS + self as usize
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Request {
    /// Names the window. It is random, and not 0.
    pub ticket: u64,
    pub domains: u64,
    /// Whether it goes on with no reader.
    pub is_kept: bool,
    /// Whether the window reaches back to the start of a recording that is running.
    pub from_start: bool,
    /// Whether to time graphs even where that is unsafe.
    pub forces_graphs: bool,
    /// Whether the target may call `memfd_create`, which a seccomp filter could kill it for.
    pub may_share: bool,
    /// It has no effect while a ring exists.
    pub ring_order: u64,
    /// A Unix time, or 0 for at once.
    pub start_at: u64,
    pub duration: u64,
}

impl Request {
    pub fn encode(&self) -> Slot {
        let options = [self.is_kept, self.from_start, self.forces_graphs, self.may_share];
        let options = options.iter().rev().fold(0, |bits, &is_set| bits << 1 | u64::from(is_set));
        seal(NOWHERE, [self.ticket, self.domains, options, self.ring_order, self.start_at, self.duration, 0])
    }

    pub fn decode(slot: Slot) -> Option<Self> {
        let [ticket, domains, options, ring_order, start_at, duration, _] = unseal(NOWHERE, slot)?;
        (ticket != 0 && RING_ORDERS.contains(&ring_order)).then_some(Self {
            ticket,
            domains,
            is_kept: options & 1 != 0,
            from_start: options & 2 != 0,
            forces_graphs: options & 4 != 0,
            may_share: options & 8 != 0,
            ring_order,
            start_at,
            duration,
        })
    }
}

/// The value of [`AUTOSTART_VARIABLE`]: its four fields in decimal, such as `18,47,1,0`.
///
/// Unless the window is kept, that call waits up to [`EXIT_WAIT`] for a reader to join with [`Request::from_start`]
/// and then beat. The window ends when one has, or after [`super::LEASE`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Autostart {
    pub ring_order: u64,
    pub domains: u64,
    pub is_kept: bool,
    pub may_share: bool,
}

impl Autostart {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut numbers = text.split(|&byte| byte == b',').map(|part| str::from_utf8(part).ok()?.parse::<u64>().ok());
        let parsed = Self {
            ring_order: numbers.next()??,
            domains: numbers.next()??,
            is_kept: numbers.next()?? != 0,
            may_share: numbers.next()?? != 0,
        };
        RING_ORDERS.contains(&parsed.ring_order).then_some(parsed)
    }

    /// The order of the ring of a process whose memory cgroup has `left` bytes, or `None` if it gets no ring. Nobody
    /// knows how many more processes will come, or how much the program will need later.
    pub fn order_within(&self, left: u64) -> Option<u64> {
        const SHARE: u64 = 16;
        const SHARE_IF_KEPT: u64 = 64;
        let usual = Layout::largest_order(left / SHARE)?;
        let kept = Layout::largest_order(left / SHARE_IF_KEPT).unwrap_or(*RING_ORDERS.start());
        Some(self.ring_order.min(if self.is_kept { kept } else { usual }))
    }
}

impl core::fmt::Display for Autostart {
    fn fmt(&self, out: &mut core::fmt::Formatter) -> core::fmt::Result {
        write!(out, "{},{},{},{}", self.ring_order, self.domains, u8::from(self.is_kept), u8::from(self.may_share))
    }
}

/// A seat's present window, or its last.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Status {
    pub ticket: u64,
    pub phase: Phase,
    pub ending: Ending,
    pub is_kept: bool,
    /// Those of the request that this recorder offers.
    pub domains: u64,
    /// The mapping's address, plus the ring's order. It may be smaller than was asked for.
    pub ring: u64,
    /// The head when it began.
    pub first: u64,
    /// The head when it reached [`Phase::Ended`].
    pub last: u64,
    pub started: u64,
    pub ended: u64,
}

impl Status {
    pub const IDLE: Self = Self {
        ticket: 0,
        phase: Phase::Idle,
        ending: Ending::None,
        is_kept: false,
        domains: 0,
        ring: 0,
        first: 0,
        last: 0,
        started: 0,
        ended: 0,
    };

    pub fn encode(&self) -> Slot {
        let state = self.phase as u64 | (self.ending as u64) << 8 | u64::from(self.is_kept) << 16 | self.domains << 32;
        seal(NOWHERE, [self.ticket, state, self.ring, self.first, self.last, self.started, self.ended])
    }

    /// `None` while it is being written.
    pub fn decode(slot: Slot) -> Option<Self> {
        if slot == [0; 8] {
            return Some(Self::IDLE);
        }
        let [ticket, state, ring, first, last, started, ended] = unseal(NOWHERE, slot)?;
        Some(Self {
            ticket,
            phase: Phase::of(state & 0xff)?,
            ending: Ending::of(state >> 8 & 0xff)?,
            is_kept: state >> 16 & 1 != 0,
            domains: state >> 32,
            ring,
            first,
            last,
            started,
            ended,
        })
    }

    pub fn is_running(&self) -> bool {
        matches!(self.phase, Phase::Recording | Phase::Draining)
    }
}

stored! {
    /// A part of the text. The top two bits of a name's position say which. Each part wraps around by itself.
    Text {
        /// The names of calls and kernels, which markers cannot push out.
        Symbols = 0,
        Markers = 1,
        /// A copy of each open range's name, cut to fit [`Layout::OPEN_NAME_WORDS`].
        OpenRanges = 2,
    }
}

impl Text {
    pub const SHIFT: u32 = Event::NAME_BITS - 2;
}

/// Where the parts of the mapping are, as ranges of word indexes. All follow from the ring's order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    order: u64,
}

impl Layout {
    /// A name in [`Text::OpenRanges`] takes this many words, with its seal and its length.
    pub const OPEN_NAME_WORDS: usize = 32;
    pub const PRIVATE_WORDS: usize = 1 << 18;

    #[inline(always)]
    pub fn new(order: u64) -> Option<Self> {
        RING_ORDERS.contains(&order).then_some(Self { order })
    }

    /// The order of the largest recording that takes at most `bytes`.
    pub fn largest_order(bytes: u64) -> Option<u64> {
        RING_ORDERS.rev().find(|&order| Self { order }.bytes() as u64 <= bytes)
    }

    #[inline(always)]
    pub fn ring(self) -> Range<usize> {
        after(0..TOTAL_WORDS, 8 << self.order)
    }

    /// Slots for calls and ranges. One is open if its [`Event::KEY`] is not 0, and it unseals at [`NOWHERE`].
    #[inline(always)]
    pub fn host_open(self) -> Range<usize> {
        after(self.ring(), 8 << 12)
    }

    /// The same for kernels, copies and graphs that were launched and have not been reported. HIP reports in batches,
    /// so some of these may have finished.
    #[inline(always)]
    pub fn gpu_open(self) -> Range<usize> {
        after(self.host_open(), 8 << (self.order - 2).clamp(12, 15))
    }

    #[inline(always)]
    pub fn text(self, part: Text) -> Range<usize> {
        let symbols = after(self.gpu_open(), 1 << (self.order + 1).clamp(16, 19));
        let markers = after(symbols.clone(), 1 << (self.order + 2).clamp(16, 22));
        match part {
            Text::Symbols => symbols,
            Text::Markers => markers,
            Text::OpenRanges => after(markers, self.host_open().len() / 8 * Self::OPEN_NAME_WORDS),
        }
    }

    /// The part of the text that holds the name at `position`, and the index in that part of the name's first word.
    /// A name that reaches the end of its part goes on at the start.
    pub fn name(self, position: u64) -> Option<(Range<usize>, usize)> {
        let part = self.text(Text::of(position >> Text::SHIFT)?);
        let index = position as usize & (part.len() - 1);
        Some((part, index))
    }

    /// The recorder's own tables, which no reader uses.
    #[inline(always)]
    pub fn private(self) -> Range<usize> {
        after(self.text(Text::OpenRanges), Self::PRIVATE_WORDS)
    }

    /// The address space that a recording takes, and the most memory. Its thread's stack is not in this.
    pub fn bytes(self) -> usize {
        self.private().end * 8
    }
}

#[inline(always)]
fn after(previous: Range<usize>, words: usize) -> Range<usize> {
    previous.end..previous.end + words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_and_a_status_survive_their_slots_but_not_a_torn_write() {
        let request = Request {
            ticket: 7,
            domains: 47,
            is_kept: false,
            from_start: true,
            forces_graphs: false,
            may_share: true,
            ring_order: 18,
            start_at: 5,
            duration: 6,
        };
        assert_eq!(Request::decode(request.encode()), Some(request));
        assert_eq!(Request::decode([0; 8]), None);

        let status = Status { ticket: 7, phase: Phase::Ended, ending: Ending::Displaced, domains: 47, ..Status::IDLE };
        let mut slot = status.encode();
        assert_eq!(Status::decode(slot), Some(status));
        slot[3] += 1;
        assert_eq!(Status::decode(slot), None);
    }

    #[test]
    fn the_layout_is_stored() {
        let sizes = [10, 18, 24].map(|order| Layout::new(order).map(|layout| layout.bytes() >> 10));
        assert_eq!(sizes, [Some(4676), Some(34052), Some(1_090_820)]);
        assert_eq!(Layout::new(25), None);
    }

    #[test]
    fn autostart_takes_only_four_numbers_with_a_possible_order() {
        assert_eq!(
            Autostart::parse(b"18,47,1,0"),
            Some(Autostart { ring_order: 18, domains: 47, is_kept: true, may_share: false })
        );
        for text in ["", "18,47,1", "9,47,1,0", "18,x,1,0"] {
            assert_eq!(Autostart::parse(text.as_bytes()), None, "{text}");
        }
    }
}
