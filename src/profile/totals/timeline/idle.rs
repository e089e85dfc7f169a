//! Sums of idle time, by where the launching thread was.

use crate::math::{increase, scale, sum};
use crate::model::{Frame, Map, Name, Window};
use crate::totals::rows::{IdleKind, IdlePart, IdleRow, OTHER_NAMES};

/// Later places, and later functions of one place, share a row.
const MAX_NAMES: usize = 4096;
const MAX_CALLS: usize = 64;
const MAX_PERIODS: usize = 128;

/// The innermost frame outside the standard library and PyTorch, whose frames only say how the program waits.
pub fn telling_frame(frames: &[Frame]) -> Option<&Frame> {
    let is_library = |file: &str| match file.rsplit_once("-packages/") {
        Some((_, module)) => module.starts_with("torch/"),
        None => file.starts_with("<frozen ") || file.contains("/lib/python3") || file.contains("/lib64/python3"),
    };
    frames.iter().find(|frame| !is_library(frame.file.as_str())).or(frames.first())
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Place {
    pub kind: IdleKind,
    /// Of a range or a call.
    pub name: Option<Name>,
}

impl Place {
    pub const fn nameless(kind: IdleKind) -> Self {
        Self { kind, name: None }
    }
}

#[derive(Default, Clone, Copy)]
struct Tally {
    count: u64,
    total: u64,
    longest: u64,
    /// The gap that was added to last, and how much.
    gap: Window,
    in_gap: u64,
}

impl Tally {
    /// `gaps` is how many gaps this one stands for.
    #[inline]
    fn add(&mut self, gap: Window, gaps: u64, time: u64) {
        if self.gap != gap {
            increase(&mut self.count, gaps);
            self.gap = gap;
            self.in_gap = 0;
        }
        increase(&mut self.total, time);
        increase(&mut self.in_gap, time);
        self.longest = self.longest.max(self.in_gap.min(gap.length()));
    }

    fn merge(&mut self, other: &Self) {
        increase(&mut self.count, other.count);
        increase(&mut self.total, other.total);
        self.longest = self.longest.max(other.longest);
    }

    /// Takes out `part / whole` of it.
    fn split(&mut self, part: u64, whole: u64) -> Self {
        let total = scale(self.total, part, whole);
        let count = scale(self.count, part, whole).max(1);
        let taken = Self { count, total, longest: self.longest.min(total), ..Self::default() };
        self.total -= total;
        self.count = self.count.saturating_sub(count).max(1);
        self.longest = self.longest.min(self.total);
        taken
    }
}

/// The idle time of one place.
#[derive(Default)]
pub struct Time {
    tally: Tally,
    /// What the samples in it stand for.
    functions: Map<Name, Tally>,
    /// Of a range: the time in each call.
    calls: Map<Name, u64>,
}

impl Time {
    #[inline]
    pub fn add(&mut self, gap: Window, time: u64) {
        self.tally.add(gap, 1, time);
    }

    /// Says how some of the time that is added was spent.
    #[inline]
    pub fn note_call(&mut self, call: &Name, time: u64) {
        if let Some(total) = self.calls.get_mut(call) {
            increase(total, time);
        } else if self.calls.len() < MAX_CALLS {
            self.calls.insert(call.clone(), time);
        }
    }

    /// A sample stands for `period` of time. If it hits a shorter gap, it also stands for those that none hit.
    pub fn add_sample(&mut self, gap: Window, function: &Name, period: u64) {
        self.function(function).add(gap, (period / gap.length().max(1)).max(1), period);
    }

    fn function(&mut self, name: &Name) -> &mut Tally {
        let has_room = self.functions.len() < MAX_NAMES || self.functions.contains_key(name);
        self.functions.entry(if has_room { name.clone() } else { OTHER_NAMES.into() }).or_default()
    }

    fn merge(&mut self, other: &Self) {
        self.tally.merge(&other.tally);
        other.functions.iter().for_each(|(name, tally)| self.function(name).merge(tally));
    }

    /// Shares the time among the functions by their samples. Where samples cover too little, the rest stays unnamed.
    fn function_rows(&self) -> Vec<IdleRow> {
        let sampled = sum(self.functions.values().map(|tally| tally.total)).max(self.tally.total / 2);
        let row = |(name, tally): (&Name, &Tally)| {
            let total = scale(self.tally.total, tally.total, sampled);
            let count = tally.count.min(self.tally.count).max(1);
            let longest = tally.longest.min(self.tally.longest).clamp(total / count, total);
            let (kind, key) = (IdleKind::Python, name.clone());
            IdleRow { kind, name: name.clone(), key, count, total, longest, functions: Vec::new(), calls: Vec::new() }
        };
        self.functions.iter().map(row).collect()
    }
}

#[derive(Default)]
pub struct Places(Map<Place, Time>);

impl Places {
    #[inline]
    pub fn at(&mut self, mut place: Place) -> &mut Time {
        if self.0.len() >= MAX_NAMES && place.name.is_some() && !self.0.contains_key(&place) {
            place.name = Some(OTHER_NAMES.into());
        }
        self.0.entry(place).or_default()
    }

    fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(place, time)| self.at(place.clone()).merge(time));
    }

    pub fn into_rows(self) -> Vec<IdleRow> {
        let mut rows = Vec::new();
        for (Place { kind, name }, time) in self.0 {
            let name = name.unwrap_or_else(|| match kind {
                IdleKind::Outside => "(no range or call)".into(),
                IdleKind::Queued => "(next work already launched)".into(),
                _ => "(not known)".into(),
            });
            let Tally { count, total, longest, .. } = time.tally;
            let mut row = IdleRow {
                kind,
                key: name.clone(),
                name,
                count,
                total,
                longest,
                functions: Vec::new(),
                calls: Vec::new(),
            };
            row.calls = time.calls.iter().map(|(name, &total)| IdlePart { name: name.clone(), total }).collect();
            let functions = time.function_rows();
            if matches!(kind, IdleKind::Range | IdleKind::Call) {
                row.functions = functions.into_iter().map(|it| IdlePart { name: it.name, total: it.total }).collect();
            } else if !functions.is_empty() {
                // Each function's share was rounded down.
                let named = sum(functions.iter().map(|function| function.total));
                row.total =
                    Some(total.saturating_sub(named)).filter(|&rest| rest > functions.len() as u64).unwrap_or(0);
                row.longest = longest.min(row.total);
                rows.extend(functions);
            }
            rows.push(row);
        }
        IdleRow::combine(rows.iter().filter(|row| row.total > 0))
    }
}

/// Some consecutive gaps of a thread, as far as they lie in no range.
#[derive(Default)]
pub struct Period {
    window: Window,
    /// All of it, as one range would have it.
    whole: Tally,
    places: Places,
}

impl Period {
    #[inline]
    pub fn at(&mut self, place: Place, gap: Window, piece: Window) -> &mut Time {
        if self.whole.count == 0 {
            self.window = piece;
        }
        self.window.end = self.window.end.max(piece.end);
        self.whole.add(gap, 1, piece.length());
        self.places.at(place)
    }

    /// Moves its last `part` of time to `range`.
    fn give(&mut self, part: u64, range: &mut Time) {
        let length = self.window.length();
        range.tally.merge(&self.whole.split(part, length));
        for (place, time) in &mut self.places.0 {
            let taken = time.tally.split(part, length);
            if let Some(call) = &place.name {
                range.note_call(call, taken.total);
            }
            for (name, tally) in &mut time.functions {
                range.function(name).merge(&tally.split(part, length));
            }
        }
        self.window.end -= part;
    }
}

/// A thread's settled idle time outside ranges. A range that is still open may yet claim it.
#[derive(Default)]
pub struct Unclaimed {
    periods: Vec<Period>,
    /// About how much idle time a period holds.
    grain: u64,
}

impl Unclaimed {
    /// The period to add a gap of this length to.
    #[inline]
    pub fn period(&mut self, length: u64) -> &mut Period {
        let is_full = |last: &Period| last.whole.total > 0 && last.whole.total.saturating_add(length) > self.grain;
        if self.periods.last().is_none_or(is_full) {
            if self.periods.len() == MAX_PERIODS {
                self.coarsen();
            }
            self.periods.push(Period::default());
        }
        let last = self.periods.len() - 1;
        &mut self.periods[last]
    }

    /// Any two neighbours then exceed the grain, so at most half of the periods are left.
    #[cold]
    fn coarsen(&mut self) {
        let grain = sum(self.periods.iter().map(|period| period.whole.total)) / (MAX_PERIODS as u64 / 4) + 1;
        self.grain = grain;
        self.periods.dedup_by(|next, period| {
            let fits = period.whole.total.saturating_add(next.whole.total) <= grain;
            if fits {
                period.window.end = period.window.end.max(next.window.end);
                period.whole.merge(&next.whole);
                period.places.merge(&next.places);
            }
            fits
        });
    }

    /// Gives what lies after `start` to a range.
    pub fn claim(&mut self, start: u64, range: Place, idle: &mut Places) {
        while let Some(period) = self.periods.pop_if(|period| period.window.start >= start || period.whole.count == 0) {
            let range = idle.at(range.clone());
            range.tally.merge(&period.whole);
            for (place, time) in &period.places.0 {
                if let Some(call) = &place.name {
                    range.note_call(call, time.tally.total);
                }
                time.functions.iter().for_each(|(name, tally)| range.function(name).merge(tally));
            }
        }
        if let Some(period) = self.periods.last_mut().filter(|period| period.window.end > start) {
            period.give(period.window.end - start, idle.at(range));
        }
    }

    pub fn release(&mut self, idle: &mut Places) {
        std::mem::take(self).periods.iter().for_each(|period| idle.merge(&period.places));
    }
}
