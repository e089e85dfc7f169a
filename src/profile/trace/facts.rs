//! The arguments of a trace's metadata events.
//!
//! They are kept apart from the model's types, because a stored format must not change when those do.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::FORMAT;
use crate::model::{
    ClockOffset, End, Exit, Failure, Frame, Kind, LossKind, Process, ProcessId, Source, Warning, Window,
};

pub const PROCESS_EVENT: &str = "process_name";
pub const LOSS_EVENT: &str = "rocinject_loss";
pub const STACK_EVENT: &str = "rocinject_stack";
pub const END_EVENT: &str = "rocinject_end";
/// Its arguments are the `stacks` crate's business.
pub const DUMP_EVENT: &str = "rocinject_dump";

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A Unix time in nanoseconds. It is stored as a string, because many programs round a number of that size.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct UnixTime(pub u64);

impl From<UnixTime> for String {
    fn from(time: UnixTime) -> Self {
        time.0.to_string()
    }
}

impl TryFrom<String> for UnixTime {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

/// The arguments of [`PROCESS_EVENT`].
#[derive(Serialize, Deserialize)]
pub struct ProcessName {
    /// What viewers show.
    pub name: String,
    /// Absent in format 1.
    pub rocinject: Option<ProcessFacts>,
}

/// Each process repeats the format and the origin, so that a cut trace has them.
#[derive(Serialize, Deserialize)]
pub struct ProcessFacts {
    pub format: u32,
    pub version: String,
    pub rocm_version: Option<String>,
    pub origin_unix_ns: UnixTime,
    pub start_unix_ns: UnixTime,
    pub id: u32,
    pub pid: u32,
    pub host: String,
    pub remote: bool,
    pub rank: Option<u64>,
    pub title: String,
    pub source: Source,
    pub recorded: Vec<Kind>,
    pub from_start: bool,
}

impl ProcessName {
    pub fn new(process: &Process, origin: u64) -> Self {
        // Every field is named, so that a new one cannot be forgotten here.
        let Process { id, pid, host, is_remote, rank, title, source, kinds, rocm_version, started_at, is_from_start } =
            process.clone();
        let prefix = rank.map(|rank| format!("rank {rank}: ")).unwrap_or_default();
        let suffix = if is_remote { format!(", PID {pid}") } else { String::new() };
        let name = format!("{prefix}{title} on {host}{suffix}");
        let facts = ProcessFacts {
            format: FORMAT,
            version: VERSION.into(),
            rocm_version,
            origin_unix_ns: UnixTime(origin),
            start_unix_ns: UnixTime(started_at),
            id: id.0,
            pid,
            host,
            remote: is_remote,
            rank,
            title,
            source,
            recorded: kinds.iter().collect(),
            from_start: is_from_start,
        };
        Self { name, rocinject: Some(facts) }
    }
}

impl From<ProcessFacts> for Process {
    fn from(facts: ProcessFacts) -> Self {
        Self {
            id: ProcessId(facts.id),
            pid: facts.pid,
            host: facts.host,
            is_remote: facts.remote,
            rank: facts.rank,
            title: facts.title,
            source: facts.source,
            kinds: facts.recorded.into_iter().collect(),
            rocm_version: facts.rocm_version,
            started_at: facts.start_unix_ns.0,
            is_from_start: facts.from_start,
        }
    }
}

/// The arguments of [`LOSS_EVENT`].
#[derive(Serialize, Deserialize)]
pub struct LossFacts {
    pub kind: LossKind,
    pub count: u64,
}

/// The arguments of [`STACK_EVENT`]. It comes before the first sample that has its `id`.
#[derive(Serialize, Deserialize)]
pub struct StackFacts {
    pub id: u64,
    /// The innermost first.
    pub frames: Vec<Frame>,
}

/// The arguments of [`END_EVENT`].
#[derive(Serialize, Deserialize)]
pub struct EndFacts {
    pub start_unix_ns: UnixTime,
    pub end_unix_ns: UnixTime,
    /// How many spans and samples of the process the trace holds, the unfinished ones included.
    pub events: u64,
    /// The sums of its [`LOSS_EVENT`]s.
    pub losses: Map<String, Value>,
    pub exit: Option<Exit>,
    #[serde(default)]
    pub rccl_counts: Map<String, Value>,
    pub warnings: Vec<Warning>,
    #[serde(default)]
    pub notes: Vec<String>,
    pub failure: Option<Failure>,
    pub clock: Option<ClockOffset>,
}

impl EndFacts {
    pub fn new(end: &End, events: u64, losses: [u64; LossKind::ALL.len()]) -> Self {
        // The unfinished spans are events of their own.
        let End { process: _, unfinished: _, window, exit, rccl_counts, warnings, notes, failure, clock } = end;
        Self {
            start_unix_ns: UnixTime(window.start),
            end_unix_ns: UnixTime(window.end),
            events,
            losses: counts(&mut LossKind::ALL.iter().zip(losses).map(|(kind, count)| (kind.name(), count))),
            exit: *exit,
            rccl_counts: counts(&mut rccl_counts.iter().map(|(name, count)| (name.as_str(), *count))),
            warnings: warnings.clone(),
            notes: notes.clone(),
            failure: failure.clone(),
            clock: *clock,
        }
    }
}

/// Leaves out those that are 0.
fn counts(pairs: &mut dyn Iterator<Item = (&str, u64)>) -> Map<String, Value> {
    let mut map = Map::new();
    map.extend(pairs.filter(|&(_, count)| count > 0).map(|(name, count)| (name.into(), count.into())));
    map
}

impl From<EndFacts> for End {
    fn from(facts: EndFacts) -> Self {
        let EndFacts { start_unix_ns, end_unix_ns, exit, rccl_counts, warnings, notes, failure, clock, .. } = facts;
        let window = Window { start: start_unix_ns.0, end: end_unix_ns.0 };
        let rccl_counts =
            rccl_counts.iter().filter_map(|(name, count)| Some((name.as_str().into(), count.as_u64()?))).collect();
        Self { window, exit, rccl_counts, warnings, notes, failure, clock, ..Self::default() }
    }
}

/// The trace's `otherData`. Format 1 has only the origin and `dropped`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OtherData {
    pub format: Option<u32>,
    pub version: Option<String>,
    pub origin_unix_ns: Option<UnixTime>,
    pub dropped: u64,
    /// Whether the writer stopped before the recording did.
    pub stopped_early: bool,
}

impl OtherData {
    pub fn new(origin: u64, dropped: u64, stopped_early: bool) -> Self {
        let origin_unix_ns = Some(UnixTime(origin));
        Self { format: Some(FORMAT), version: Some(VERSION.into()), origin_unix_ns, dropped, stopped_early }
    }
}
