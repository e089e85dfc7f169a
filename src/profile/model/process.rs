//! A recorded process: who it is, what was lost of it, and how its recording ended.

use serde::{Deserialize, Serialize};

use super::{Kinds, Name, ProcessId, Span};

/// What times a process's kernels.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// HIP's tracer callback, which reports finished kernels in batches.
    #[default]
    Hip,
    /// rocprofiler-sdk.
    Sdk,
    /// A HIP event before and after each launch.
    HipEvents,
}

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub id: ProcessId,
    pub pid: u32,
    /// Empty if it is not known.
    pub host: String,
    /// Whether it was recorded through another node, so that outputs name its host.
    pub is_remote: bool,
    pub rank: Option<u64>,
    /// The title that it set, or its program and script. Never its other arguments, which can hold secrets.
    pub title: String,
    pub source: Source,
    /// What is recorded in it.
    pub kinds: Kinds,
    pub rocm_version: Option<String>,
    /// When its window began. [`End::window`] has the last word.
    pub started_at: u64,
    /// Whether the window began with the program, so that no earlier work can be on a GPU.
    pub is_from_start: bool,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub start: u64,
    pub end: u64,
}

impl Window {
    pub fn length(self) -> u64 {
        self.end.saturating_sub(self.start)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LossKind {
    /// Events within the window that the ring overwrote before they were read, or that never reached it.
    Overwritten,
    /// Events that a kept ring no longer held when reading began. The window starts after them.
    Expired,
    /// Work that was launched, and that HIP never reported.
    Unreported,
    /// Events that found no room among the open ones, and so may be missing from [`End::unfinished`].
    Untracked,
    /// Stack samples that were not taken on time.
    LateSamples,
}

impl LossKind {
    pub const ALL: [Self; 5] = [Self::Overwritten, Self::Expired, Self::Unreported, Self::Untracked, Self::LateSamples];

    /// What it is called in every output.
    pub fn name(self) -> &'static str {
        ["overwritten", "expired", "unreported", "untracked", "late_samples"][self as usize]
    }
}

/// So many more were lost. The counts of a process add up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    pub process: ProcessId,
    pub kind: LossKind,
    pub count: u64,
}

/// How a process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Status(i32),
    Signal(i32),
    /// It is gone, and we could not learn how.
    Unknown,
}

/// Why a recording shows less than was asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Warning {
    /// Graphs were launched, and their kernels are not in the recording.
    GraphsUntimed,
    /// Another tool took HIP's callback before the window was over.
    WindowCutShort,
    /// The saved trace ends before its recording did.
    TraceCutShort,
    /// The ring went with the process, and with it the events that had not been read yet.
    EndMissing,
}

/// How a node's clock compares with the head's, in nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockOffset {
    pub ahead: i64,
    pub error: u64,
}

/// Why the recording of a process counts as failed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// Its code, as in `--json`.
    pub cause: String,
    pub message: String,
    pub remedy: String,
}

/// The end of a process's window. `top` ends one each second, and the next begins there.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    pub process: ProcessId,
    /// From when to when events were being recorded. The time that it takes to read them is no part of it.
    pub window: Window,
    /// What had begun and not ended. Work on a GPU has its launch as its start. A span's `end` means nothing here.
    pub unfinished: Vec<Span>,
    /// `None` if the process was still running.
    pub exit: Option<Exit>,
    /// How often each of RCCL's functions was called since the recording began. It is given only where the spans do
    /// not go back that far, as in a kept ring that has wrapped.
    pub rccl_counts: Vec<(Name, u64)>,
    pub warnings: Vec<Warning>,
    /// What the user was told about this recording, as sentences. No figure depends on these two.
    pub notes: Vec<String>,
    pub failure: Option<Failure>,
    /// `None` on this machine. The times of items are already corrected by it.
    pub clock: Option<ClockOffset>,
}
