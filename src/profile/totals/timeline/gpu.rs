//! Where one GPU's time went.

use super::Ending;
use super::history::History;
use crate::math::{MILLISECOND, increase};
use crate::model::{Map, Span, Window};
use crate::totals::summary::GpuTime;

/// A queue's first work that starts this long after its launch has waited for something.
const LAUNCH_LATENCY: u64 = MILLISECOND;
const MAX_QUEUES: usize = 256;

/// Where several overlap, the time counts for the first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Compute,
    Communication,
    Copy,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Work {
    start: u64,
    end: u64,
    launched: u64,
    thread: u32,
    class: Class,
}

/// A time in which a GPU was idle.
pub struct Gap {
    pub start: u64,
    pub end: u64,
    /// When the work that ended it was launched: 0 if that is not known, and the largest time if none did.
    pub launched: u64,
}

struct Queue {
    /// Of its first work.
    first_start: u64,
    first_launched: u64,
    last_end: u64,
}

/// The time that any of some stretches covers. They come in order of their starts.
#[derive(Default)]
struct Union {
    total: u64,
    last_start: u64,
    until: u64,
    /// The total before each start.
    history: History<u64>,
}

impl Union {
    /// Returns how much of the stretch came too late to tell whether something else covered it.
    #[inline]
    fn add(&mut self, start: u64, end: u64) -> u64 {
        if start < self.last_start {
            return self.add_late(start, end);
        }
        self.history.note(start, self.total - self.until.saturating_sub(start));
        self.last_start = start;
        self.extend(start, end);
        0
    }

    #[inline]
    fn extend(&mut self, start: u64, end: u64) {
        self.total += end.saturating_sub(start.max(self.until));
        self.until = self.until.max(end);
    }

    #[cold]
    fn add_late(&mut self, start: u64, end: u64) -> u64 {
        if end < self.last_start {
            return end - start;
        }
        let mut covered_from = self.last_start;
        if let Some((time, total)) = self.history.since(start) {
            self.history.rewind(start);
            self.total = total + (self.until - time);
            covered_from = time;
        }
        self.extend(start, end);
        covered_from - start
    }
}

pub struct Gpu {
    work: Vec<Work>,
    queues: Map<u32, Queue>,
    compute: Union,
    kernels: Union,
    all: Union,
    /// Since when it is known to have had no work but what is recorded. Otherwise that is so from its first work.
    empty_since: Option<u64>,
    /// Whether it may have work from before the recording.
    may_have_backlog: bool,
    /// Outside this, a gap may hide work that is not in the window's events.
    trusted: Window,
    /// Where the gap after its last work ends, once that is known.
    closes_at: Option<u64>,
    last_thread: u32,
    idle: u64,
    longest_gap: u64,
    late_time: u64,
}

impl Gpu {
    pub fn new(empty_since: Option<u64>) -> Self {
        Self {
            work: Vec::new(),
            queues: Map::default(),
            compute: Union::default(),
            kernels: Union::default(),
            all: Union::default(),
            empty_since,
            may_have_backlog: empty_since.is_none(),
            trusted: Window { start: 0, end: u64::MAX },
            closes_at: None,
            last_thread: 0,
            idle: 0,
            longest_gap: 0,
            late_time: 0,
        }
    }

    #[inline]
    pub fn add(&mut self, span: &Span, class: Class) {
        let &Span { start, launched, thread, .. } = span;
        let end = span.end.max(start);
        self.work.push(Work { start, end, launched, thread, class });
        if let Some(queue) = self.queues.get_mut(&span.queue) {
            queue.last_end = queue.last_end.max(end);
            if (start, launched) < (queue.first_start, queue.first_launched) {
                queue.first_start = start;
                queue.first_launched = launched;
            }
        } else if self.queues.len() < MAX_QUEUES {
            self.queues.insert(span.queue, Queue { first_start: start, first_launched: launched, last_end: end });
        }
    }

    pub fn entries(&self) -> usize {
        self.work.len()
    }

    pub fn times(&self) -> impl Iterator<Item = u64> {
        self.work.iter().map(|work| work.start)
    }

    pub fn late_time(&self) -> u64 {
        self.late_time
    }

    pub fn settled_until(&self) -> u64 {
        self.all.until
    }

    /// After this, work may have run that is yet to be reported.
    pub fn known_until(&self) -> u64 {
        self.trusted.end
    }

    /// The times in which a queue was held up by what it had been given before the recording.
    fn backlogs(&self) -> Vec<Window> {
        let waited = |queue: &Queue| {
            let wait = Window { start: queue.first_launched, end: queue.first_start };
            (self.may_have_backlog && wait.start != 0 && wait.length() > LAUNCH_LATENCY).then_some(wait)
        };
        self.queues.values().filter_map(waited).collect()
    }

    /// Sums the work that starts by `horizon`, and passes on each gap with the thread that ended it.
    pub fn settle(&mut self, horizon: u64, mut each_gap: impl FnMut(u32, Gap)) {
        let backlogs = self.backlogs();
        let backlogs_end = backlogs.iter().map(|wait| wait.end).max().unwrap_or(0);
        let mut gap_until = |gpu: &mut Self, end: u64, launched: u64, thread: u32| {
            let Some(empty_since) = gpu.empty_since else { return };
            let start = gpu.all.until.max(empty_since).max(gpu.trusted.start);
            let gap = Gap { start, end: end.min(gpu.trusted.end), launched };
            let is_hidden = || start < backlogs_end && backlogs.iter().any(|wait| start < wait.end && wait.start < end);
            if gap.start < gap.end && !is_hidden() {
                increase(&mut gpu.idle, gap.end - gap.start);
                gpu.longest_gap = gpu.longest_gap.max(gap.end - gap.start);
                each_gap(thread, gap);
            }
        };
        let mut all = std::mem::take(&mut self.work);
        all.sort_unstable();
        for work in all.drain(..all.partition_point(|work| work.start <= horizon)) {
            gap_until(self, work.start, work.launched, work.thread);
            self.cover(&work);
        }
        self.work = all;
        if let Some(end) = self.closes_at.take() {
            gap_until(self, end, u64::MAX, self.last_thread);
        }
    }

    #[inline]
    fn cover(&mut self, work: &Work) {
        self.empty_since.get_or_insert(0);
        self.last_thread = work.thread;
        if work.class == Class::Compute {
            self.compute.add(work.start, work.end);
        }
        if work.class != Class::Copy {
            self.kernels.add(work.start, work.end);
        }
        let (is_late, total, until) = (work.start < self.all.last_start, self.all.total, self.all.until);
        let uncertain = self.all.add(work.start, work.end);
        if is_late {
            let filled = (self.all.total - total).saturating_sub(self.all.until - until);
            self.idle = self.idle.saturating_sub(filled).saturating_sub(uncertain);
            increase(&mut self.late_time, uncertain);
        }
    }

    /// Tells it how the window ends, before the last of its work is settled.
    pub fn close<'a>(&mut self, ending: &Ending, open: impl Iterator<Item = &'a Span>) {
        let may_run_from =
            |work: &Span| self.queues.get(&work.queue).map_or(work.start, |queue| queue.last_end.max(work.start));
        self.trusted.end = open.map(may_run_from).fold(ending.recorded.end, u64::min);
        // In a later window, work that is reported late goes on from what the one before had.
        let start = if self.trusted.start == 0 { ending.recorded.start } else { self.trusted.start };
        self.trusted.start = start.max(ending.window.start);
        self.closes_at = Some(ending.window.end);
    }

    /// Gives the window's figures, and begins the next window.
    pub fn end_window(&mut self, gpu: u16, ending: &Ending) -> GpuTime {
        let compute = self.compute.total;
        let kernels = self.kernels.total.max(compute);
        let busy = self.all.total.max(kernels);
        let rest = ending.window.length().saturating_sub(busy);
        // A missing event can have filled one gap at most.
        let idle = self.idle.saturating_sub(self.longest_gap.saturating_mul(ending.missing)).min(rest);

        let is_empty = self.empty_since.is_some() && self.trusted.end >= ending.recorded.end;
        *self = Self {
            queues: std::mem::take(&mut self.queues),
            may_have_backlog: self.may_have_backlog,
            trusted: Window { start: self.all.until.max(self.trusted.start), end: u64::MAX },
            last_thread: self.last_thread,
            ..Self::new(is_empty.then_some(ending.recorded.end))
        };
        GpuTime { gpu, compute, communication: kernels - compute, copies: busy - kernels, idle, unknown: rest - idle }
    }
}
