//! What the recorder keeps in a target, and rocinject reads. `docs/recorder.md` draws it.
//!
//! This is a stored format: any change needs a new [`VERSION`]. Everything is a 64-bit word.
//! The reader copies memory that is being written, in no known order, so whatever spans several
//! words carries a seal, and counts only if that matches.

/// The exported variable that holds the header, the table of open events and the text, in that order.
pub const SYMBOL: &str = "rocinject_recorder";
/// Set while the recorder is loaded into a running process, to the digit of its [`LoadMethod`].
pub const WAY_VARIABLE: &core::ffi::CStr = c"ROCINJECT_RECORDER_WAY";

/// What it calls in the SDK.
pub const SDK_FUNCTIONS: [&core::ffi::CStr; 7] = [
    c"rocprofiler_create_context",
    c"rocprofiler_configure_callback_tracing_service",
    c"rocprofiler_start_context",
    c"rocprofiler_stop_context",
    c"rocprofiler_get_timestamp",
    c"rocprofiler_query_callback_tracing_kind_operation_name",
    c"rocprofiler_query_available_agents",
];

pub const VERSION: u8 = 1;
/// Seven letters and the version.
pub const MAGIC: u64 = u64::from_le_bytes([b'r', b'o', b'c', b'r', b'i', b'n', b'g', VERSION]);

pub const HEADER_WORDS: usize = 512;
/// The first slots of the table of open events are for threads, so that a deep queue cannot crowd them out.
pub const OPEN_ON_HOST: usize = 1 << 12;
pub const OPEN_ON_GPU: usize = 1 << 14;
pub const OPEN_SLOTS: usize = OPEN_ON_HOST + OPEN_ON_GPU;
pub const TEXT_WORDS: usize = 1 << 20;
/// A longer name is cut, and marked as such.
pub const LONGEST_NAME: usize = 1 << 16;
/// The sizes that a ring may have, as powers of two of slots: 64 KiB to 1 GiB.
pub const RING_ORDERS: core::ops::RangeInclusive<u64> = 10..=24;

/// Slots that have been taken and not yet filled are in at most this many runs, of up to this length.
pub const LANES: usize = 64;
pub const LONGEST_RUN: u64 = 64;

/// A recording that is not kept ends when its reader has been silent for this many nanoseconds.
pub const LEASE: u64 = 5_000_000_000;

/// The index of each word of the header. Those that change often have a cache line each.
#[derive(Clone, Copy)]
pub enum Field {
    Magic = 0,
    /// The PID in the target's own namespace, once the recorder's thread runs.
    Owner = 1,
    Method = 2,
    /// A [`Flaw`], or 0.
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
    /// Slots of this recording that were filled with [`BLANK`].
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

/// Defines an enum whose numbers are stored.
macro_rules! stored {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $number:literal,)* }) => {
        $(#[$about])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name {
            $($(#[$doc])* $variant = $number,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn of(number: u64) -> Option<Self> {
                match number {
                    $($number => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

stored! {
    /// How the recorder came into the process.
    LoadMethod {
        Launch = 1,
        Attach = 2,
        /// The SDK cannot see queues that are older than itself, so kernels are timed by HIP events.
        Late = 3,
    }
}

stored! {
    /// Why the recorder cannot work in this process.
    Flaw {
        SdkVersion = 1,
        SdkFunction = 2,
        NoThread = 3,
    }
}

stored! {
    /// What an event is. A set of them is a word with these bits.
    Domain {
        Kernel = 0,
        Copy = 1,
        Marker = 2,
        Hip = 3,
        HipCompiler = 4,
        Rccl = 5,
        HsaCore = 6,
        HsaAmd = 7,
        HsaImage = 8,
        HsaFinalizer = 9,
        Decode = 10,
        Jpeg = 11,
    }
}

impl Domain {
    /// What is recorded unless the user chooses.
    pub const USUAL: u64 =
        Self::Kernel.bit() | Self::Copy.bit() | Self::Marker.bit() | Self::Hip.bit() | Self::Rccl.bit();

    pub fn among(set: u64) -> impl DoubleEndedIterator<Item = Self> {
        Self::ALL.iter().copied().filter(move |domain| set & domain.bit() != 0)
    }

    pub const fn bit(self) -> u64 {
        1 << self as u64
    }

    pub fn is_on_gpu(self) -> bool {
        matches!(self, Self::Kernel | Self::Copy)
    }
}

stored! {
    /// The first detail of a marker.
    Shape {
        Instant = 0,
        /// Pushed and popped on one thread.
        Nested = 1,
        /// Started and stopped anywhere.
        Free = 2,
    }
}

stored! {
    Phase {
        /// The ring holds nothing.
        Idle = 0,
        Recording = 1,
        /// The window is over, and work that began in it may still finish.
        Draining = 2,
        /// Nothing changes any more.
        Ended = 3,
    }
}

stored! {
    /// Why a recording ended.
    Ending {
        None = 0,
        Deadline = 1,
        Stopped = 2,
        Silence = 3,
        Exit = 4,
        NoMemory = 5,
    }
}

/// Seven words and their seal: one cache line.
pub type Slot = [u64; 8];
pub type Words = [u64; 7];

/// What a slot holds that was taken and not needed.
pub const BLANK: Words = [u64::MAX; 7];

/// The position that seals a slot outside the ring.
pub const NOWHERE: u64 = u64::MAX;

#[inline(always)]
pub fn mix(left: u64, right: u64) -> u64 {
    let product = u128::from(left ^ 0x9e37_79b9_7f4a_7c15) * u128::from(right ^ 0xd6e8_feb8_6659_fd93);
    product as u64 ^ (product >> 64) as u64
}

#[inline(always)]
pub fn seal(position: u64, [a, b, c, d, e, f, g]: Words) -> Slot {
    [a, b, c, d, e, f, g, mix(mix(a, b) ^ mix(c, d).rotate_left(32), mix(e, f) ^ mix(g, position).rotate_left(32))]
}

/// `None` if the slot is blank, half written, or from another turn of the ring.
#[inline(always)]
pub fn unseal(position: u64, [words @ .., found]: Slot) -> Option<Words> {
    (seal(position, words)[7] == found).then_some(words)
}

/// Text as the words that hold it, padded with zeros.
#[inline(always)]
pub fn text_words(text: &[u8]) -> impl Iterator<Item = u64> {
    let (whole, rest) = text.as_chunks();
    let last = (!rest.is_empty()).then(|| rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)));
    whole.iter().map(|&word| u64::from_le_bytes(word)).chain(last)
}

/// A name is a seal, `mix(position, digest)`, then its whole length, then up to [`LONGEST_NAME`] bytes.
#[inline(always)]
pub fn digest(length: u64, kept: &[u8]) -> u64 {
    text_words(kept).fold(length, mix)
}

/// Times are by the SDK's clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Event {
    pub domain: Domain,
    /// The thread that began it, in the target's namespace.
    pub thread: u32,
    pub gpu: u16,
    /// Tells the queues of a process apart, in 24 bits.
    pub queue: u32,
    /// The position of its name in the text, in 40 bits, or 0.
    pub name: u64,
    pub start: u64,
    /// In the table of open events, a key that is not 0.
    pub end: u64,
    /// When a thread handed it to the GPU, or 0.
    pub launched: u64,
    /// A kernel's [`Grid`], a copy's bytes or a marker's [`Shape`].
    pub detail: [u64; 2],
}

impl Event {
    /// Where `end` is in a slot.
    pub const KEY: usize = 3;
    pub const NAME_BITS: u32 = 40;

    #[inline(always)]
    pub fn new(domain: Domain, thread: u32, name: u64, start: u64) -> Self {
        Self { domain, thread, gpu: 0, queue: 0, name, start, end: start, launched: 0, detail: [0; 2] }
    }

    #[inline(always)]
    pub fn encode(&self) -> Words {
        let who = self.domain as u64 | u64::from(self.gpu) << 16 | u64::from(self.thread) << 32;
        let what = self.name | u64::from(self.queue) << Self::NAME_BITS;
        [who, what, self.start, self.end, self.launched, self.detail[0], self.detail[1]]
    }

    #[inline(always)]
    pub fn decode([who, what, start, end, launched, detail @ ..]: Words) -> Option<Self> {
        let (domain, gpu, thread) = (Domain::of(who & 0xffff)?, (who >> 16) as u16, (who >> 32) as u32);
        let (name, queue) = (what % (1 << Self::NAME_BITS), (what >> Self::NAME_BITS) as u32);
        Some(Self { domain, thread, gpu, queue, name, start, end, launched, detail })
    }
}

/// The size of a kernel launch, in work-items. A graph has none, and is all zeros.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Grid {
    pub whole: [u32; 3],
    /// Each is from 1 to 1,024.
    pub group: [u32; 3],
}

impl Grid {
    #[inline(always)]
    pub fn encode(self) -> [u64; 2] {
        let [x, y, z] = self.whole.map(u64::from);
        let [a, b, c] = self.group.map(|size| u64::from(size.saturating_sub(1) & 1023));
        [x | y << 32, z | a << 32 | b << 42 | c << 52]
    }

    pub fn decode([first, second]: [u64; 2]) -> Option<Self> {
        let group = [32, 42, 52].map(|shift| (second >> shift & 1023) as u32 + 1);
        (first != 0).then_some(Self { whole: [first as u32, (first >> 32) as u32, second as u32], group })
    }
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

/// The address and the order in [`Status::ring`].
#[inline(always)]
pub fn split_ring(ring: u64) -> (u64, u64) {
    (ring & !63, ring & 63)
}
