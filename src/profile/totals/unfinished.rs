//! What had begun and not ended, and what that says about where a process waits.

use serde::{Deserialize, Serialize};

use crate::model::{Detail, Kind, Map, Name, Source, Span, UNKNOWN_GPU};
use crate::order::Order;

/// How many of RCCL's latest calls are remembered. More collectives than this are rarely queued.
const RECENT_CALLS: usize = 1024;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unfinished {
    pub kind: Kind,
    pub name: Name,
    pub thread: u32,
    /// `None` on a thread, and where the GPU is not known.
    pub gpu: Option<u16>,
    pub queue: u32,
    /// At the window's end.
    pub age: u64,
    pub is_communication: bool,
    /// RCCL's call that launched it. The kernel's name does not tell one collective from another.
    pub collective: Option<Name>,
    /// Whether it is reported together with other work, so that it may have finished while that has not.
    pub is_batched: bool,
}

/// One thing that a process waits for: a call, a range, or the work at the front of a queue.
pub struct Wait<'a> {
    pub oldest: &'a Unfinished,
    /// Where it is not known which of a queue's kernels is the one that runs: all that it may be. Empty otherwise.
    pub candidates: Vec<&'a Unfinished>,
    /// How many more wait behind these.
    pub behind: usize,
}

impl<'a> Wait<'a> {
    /// What says most comes first: each queue by its age, then calls and then ranges, the innermost first.
    pub fn all(unfinished: &'a [Unfinished]) -> Vec<Self> {
        let mut waits: Vec<Self> = Vec::new();
        let mut queues = Map::default();
        for work in unfinished.iter().filter(|work| work.kind.is_on_gpu()) {
            let position = *queues.entry((work.gpu, work.queue)).or_insert(waits.len());
            match waits.get_mut(position) {
                Some(wait) if wait.oldest.is_batched && work.is_batched => wait.candidates.push(work),
                Some(wait) => wait.behind += 1,
                None => waits.push(Self {
                    oldest: work,
                    candidates: Vec::from_iter(work.is_batched.then_some(work)),
                    behind: 0,
                }),
            }
        }
        let calls = unfinished.iter().rev().filter(|span| span.kind.is_call());
        let ranges = unfinished.iter().rev().filter(|span| span.kind == Kind::Marker);
        waits.extend(calls.chain(ranges).map(|oldest| Self { oldest, candidates: Vec::new(), behind: 0 }));
        waits
    }
}

struct RcclCall {
    thread: u32,
    start: u64,
    end: u64,
    /// `None` for a call such as `ncclGroupEnd`, which launches what earlier calls asked for.
    collective: Option<Name>,
}

#[derive(Default)]
pub struct RcclCalls(Vec<RcclCall>);

impl RcclCalls {
    pub fn add(&mut self, call: &Span, is_collective: bool) {
        // Polling for errors would push the rest out.
        if !is_collective && call.name.as_str() != "ncclGroupEnd" {
            return;
        }
        if self.0.len() == 2 * RECENT_CALLS {
            self.keep_latest();
        }
        let collective = is_collective.then(|| call.name.clone());
        self.0.push(RcclCall { thread: call.thread, start: call.start, end: call.end, collective });
    }

    fn keep_latest(&mut self) {
        self.0.order_by_key(|call| (call.start, call.thread));
        self.0.drain(..self.0.len().saturating_sub(RECENT_CALLS));
    }

    fn that_launched(&self, work: &Span) -> Option<Name> {
        let earlier = &self.0[..self.0.partition_point(|call| call.start <= work.start)];
        let mut calls = earlier.iter().rev().filter(|call| call.thread == work.thread).peekable();
        calls.peek().filter(|latest| latest.end >= work.start)?;
        calls.find_map(|call| call.collective.clone())
    }
}

/// `spans` are in order of their starts.
pub fn describe(
    spans: &[Span],
    source: Source,
    now: u64,
    rccl: &mut RcclCalls,
    is_communication: impl Fn(&Name) -> bool,
) -> Vec<Unfinished> {
    rccl.keep_latest();
    // HIP reports a stream's work when all of it has ended. The SDK does so only for a graph, which is one launch.
    let batch = |work: &Span| (work.gpu, work.queue, if source == Source::Hip { 0 } else { work.start });
    let mut batches: Map<_, usize> = Map::default();
    for work in spans.iter().filter(|span| span.kind.is_on_gpu()) {
        *batches.entry(batch(work)).or_default() += 1;
    }
    let mut known: Map<&Name, bool> = Map::default();
    let mut unfinished = Vec::new();
    for span in spans {
        let is_kernel = span.kind == Kind::Kernel && span.detail != Detail::Graph;
        let collective = if is_kernel { rccl.that_launched(span) } else { None };
        let has_known_name = is_kernel && *known.entry(&span.name).or_insert_with(|| is_communication(&span.name));
        unfinished.push(Unfinished {
            kind: span.kind,
            name: span.name.clone(),
            thread: span.thread,
            gpu: Some(span.gpu).filter(|&gpu| span.kind.is_on_gpu() && gpu != UNKNOWN_GPU),
            queue: span.queue,
            age: now.saturating_sub(span.start),
            is_communication: has_known_name || collective.is_some() || span.kind == Kind::Rccl,
            collective,
            is_batched: span.kind.is_on_gpu() && batches[&batch(span)] > 1,
        });
    }
    unfinished
}
