//! The rows of the tables, and a table whose memory does not grow with the number of names.

use std::cmp::Reverse;
use std::hash::Hash;

use serde::{Deserialize, Serialize};

use super::durations::Durations;
use super::numbers;
use crate::math::{increase, sum};
use crate::model::{Detail, Grid, Map, Name, Span};
use crate::order::Order;

pub const OTHER_NAMES: &str = "(other names)";

/// The sum of the spans that share a name. Times are in nanoseconds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    pub name: Name,
    /// What the row is known by in any process and run. It differs from the name only for ranges with numbers.
    pub key: Name,
    /// Only where kernels are split by their size.
    pub grid: Option<Grid>,
    pub count: u64,
    pub total: u64,
    pub longest: u64,
    /// Of copies.
    pub bytes: u64,
    /// When its first and its last span began.
    pub first_start: u64,
    pub last_start: u64,
    /// Of ranges: the time of the kernels and copies that were launched inside them, and their number.
    pub gpu_time: u64,
    pub launches: u64,
    /// Of kernels, and of RCCL's calls.
    pub is_communication: bool,
    /// Whether its spans are whole graphs.
    pub is_graph: bool,
    squares: u128,
    durations: Durations,
}

impl Row {
    pub fn new(name: Name) -> Self {
        Self {
            key: name.clone(),
            name,
            grid: None,
            count: 0,
            total: 0,
            longest: 0,
            bytes: 0,
            first_start: u64::MAX,
            last_start: 0,
            gpu_time: 0,
            launches: 0,
            is_communication: false,
            is_graph: false,
            squares: 0,
            durations: Durations::default(),
        }
    }

    #[inline]
    pub fn add(&mut self, span: &Span) {
        let duration = span.duration();
        self.count += 1;
        increase(&mut self.total, duration);
        self.longest = self.longest.max(duration);
        self.first_start = self.first_start.min(span.start);
        self.last_start = self.last_start.max(span.start);
        self.squares = self.squares.saturating_add(u128::from(duration) * u128::from(duration));
        self.durations.add(duration);
        match span.detail {
            Detail::Bytes(bytes) => increase(&mut self.bytes, bytes),
            Detail::Graph => self.is_graph = true,
            _ => {}
        }
    }

    fn merge(&mut self, other: &Self) {
        increase(&mut self.count, other.count);
        increase(&mut self.total, other.total);
        increase(&mut self.bytes, other.bytes);
        increase(&mut self.gpu_time, other.gpu_time);
        increase(&mut self.launches, other.launches);
        self.longest = self.longest.max(other.longest);
        self.first_start = self.first_start.min(other.first_start);
        self.last_start = self.last_start.max(other.last_start);
        self.squares = self.squares.saturating_add(other.squares);
        self.durations.merge(&other.durations);
    }

    /// The row of the names that found no room.
    pub fn is_other(&self) -> bool {
        self.name.as_str() == OTHER_NAMES
    }

    pub fn mean(&self) -> u64 {
        self.total.checked_div(self.count).unwrap_or(0)
    }

    pub fn median(&self) -> u64 {
        self.durations.percentile(50)
    }

    /// The distance between the quartiles, which a few long spans do not move.
    pub fn spread(&self) -> u64 {
        self.durations.percentile(75).saturating_sub(self.durations.percentile(25))
    }

    pub fn p99(&self) -> u64 {
        self.durations.percentile(99)
    }

    /// Of one span's duration.
    pub fn variance(&self) -> f64 {
        if self.count < 2 {
            return 0.0;
        }
        let (count, total) = (self.count as f64, self.total as f64);
        ((self.squares as f64 - total * total / count) / (count - 1.0)).max(0.0)
    }

    /// One row for each key and grid, the most time first.
    pub fn combine<'a>(rows: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        let mut combined: Map<(&Name, Option<Grid>), Self> = Map::default();
        let mut common = String::new();
        for row in rows {
            let add = |sum: &mut Self| {
                sum.merge(row);
                sum.name = common_name(&row.key, &sum.name, &row.name, &mut common);
            };
            combined.entry((&row.key, row.grid)).and_modify(add).or_insert_with(|| row.clone());
        }
        sorted(combined.into_values().collect())
    }
}

/// `scratch` saves an allocation when the name stays as it is.
pub fn common_name(key: &Name, left: &Name, right: &Name, scratch: &mut String) -> Name {
    if left == right {
        return left.clone();
    }
    numbers::write_common(key.as_str(), left.as_str(), right.as_str(), scratch);
    if scratch == left.as_str() { left.clone() } else { Name::new(scratch) }
}

fn sorted(mut rows: Vec<Row>) -> Vec<Row> {
    rows.order_by(|left, right| {
        (Reverse(left.total), &left.key, left.grid).cmp(&(Reverse(right.total), &right.key, right.grid))
    });
    rows
}

pub struct Entry<X> {
    pub row: Row,
    /// What was worked out from the name, once.
    pub facts: X,
    /// Whether it came while the table had room, and so is never folded away.
    pub is_permanent: bool,
}

/// The names that come first fill half of a table's memory, and stay. When the other half is full, its lighter rows
/// are folded into one, so that a name that takes much time has a row however late it comes.
pub struct Table<K, X = ()> {
    positions: Map<K, usize>,
    /// The permanent ones first.
    entries: Vec<(K, Entry<X>)>,
    permanent_size: usize,
    later_size: usize,
    other: Option<Row>,
}

impl<K, X> Default for Table<K, X> {
    fn default() -> Self {
        Self { positions: Map::default(), entries: Vec::new(), permanent_size: 0, later_size: 0, other: None }
    }
}

fn footprint(row: &Row) -> usize {
    2 * size_of::<Row>() + row.name.footprint()
}

impl<K: Hash + Eq + Clone, X> Table<K, X> {
    /// `memory` is how many bytes the table may take.
    #[inline]
    pub fn entry(&mut self, key: &K, memory: usize, make: impl FnOnce() -> (Row, X)) -> &mut Entry<X> {
        let position = match self.positions.get(key) {
            Some(&position) => position,
            None => self.insert(key, memory, make()),
        };
        &mut self.entries[position].1
    }

    /// The row of this key, or else that of the other names.
    pub fn row_or_other(&mut self, key: &K) -> &mut Row {
        match self.positions.get(key) {
            Some(&position) => &mut self.entries[position].1.row,
            None => self.other.get_or_insert_with(|| Row::new(OTHER_NAMES.into())),
        }
    }

    #[cold]
    fn insert(&mut self, key: &K, memory: usize, (row, facts): (Row, X)) -> usize {
        let is_permanent = self.later_size == 0 && self.permanent_size < memory / 2;
        if is_permanent {
            self.permanent_size += footprint(&row);
        } else {
            if self.later_size > memory / 2 {
                self.fold_lighter_half();
            }
            self.later_size += footprint(&row);
        }
        self.positions.insert(key.clone(), self.entries.len());
        self.entries.push((key.clone(), Entry { row, facts, is_permanent }));
        self.entries.len() - 1
    }

    fn fold_lighter_half(&mut self) {
        let first = self.entries.partition_point(|(_, entry)| entry.is_permanent);
        self.entries[first..].order_by_key(|(_, entry)| Reverse((entry.row.total, entry.row.count)));
        let other = self.other.get_or_insert_with(|| Row::new(OTHER_NAMES.into()));
        for (key, entry) in self.entries.drain(first.midpoint(self.entries.len())..) {
            self.positions.remove(&key);
            other.merge(&entry.row);
        }
        self.later_size = 0;
        for (position, (key, entry)) in self.entries.iter().enumerate().skip(first) {
            self.positions.insert(key.clone(), position);
            self.later_size += footprint(&entry.row);
        }
    }

    /// The most time first.
    pub fn into_rows(self) -> Vec<Row> {
        let rows = self.entries.into_iter().map(|(_, entry)| entry.row).chain(self.other);
        sorted(rows.filter(|row| row.count > 0 || row.launches > 0).collect())
    }
}

/// What the launching thread was in while a GPU was idle.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IdleKind {
    Range,
    Call,
    /// A Python function. Its figures are estimated from samples.
    Python,
    /// No range and no call.
    Outside,
    /// The thread does not matter: the next work had been launched before the gap began.
    Queued,
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct IdleRow {
    pub kind: IdleKind,
    pub name: Name,
    /// As in a [`Row`].
    pub key: Name,
    /// The number of gaps that it had a part in.
    pub count: u64,
    pub total: u64,
    /// Its largest part in one gap.
    pub longest: u64,
    /// The Python functions that the time in a range or a call was spent in.
    pub functions: Vec<IdlePart>,
    /// The calls that the time in a range was spent in.
    pub calls: Vec<IdlePart>,
}

/// It is a type of its own so that a node's message cannot nest without end.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct IdlePart {
    pub name: Name,
    pub total: u64,
}

impl IdlePart {
    /// Leaves one for each name, the most time first.
    fn combine(parts: &mut Vec<Self>) {
        parts.order_by(|left, right| left.name.cmp(&right.name));
        let add_up =
            |same: &[Self]| Self { name: same[0].name.clone(), total: sum(same.iter().map(|part| part.total)) };
        *parts = parts.chunk_by(|left, right| left.name == right.name).map(add_up).collect();
        parts.order_by_key(|part| Reverse(part.total));
    }
}

impl IdleRow {
    pub fn mean(&self) -> u64 {
        self.total.checked_div(self.count).unwrap_or(0)
    }

    /// One row for each kind and key, the most time first.
    pub fn combine<'a>(rows: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        let mut combined: Map<(IdleKind, &Name), Self> = Map::default();
        let mut common = String::new();
        for row in rows {
            let add = |sum: &mut Self| {
                increase(&mut sum.count, row.count);
                increase(&mut sum.total, row.total);
                sum.longest = sum.longest.max(row.longest);
                sum.name = common_name(&row.key, &sum.name, &row.name, &mut common);
                sum.functions.extend_from_slice(&row.functions);
                sum.calls.extend_from_slice(&row.calls);
            };
            combined.entry((row.kind, &row.key)).and_modify(add).or_insert_with(|| row.clone());
        }
        let mut rows: Vec<_> = combined.into_values().collect();
        for row in &mut rows {
            IdlePart::combine(&mut row.functions);
            IdlePart::combine(&mut row.calls);
        }
        rows.order_by(|left, right| {
            (Reverse(left.total), left.kind, &left.key).cmp(&(Reverse(right.total), right.kind, &right.key))
        });
        rows
    }
}
