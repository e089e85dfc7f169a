//! Adding spans up, in memory that does not grow with their number.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use rocinject_abi::ring::Domain;

use super::busy::Busy;
use super::span::{Name, Span, Who};

/// The bytes that one table's rows may take: over 30,000 short names. Later ones share a row.
const MEMORY: usize = 8 << 20;
const OVERHEAD: usize = 220;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Table {
    Kernels,
    Copies,
    Calls,
    Markers,
}

impl Table {
    pub const ALL: [Self; 4] = [Self::Kernels, Self::Copies, Self::Calls, Self::Markers];

    pub fn of(domain: Domain) -> Self {
        match domain {
            Domain::Kernel => Self::Kernels,
            Domain::Copy => Self::Copies,
            Domain::Marker => Self::Markers,
            _ => Self::Calls,
        }
    }

    pub fn name(self) -> &'static str {
        ["kernels", "copies", "calls", "markers"][self as usize]
    }
}

/// Times are in nanoseconds.
#[derive(Clone)]
pub struct Total {
    pub name: Rc<Name>,
    pub count: u64,
    pub time: u64,
    pub longest: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Rows {
    by_digest: BTreeMap<u64, Total>,
    size: usize,
    other: Option<Total>,
}

impl Rows {
    pub fn add(&mut self, more: &Total) {
        let blank = |name| Total { name, count: 0, time: 0, longest: 0, bytes: 0 };
        let row = match self.by_digest.get_mut(&more.name.digest) {
            Some(row) => row,
            None if self.size > MEMORY => self.other.get_or_insert_with(|| blank(Name::new(b"(other names)".into()))),
            None => {
                self.size += OVERHEAD + more.name.text.len() + more.name.quoted.len();
                self.by_digest.entry(more.name.digest).or_insert(blank(more.name.clone()))
            }
        };
        row.count = row.count.saturating_add(more.count);
        row.time = row.time.saturating_add(more.time);
        row.longest = row.longest.max(more.longest);
        row.bytes = row.bytes.saturating_add(more.bytes);
    }

    pub fn iter(&self) -> impl Iterator<Item = &Total> {
        self.by_digest.values().chain(&self.other)
    }

    /// The most time first.
    pub fn sorted(&self) -> Vec<&Total> {
        let mut rows: Vec<_> = self.iter().collect();
        rows.sort_unstable_by_key(|&row| (Reverse(row.time), &row.name.text));
        rows
    }

    pub fn time(&self) -> u64 {
        self.iter().fold(0, |sum, row| sum.saturating_add(row.time))
    }
}

#[derive(Default)]
pub struct Totals {
    pub events: u64,
    tables: [Rows; Table::ALL.len()],
    pub gpus: BTreeMap<u16, Busy>,
    /// From the first end, or the first start of a kernel, to the last end.
    pub extent: Option<Range<u64>>,
    /// The kernel that ended last.
    pub last: Option<Span>,
}

impl Totals {
    pub fn add(&mut self, Span { event, name }: &Span) {
        let time = event.end - event.start;
        let bytes = if event.domain == Domain::Copy { event.detail[0] } else { 0 };
        let one = Total { name: name.clone(), count: 1, time, longest: time, bytes };
        self.tables[Table::of(event.domain) as usize].add(&one);
        let mut first = event.end;
        if event.domain == Domain::Kernel {
            self.gpus.entry(event.gpu).or_default().add(event.start, event.end);
            first = event.start;
            if self.last.as_ref().is_none_or(|last| last.event.end <= event.end) {
                self.last = Some(Span { event: *event, name: name.clone() });
            }
        }
        let extent = self.extent.get_or_insert(first..event.end);
        *extent = extent.start.min(first)..extent.end.max(event.end);
        self.events += 1;
    }

    pub fn table(&self, table: Table) -> &Rows {
        &self.tables[table as usize]
    }

    pub fn table_mut(&mut self, table: Table) -> &mut Rows {
        &mut self.tables[table as usize]
    }
}

/// What one process did in one window.
pub struct Summary {
    pub who: Who,
    /// In Unix time. It stretches to hold the kernels that ran over.
    pub window: Range<u64>,
    pub totals: Totals,
    /// What had begun and not ended, the oldest first.
    pub unfinished: Vec<Span>,
    /// Events that are in no total and in no trace.
    pub dropped: u64,
    /// Events that could not have been listed as unfinished.
    pub untracked: u64,
    /// Whether the process ended in the window.
    pub has_exited: bool,
}

impl Summary {
    pub fn length(&self) -> u64 {
        self.window.end.saturating_sub(self.window.start)
    }

    pub fn age(&self, span: &Span) -> u64 {
        self.window.end.saturating_sub(span.event.start)
    }
}
