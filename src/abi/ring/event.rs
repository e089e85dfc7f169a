//! An event, as both versions store it. Version 1 has no flags.

use super::Words;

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

/// The bits of [`Event::flags`].
pub mod flag {
    /// A kernel or a copy that a graph launch ran. It has no grid.
    pub const IN_GRAPH: u8 = 1;
    /// Among the open events, a whole graph launch. Which of its kernels is running is not known.
    pub const GRAPH: u8 = 2;
    /// A call that handed work to a GPU.
    pub const LAUNCH: u8 = 4;
}

/// Times are in nanoseconds of the recorder's clock. The header's epoch turns them into Unix time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Event {
    pub domain: Domain,
    pub flags: u8,
    /// The thread that began or launched it, in the target's namespace, or 0 if that is not known.
    pub thread: u32,
    /// The GPU's index on the node, or [`Self::UNKNOWN_GPU`].
    pub gpu: u16,
    /// Tells the streams of a process apart, in 24 bits.
    pub queue: u32,
    /// The position of its name in the text, in 40 bits, or 0.
    pub name: u64,
    pub start: u64,
    /// In the table of open events, a key that is not 0.
    pub end: u64,
    /// When a thread handed it to the GPU, or 0. From HIP's hook it is exactly the start of the launching call, so
    /// this and `thread` tie the two together. From the SDK it is some time during that call.
    pub launched: u64,
    /// A kernel's [`Grid`], a copy's bytes, a marker's [`Shape`], or an RCCL call's elements and communicator.
    pub detail: [u64; 2],
}

impl Event {
    /// Where `end` is in a slot.
    pub const KEY: usize = 3;
    pub const NAME_BITS: u32 = 40;
    /// HIP's hook says where work ran only once it has ended, so an open event on a new stream has this.
    pub const UNKNOWN_GPU: u16 = u16::MAX;

    #[inline(always)]
    pub fn new(domain: Domain, thread: u32, name: u64, start: u64) -> Self {
        Self { domain, flags: 0, thread, gpu: 0, queue: 0, name, start, end: start, launched: 0, detail: [0; 2] }
    }

    #[inline(always)]
    pub fn encode(&self) -> Words {
        let kind = self.domain as u64 | u64::from(self.flags) << 8;
        let who = kind | u64::from(self.gpu) << 16 | u64::from(self.thread) << 32;
        let what = self.name | u64::from(self.queue) << Self::NAME_BITS;
        [who, what, self.start, self.end, self.launched, self.detail[0], self.detail[1]]
    }

    #[inline(always)]
    pub fn decode([who, what, start, end, launched, detail @ ..]: Words) -> Option<Self> {
        Some(Self {
            domain: Domain::of(who & 0xff)?,
            flags: (who >> 8) as u8,
            gpu: (who >> 16) as u16,
            thread: (who >> 32) as u32,
            name: what % (1 << Self::NAME_BITS),
            queue: (what >> Self::NAME_BITS) as u32,
            start,
            end,
            launched,
            detail,
        })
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
