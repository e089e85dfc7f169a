//! What one thread was in when it launched work, and while a GPU waited for it.

use std::cmp::Reverse;

use super::gpu::Gap;
use super::history::History;
use super::idle::{Place, Places, Time, Unclaimed};
use crate::math::{MILLISECOND, increase};
use crate::model::{Map, Name, Span, Window};
use crate::order::Order;
use crate::totals::rows::{IdleKind, Table};

/// A sample stands for the time since the one before. These are for the first, and for one after a pause.
const USUAL_PERIOD: u64 = 10 * MILLISECOND;
const LONGEST_PERIOD: u64 = 100 * MILLISECOND;

/// A range or a call.
struct Stretch {
    start: u64,
    end: u64,
    name: Name,
}

#[derive(Default, Clone, Copy)]
struct Launched {
    gpu_time: u64,
    count: u64,
}

impl Launched {
    fn credit_since(self, earlier: Self, range: &Name, ranges: &mut Table<Name>) {
        if self.count > earlier.count {
            let row = ranges.row_or_other(range);
            increase(&mut row.gpu_time, self.gpu_time - earlier.gpu_time);
            increase(&mut row.launches, self.count - earlier.count);
        }
    }
}

#[derive(Default)]
pub struct Thread {
    ranges: Vec<Stretch>,
    calls: Vec<Stretch>,
    /// The time of each, and the duration of its work.
    launches: Vec<(u64, u64)>,
    /// The time of each, and its function.
    samples: Vec<(u64, Name)>,
    gaps: Vec<Gap>,
    /// Ranges and calls that ended by these times may have been let go.
    ranges_known_from: u64,
    calls_known_from: u64,
    /// The last launch and the end of the last gap that were settled.
    last_launch: u64,
    last_gap_end: u64,
    launched: Launched,
    history: History<Launched>,
    unclaimed: Unclaimed,
}

impl Thread {
    #[inline]
    pub fn add_launch(&mut self, work: &Span) {
        self.launches.push((work.launched, work.duration()));
    }

    pub fn add_sample(&mut self, time: u64, function: Name) {
        self.samples.push((time, function));
    }

    #[inline]
    pub fn add_gap(&mut self, gap: Gap) {
        self.gaps.push(gap);
    }

    /// Returns how much of the call came too late to be counted.
    #[inline]
    pub fn add_call(&mut self, call: &Span, name: Name) -> u64 {
        self.calls.push(Stretch { start: call.start, end: call.end, name });
        if call.end < self.last_gap_end { call.duration() } else { 0 }
    }

    /// Returns how much of the range came too late to be counted.
    pub fn add_range(&mut self, range: &Span, key: Name, ranges: &mut Table<Name>, idle: &mut Places) -> u64 {
        self.ranges.push(Stretch { start: range.start, end: range.end, name: key.clone() });
        if range.end <= self.last_launch {
            return range.duration();
        }
        if range.start <= self.last_launch
            && let Some((_, earlier)) = self.history.since(range.start)
        {
            self.launched.credit_since(earlier, &key, ranges);
        }
        if range.start < self.last_gap_end {
            self.unclaimed.claim(range.start, Place { kind: IdleKind::Range, name: Some(key) }, idle);
        }
        0
    }

    pub fn entries(&self) -> usize {
        self.ranges.len() + self.calls.len() + self.launches.len() + self.samples.len()
    }

    /// When each entry can be let go.
    pub fn times(&self) -> impl Iterator<Item = u64> {
        let launches = self.launches.iter().map(|&(time, _)| time);
        self.calls.iter().map(|call| call.end).chain(launches).chain(self.context_times())
    }

    /// The same for its ranges and samples only.
    pub fn context_times(&self) -> impl Iterator<Item = u64> {
        self.ranges.iter().map(|range| range.end).chain(self.samples.iter().map(|&(time, _)| time))
    }

    /// Sums the launches up to `horizon`, and every gap. Returns the GPU time whose ranges are no longer known.
    pub fn settle(&mut self, horizon: u64, ranges: &mut Table<Name>, idle: &mut Places) -> u64 {
        sort_outermost_first(&mut self.ranges);
        self.settle_gaps(idle);
        self.settle_launches(horizon, ranges)
    }

    fn settle_launches(&mut self, horizon: u64, ranges: &mut Table<Name>) -> u64 {
        self.launches.sort_unstable();
        let launches = &self.launches[..self.launches.partition_point(|&(time, _)| time <= horizon)];
        let mut misplaced = 0;
        // The sums before each launch, and after the last.
        let mut sums = Vec::new();
        for &(time, gpu_time) in launches {
            if time < self.ranges_known_from {
                increase(&mut misplaced, gpu_time);
            }
            if !self.ranges.is_empty() {
                sums.push(self.launched);
            }
            self.last_launch = self.last_launch.max(time);
            self.history.note(self.last_launch, self.launched);
            increase(&mut self.launched.gpu_time, gpu_time);
            self.launched.count += 1;
        }
        sums.push(self.launched);

        // Ranges of one row can nest or overlap, and a launch counts once for the row.
        let mut counted_until: Map<&Name, u64> = Map::default();
        let before = |time: u64| sums[launches.partition_point(|&(launched, _)| launched < time)];
        for range in self.ranges.iter().take_while(|range| range.start <= horizon && !launches.is_empty()) {
            let until = counted_until.entry(&range.name).or_default();
            before(range.end).credit_since(before(range.start.max(*until)), &range.name, ranges);
            *until = range.end.max(*until);
        }
        self.launches.drain(..launches.len());
        misplaced
    }

    fn settle_gaps(&mut self, idle: &mut Places) {
        let mut gaps = std::mem::take(&mut self.gaps);
        let Some(until) = gaps.iter().map(|gap| gap.end).max() else { return };
        self.last_gap_end = self.last_gap_end.max(until);
        gaps.order_by_key(|gap| (gap.start, gap.end));
        sort_outermost_first(&mut self.calls);
        self.samples.order();
        let (ranges, calls) = (innermost(&self.ranges, until), innermost(&self.calls, until));
        let (mut ranges, mut calls) = (&ranges[..], &calls[..]);

        for Gap { start, end, launched } in gaps {
            let gap = Window { start, end };
            skip_until(&mut ranges, start);
            skip_until(&mut calls, start);
            // A launch can block, as when it loads the kernel's code.
            let is_launching = calls.first().is_some_and(|call| call.window.start <= launched);
            if launched == 0 || (launched <= start && !is_launching) {
                let kind = if launched == 0 { IdleKind::Unknown } else { IdleKind::Queued };
                idle.at(Place::nameless(kind)).add(gap, gap.length());
                continue;
            }
            let period = self.unclaimed.period(gap.length());
            let mut calls = calls;
            split(gap, ranges, |piece, range| {
                skip_until(&mut calls, piece.start);
                if let Some(name) = range {
                    let time = idle.at(Place { kind: IdleKind::Range, name: Some(name.clone()) });
                    split(piece, calls, |part, call| {
                        call.into_iter().for_each(|call| time.note_call(call, part.length()))
                    });
                    return add_piece(time, gap, piece, &self.samples);
                }
                split(piece, calls, |piece, call| {
                    let place = match call {
                        _ if piece.start < self.ranges_known_from => Place::nameless(IdleKind::Unknown),
                        Some(name) => Place { kind: IdleKind::Call, name: Some(name.clone()) },
                        None if piece.start < self.calls_known_from => Place::nameless(IdleKind::Unknown),
                        None => Place::nameless(IdleKind::Outside),
                    };
                    add_piece(period.at(place, gap, piece), gap, piece, &self.samples);
                });
            });
        }
    }

    pub fn discard(&mut self, calls_until: u64, context_until: u64) {
        discard(&mut self.calls, calls_until, &mut self.calls_known_from);
        discard(&mut self.ranges, context_until, &mut self.ranges_known_from);
        self.samples.retain(|&(time, _)| time > context_until);
        release_spare(&mut self.launches);
        release_spare(&mut self.samples);
    }

    pub fn end_window(&mut self, idle: &mut Places) {
        self.unclaimed.release(idle);
        self.history = History::default();
        self.last_launch = 0;
        self.last_gap_end = 0;
    }
}

fn discard(stretches: &mut Vec<Stretch>, until: u64, known_from: &mut u64) {
    stretches.retain(|stretch| {
        if stretch.end <= until {
            *known_from = stretch.end.max(*known_from);
        }
        stretch.end > until
    });
    release_spare(stretches);
}

/// Threads take turns at being busy, and each would keep its largest buffer.
fn release_spare<T>(buffer: &mut Vec<T>) {
    if buffer.capacity() > 8 * buffer.len() {
        buffer.shrink_to_fit();
    }
}

fn sort_outermost_first(stretches: &mut [Stretch]) {
    stretches.sort_unstable_by(|left, right| {
        (left.start, Reverse(left.end), &left.name).cmp(&(right.start, Reverse(right.end), &right.name))
    });
}

#[inline]
fn add_piece(time: &mut Time, gap: Window, piece: Window, samples: &[(u64, Name)]) {
    time.add(gap, piece.length());
    let first = samples.partition_point(|&(taken, _)| taken < piece.start);
    let mut previous = samples[..first].last().map(|&(taken, _)| taken);
    for (taken, function) in samples[first..].iter().take_while(|&&(taken, _)| taken < piece.end) {
        let period = previous.map(|previous| taken - previous).filter(|&period| period <= LONGEST_PERIOD);
        time.add_sample(gap, function, period.unwrap_or(USUAL_PERIOD));
        previous = Some(*taken);
    }
}

/// A time in which one range or call was the innermost.
struct Segment<'a> {
    window: Window,
    name: &'a Name,
}

/// Segments in order that do not overlap. Of stretches that do, the one that began last is the innermost.
fn innermost(stretches: &[Stretch], until: u64) -> Vec<Segment<'_>> {
    let stretches = &stretches[..stretches.partition_point(|stretch| stretch.start < until)];
    let mut segments = Vec::with_capacity(stretches.len());
    let mut open: Vec<&Stretch> = Vec::new();
    for (index, stretch) in stretches.iter().enumerate() {
        open.push(stretch);
        let mut now = stretch.start;
        let next = stretches.get(index + 1).map_or(u64::MAX, |next| next.start);
        while let Some(top) = open.last() {
            let end = top.end.min(next);
            if end > now {
                segments.push(Segment { window: Window { start: now, end }, name: &top.name });
                now = end;
            }
            if top.end > next {
                break;
            }
            open.pop();
        }
    }
    segments
}

#[inline]
fn skip_until(segments: &mut &[Segment], time: u64) {
    while let [first, rest @ ..] = segments
        && first.window.end <= time
    {
        *segments = rest;
    }
}

/// Passes on each piece of `whole`, with the name of the segment that it lies in. No segment ends before `whole`.
#[inline]
fn split(whole: Window, segments: &[Segment], mut each: impl FnMut(Window, Option<&Name>)) {
    let mut now = whole.start;
    for segment in segments.iter().take_while(|segment| segment.window.start < whole.end) {
        if segment.window.start > now {
            each(Window { start: now, end: segment.window.start }, None);
            now = segment.window.start;
        }
        let end = segment.window.end.min(whole.end);
        each(Window { start: now, end }, Some(segment.name));
        now = end;
    }
    if now < whole.end {
        each(Window { start: now, end: whole.end }, None);
    }
}
