//! The figures that relate events to one another: where a GPU's time went, what the host did while it was idle, and
//! which range launched what.
//!
//! Events wait in a buffer, in any order. When it is full, its older half is sorted and *settled*: summed and let go.
//! So a recording that fits gives the same figures in any order, and a longer one in any order that is near to time's.
//! The exceptions are a range or a kernel that outlasts the buffer, since it arrives only when it ends. Those are made
//! up for from a coarse history.

mod gpu;
mod history;
mod idle;
mod thread;

pub use self::gpu::Class;
use self::gpu::Gpu;
use self::idle::Places;
use self::thread::Thread;
use super::rows::{IdleRow, Table};
use super::summary::GpuTime;
use crate::math::{increase, sum};
use crate::model::{Name, Names, Sample, SortedMap, Span, Window};

/// Work on more GPUs than this is in the tables of names only.
const MAX_GPUS: usize = 256;
/// Beyond this many threads, those that have nothing in the buffer are forgotten.
const MAX_THREADS: usize = 256;
/// What a thread counts as in the buffer.
const THREAD_ENTRIES: usize = 16;

#[derive(Default)]
pub struct Timeline {
    /// Since when the GPUs are known to have had no work but what is recorded.
    pub empty_since: Option<u64>,
    gpus: SortedMap<u16, Gpu>,
    threads: SortedMap<u32, Box<Thread>>,
    entries: usize,
    idle: Places,
    /// The time of the ranges, calls and work that came after their time had been settled.
    misplaced: u64,
}

/// How a window ended.
pub struct Ending<'a> {
    pub window: Window,
    /// The window before it was stretched. What was launched outside it is not in the recording.
    pub recorded: Window,
    pub open: &'a [Span],
    /// How many events may be missing from the window.
    pub missing: u64,
}

pub struct Figures {
    pub gpus: Vec<GpuTime>,
    pub idle: Vec<IdleRow>,
    pub is_out_of_order: bool,
}

impl Timeline {
    #[inline]
    fn thread(&mut self, id: u32) -> &mut Thread {
        self.entries += 1;
        self.threads.entry(id).or_insert_with(|| {
            self.entries += THREAD_ENTRIES;
            Box::default()
        })
    }

    #[inline]
    pub fn add_work(&mut self, span: &Span, class: Class) {
        if self.gpus.len() < MAX_GPUS || self.gpus.contains_key(&span.gpu) {
            self.gpus.entry(span.gpu).or_insert_with(|| Gpu::new(self.empty_since)).add(span, class);
            self.entries += 1;
        }
        if span.launched != 0 {
            self.thread(span.thread).add_launch(span);
        }
    }

    #[inline]
    pub fn add_call(&mut self, span: &Span, label: Name) {
        let misplaced = self.thread(span.thread).add_call(span, label);
        increase(&mut self.misplaced, misplaced);
    }

    pub fn add_range(&mut self, span: &Span, key: Name, ranges: &mut Table<Name>) {
        if span.duration() > 0 {
            let (thread, idle) = (self.threads.entry(span.thread).or_default(), &mut self.idle);
            increase(&mut self.misplaced, thread.add_range(span, key, ranges, idle));
            self.entries += 1;
        }
    }

    pub fn add_sample(&mut self, sample: &Sample, labels: &mut Names) {
        if let Some(frame) = idle::telling_frame(sample.stack.frames()) {
            self.thread(sample.thread).add_sample(sample.time, labels.intern(&frame.label()));
        }
    }

    #[inline]
    pub fn keep_within(&mut self, capacity: usize, ranges: &mut Table<Name>) {
        if self.entries > capacity {
            self.make_room(capacity, ranges);
        }
    }

    /// Each step gives up more, and is taken only if the one before made too little room.
    #[cold]
    fn make_room(&mut self, capacity: usize, ranges: &mut Table<Name>) {
        let is_full = |timeline: &Self| timeline.entries > capacity - capacity / 8;
        let work = self.gpus.values().flat_map(Gpu::times);
        let horizon =
            time_before(work.chain(self.threads.values().flat_map(|thread| thread.times())), self.entries / 2);
        self.settle(horizon, ranges);
        // Ranges and samples are few, and kernels that are reported late still need them.
        let context = time_before(self.threads.values().flat_map(|thread| thread.context_times()), capacity / 4);
        // The gap after a GPU's last settled work is yet to be explained.
        let needed_from = self.gpus.values().map(Gpu::settled_until).fold(horizon, u64::min);
        self.discard(needed_from, context.min(needed_from));
        if is_full(self) {
            self.discard(horizon, context.min(horizon));
        }
        if is_full(self) {
            self.settle(u64::MAX, ranges);
            self.discard(u64::MAX, u64::MAX);
        }
    }

    fn settle(&mut self, horizon: u64, ranges: &mut Table<Name>) {
        for (_, gpu) in &mut self.gpus {
            gpu.settle(horizon, |thread, gap| self.threads.entry(thread).or_default().add_gap(gap));
        }
        for (_, thread) in &mut self.threads {
            increase(&mut self.misplaced, thread.settle(horizon, ranges, &mut self.idle));
        }
    }

    fn discard(&mut self, calls_until: u64, context_until: u64) {
        self.threads.iter_mut().for_each(|(_, thread)| thread.discard(calls_until, context_until));
        if self.threads.len() > MAX_THREADS {
            for (_, thread) in self.threads.iter_mut().filter(|(_, thread)| thread.entries() == 0) {
                thread.end_window(&mut self.idle);
            }
            self.threads.retain(|_, thread| thread.entries() > 0);
        }
        self.entries =
            self.threads.values().map(|thread| thread.entries()).chain(self.gpus.values().map(Gpu::entries)).sum();
    }

    /// Ends a window. What the next one needs is kept.
    pub fn finish(&mut self, ending: &Ending, ranges: &mut Table<Name>) -> Figures {
        let numbers: Vec<u16> = self.gpus.keys().copied().collect();
        for (&number, gpu) in &mut self.gpus {
            // Work on a GPU that has shown nothing may have the wrong number, or none.
            let is_its = |work: &&Span| work.kind.is_on_gpu() && (work.gpu == number || !numbers.contains(&work.gpu));
            gpu.close(ending, ending.open.iter().filter(is_its));
        }
        self.settle(u64::MAX, ranges);
        let mut gpus = Vec::new();
        let mut late_work = 0;
        let mut needed_from = ending.recorded.end;
        for (&number, gpu) in &mut self.gpus {
            increase(&mut late_work, gpu.late_time());
            needed_from = needed_from.min(gpu.known_until());
            gpus.push(gpu.end_window(number, ending));
        }
        self.threads.iter_mut().for_each(|(_, thread)| thread.end_window(&mut self.idle));
        self.discard(needed_from, needed_from);
        self.empty_since = None;

        let misplaced = std::mem::take(&mut self.misplaced).saturating_add(late_work);
        let is_out_of_order = misplaced > ending.window.length() / 100;
        let mut idle = std::mem::take(&mut self.idle).into_rows();
        // Gaps that turned out not to be idle, or may not have been, cannot be taken out of the rows again.
        let certain = sum(gpus.iter().map(|gpu| gpu.idle));
        if is_out_of_order || sum(idle.iter().map(|row| row.total)).saturating_sub(certain) > certain / 20 {
            idle.clear();
        }
        Figures { gpus, idle, is_out_of_order }
    }
}

/// A time that about `later` of these exceed. It is 0 if there are no more than that.
fn time_before(times: impl Iterator<Item = u64>, later: usize) -> u64 {
    /// A prime, so that it does not fall in step with a job's loop.
    const STRIDE: usize = 61;
    let mut sample: Vec<u64> = times.step_by(STRIDE).collect();
    sample.len().checked_sub(later / STRIDE + 1).map_or(0, |index| *sample.select_nth_unstable(index).1)
}
