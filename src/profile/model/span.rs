//! Something that took time, on a thread or on a GPU.

use serde::{Deserialize, Serialize};

use super::Name;

/// The GPU of work that has been launched and not yet reported, where the source cannot tell.
pub const UNKNOWN_GPU: u16 = u16::MAX;

/// Tells a process from every other of its recording. PIDs do not, since nodes can have the same.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProcessId(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Kernel,
    Copy,
    /// A ROCTx range or mark.
    Marker,
    Hip,
    Rccl,
    Hsa,
    RocDecode,
    RocJpeg,
}

impl Kind {
    pub const ALL: [Self; 8] =
        [Self::Kernel, Self::Copy, Self::Marker, Self::Hip, Self::Rccl, Self::Hsa, Self::RocDecode, Self::RocJpeg];

    /// What it is called in every output.
    #[inline]
    pub fn name(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Copy => "copy",
            Self::Marker => "marker",
            Self::Hip => "hip",
            Self::Rccl => "rccl",
            Self::Hsa => "hsa",
            Self::RocDecode => "rocdecode",
            Self::RocJpeg => "rocjpeg",
        }
    }

    #[inline]
    pub fn from_name(name: &[u8]) -> Option<Self> {
        // Each comparison is then of a known length, and takes no call.
        let is = |kind: Self| (kind.name().as_bytes() == name).then_some(kind);
        is(Self::Hip).or_else(|| is(Self::Kernel)).or_else(|| Self::ALL.into_iter().find_map(is))
    }

    #[inline]
    pub fn is_on_gpu(self) -> bool {
        matches!(self, Self::Kernel | Self::Copy)
    }

    #[inline]
    pub fn is_call(self) -> bool {
        !self.is_on_gpu() && self != Self::Marker
    }
}

/// A set of [`Kind`]s.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kinds(u16);

impl Kinds {
    #[inline]
    pub fn contains(self, kind: Kind) -> bool {
        self.0 & 1 << kind as u16 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Kind> {
        Kind::ALL.into_iter().filter(move |&kind| self.contains(kind))
    }
}

impl FromIterator<Kind> for Kinds {
    fn from_iter<I: IntoIterator<Item = Kind>>(kinds: I) -> Self {
        Self(kinds.into_iter().fold(0, |bits, kind| bits | 1 << kind as u16))
    }
}

/// The size of a kernel launch, in work-items.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Grid {
    pub whole: [u32; 3],
    pub group: [u32; 3],
}

/// How a marker begins and ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shape {
    Instant,
    /// Pushed and popped on one thread.
    Nested,
    /// Started and stopped on any threads.
    Free,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Detail {
    #[default]
    None,
    /// Of a kernel.
    Grid(Grid),
    /// Of a kernel span that stands for a whole graph, whose kernels were not seen one by one.
    Graph,
    /// Of a copy.
    Bytes(u64),
    /// Of a marker.
    Shape(Shape),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub process: ProcessId,
    pub kind: Kind,
    pub name: Name,
    /// The thread that began or launched it, in the target's namespace. 0 if that is not known.
    pub thread: u32,
    pub start: u64,
    pub end: u64,
    /// For work on a GPU: the GPU's number.
    pub gpu: u16,
    /// For work on a GPU: tells the queues of a process apart.
    pub queue: u32,
    /// For work on a GPU: a moment within the call that launched it. 0 if that is not known.
    pub launched: u64,
    /// The same for a call and the work that it launched. 0 if there is none.
    pub correlation: u64,
    pub detail: Detail,
}

impl Span {
    /// A span with no thread, GPU, launch or detail.
    #[inline]
    pub fn new(process: ProcessId, kind: Kind, name: Name, start: u64, end: u64) -> Self {
        let detail = Detail::None;
        Self { process, kind, name, thread: 0, start, end, gpu: 0, queue: 0, launched: 0, correlation: 0, detail }
    }

    #[inline]
    pub fn duration(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }
}
