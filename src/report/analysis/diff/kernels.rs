//! Kernels that are slower, faster, new or gone.

use rocinject_profile::model::{Grid, Map, Name, SortedMap};
use rocinject_profile::totals::Row;

use super::steps::{Side, Steps};
use super::{Change, Direction, Subject, is_beyond_noise};

/// A kernel's change must be this share of the time in all kernels to be listed.
const LEAST_EFFECT: f64 = 0.001;
/// With fewer launches than this their spread says little, and each is taken to vary by [`UNKNOWN_SPREAD`].
const FEW_LAUNCHES: u64 = 5;
const UNKNOWN_SPREAD: f64 = 0.04;

/// The kernels of some processes.
struct Kernels {
    /// One row for each launch size.
    by_name: Map<Name, SortedMap<Option<Grid>, Row>>,
    /// The steps of all of them together.
    steps: f64,
    processes: f64,
}

impl Kernels {
    fn of<'a>(processes: impl Iterator<Item = &'a Steps<'a>> + Clone) -> Self {
        let mut by_name: Map<_, SortedMap<_, _>> = Map::default();
        for row in Row::combine(processes.clone().flat_map(|process| process.summary.shown_kernels())) {
            by_name.entry(row.key.clone()).or_default().insert(row.grid, row);
        }
        let steps = processes.clone().map(|process| process.count).sum();
        Self { by_name, steps, processes: processes.count() as f64 }
    }

    fn has_other_names(&self) -> bool {
        self.by_name.values().flat_map(SortedMap::values).any(Row::is_other)
    }
}

/// One row for all launch sizes.
fn merged(sizes: &SortedMap<Option<Grid>, Row>) -> Option<Row> {
    let mut rows: Vec<_> = sizes.values().cloned().collect();
    rows.iter_mut().for_each(|row| row.grid = None);
    Row::combine(&rows).pop().filter(|row| !row.is_other())
}

/// `has_longer_step` allows a kernel that runs more often to be named as the cause.
pub fn changes(old: &Side, new: &Side, has_longer_step: bool) -> Vec<Change> {
    let (before, after) = (Kernels::of(old.processes.iter()), Kernels::of(new.processes.iter()));
    let mut changes = missing(&before, &after, Direction::Gone);
    changes.extend(missing(&after, &before, Direction::New));
    let mut by_rank = by_rank(old, new);
    let least = LEAST_EFFECT * old.kernel_time();
    for name in after.by_name.keys() {
        let change = by_rank.remove(name).or_else(|| speed(name, &before, &after));
        let change = change.or_else(|| has_longer_step.then(|| frequency(name, &before, &after)).flatten());
        changes.extend(change.filter(|change| change.effect.abs() >= least));
    }
    changes
}

/// The kernels of `these` that `those` lack, although their window was long enough to hold one.
fn missing(these: &Kernels, those: &Kernels, direction: Direction) -> Vec<Change> {
    if those.has_other_names() {
        return Vec::new();
    }
    let only_here = these.by_name.iter().filter(|(name, _)| !those.by_name.contains_key(*name));
    let rows = only_here.filter_map(|(_, sizes)| merged(sizes));
    let change = |row: Row| {
        let time = row.total as f64 / these.steps;
        let (old, new) = if direction == Direction::New { (0.0, time) } else { (time, 0.0) };
        Change { name: Some(row.name), ..Change::new(Subject::Kernel, direction, old, new) }
    };
    rows.filter(|row| row.count as f64 / these.steps * those.steps / those.processes >= 0.5).map(change).collect()
}

fn mean(row: &Row) -> f64 {
    row.total as f64 / row.count.max(1) as f64
}

fn variance_of_mean(row: &Row) -> f64 {
    let least = if row.count < FEW_LAUNCHES { UNKNOWN_SPREAD * mean(row) } else { 0.0 };
    row.variance().max(least * least) / row.count.max(1) as f64
}

/// Compares launches of the same size where most have one in both, so that another mix of sizes is no change.
fn speed(name: &Name, before: &Kernels, after: &Kernels) -> Option<Change> {
    let (old_sizes, new_sizes) = (before.by_name.get(name)?, after.by_name.get(name)?);
    let (old_all, new_all) = (merged(old_sizes)?, merged(new_sizes)?);
    let mut pairs: Vec<_> = new_sizes.iter().filter_map(|(grid, new)| Some((old_sizes.get(grid)?, new))).collect();
    if pairs.iter().map(|(_, new)| new.total as f64).sum::<f64>() < new_all.total as f64 / 2.0 {
        pairs = vec![(&old_all, &new_all)];
    }
    // What the new launches took, and what they would have taken before.
    let [mut launches, mut old_time, mut new_time, mut variance] = [0.0; 4];
    for (old, new) in pairs {
        let count = new.count as f64;
        launches += count;
        old_time += count * mean(old);
        new_time += count * mean(new);
        variance += count * count * (variance_of_mean(old) + variance_of_mean(new));
    }
    let direction = if new_time > old_time { Direction::Slower } else { Direction::Faster };
    is_beyond_noise(new_time - old_time, old_time, variance).then(|| Change {
        name: Some(name.clone()),
        effect: (new_time - old_time) / after.steps,
        ..Change::new(Subject::Kernel, direction, old_time / launches, new_time / launches)
    })
}

fn frequency(name: &Name, before: &Kernels, after: &Kernels) -> Option<Change> {
    let (old, new) = (merged(before.by_name.get(name)?)?, merged(after.by_name.get(name)?)?);
    let growth = (new.count as f64 / after.steps) / (old.count as f64 / before.steps) - 1.0;
    // Each window can hold a step more or less of this kernel, or a launch more or less of a rare one.
    let doubt = |kernels: &Kernels, row: &Row| kernels.processes / kernels.steps.min(row.count as f64);
    let time = old.total as f64 / before.steps;
    let change = Change::new(Subject::Kernel, Direction::MoreOften, time, time * (1.0 + growth));
    (growth > 0.05 + doubt(before, &old) + doubt(after, &new)).then(|| Change { name: Some(name.clone()), ..change })
}

/// The kernels that are slower on at most half of the ranks. A mean over all would hide them, and the others wait.
fn by_rank(old: &Side, new: &Side) -> Map<Name, Change> {
    let rank = |process: &Steps| process.summary.process.rank;
    let ranks: Vec<_> = new.processes.iter().map(rank).collect();
    let has_own_ranks = ranks.iter().all(Option::is_some) && ranks.is_sorted_by(|left, right| left < right);
    if !has_own_ranks || !old.processes.iter().map(rank).eq(ranks.iter().copied()) {
        return Map::default();
    }
    let mut slower: Map<Name, Vec<Change>> = Map::default();
    for (old, new) in old.processes.iter().zip(&new.processes) {
        let (before, after) = (Kernels::of([old].into_iter()), Kernels::of([new].into_iter()));
        let changes = after.by_name.keys().filter_map(|name| Some((name, speed(name, &before, &after)?)));
        for (name, change) in changes.filter(|(_, change)| change.direction == Direction::Slower) {
            slower.entry(name.clone()).or_default().push(Change { ranks: rank(new).into_iter().collect(), ..change });
        }
    }
    let combine = |(name, changes): (Name, Vec<Change>)| {
        let mean = |value: fn(&Change) -> f64| changes.iter().map(value).sum::<f64>() / changes.len() as f64;
        let change = Change {
            ranks: changes.iter().flat_map(|change| change.ranks.clone()).collect(),
            old: mean(|change| change.old),
            new: mean(|change| change.new),
            effect: mean(|change| change.effect),
            ..changes.first()?.clone()
        };
        (2 * changes.len() <= ranks.len()).then_some((name, change))
    };
    slower.into_iter().filter_map(combine).collect()
}
