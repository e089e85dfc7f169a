//! Changes in idle time, in communication that nothing overlaps, and in copies.

use std::cmp::Reverse;

use rocinject_profile::math::sum;
use rocinject_profile::model::{Name, SortedMap};
use rocinject_profile::order::Order;
use rocinject_profile::totals::{GpuTime, IdleKind};

use super::steps::{Side, Steps};
use super::{Breakdown, Change, Direction, NOISE, Subject};

/// The idle time of a step in one range, call or function.
#[derive(Default)]
struct Idle {
    name: Option<Name>,
    time: f64,
    functions: SortedMap<Name, f64>,
}

pub fn of(side: &Side) -> Option<Breakdown> {
    let is_known = side.is_whole() && side.processes.iter().any(|process| !process.summary.gpus.is_empty());
    let mean = |part: fn(Breakdown) -> f64| side.mean(|process| part(of_process(process)));
    is_known.then(|| Breakdown {
        compute: mean(|parts| parts.compute),
        communication: mean(|parts| parts.communication),
        copies: mean(|parts| parts.copies),
        idle: mean(|parts| parts.idle),
    })
}

/// The steps of all its GPUs together.
fn gpu_steps(process: &Steps) -> f64 {
    process.count * process.summary.gpus.len().max(1) as f64
}

/// Idle time is what is left of a step, which leaves out the time before the first step and after the last.
fn of_process(process: &Steps) -> Breakdown {
    let part = |time: fn(&GpuTime) -> u64| sum(process.summary.gpus.iter().map(time)) as f64 / gpu_steps(process);
    let (compute, communication, copies) =
        (part(|gpu| gpu.compute), part(|gpu| gpu.communication), part(|gpu| gpu.copies));
    Breakdown { compute, communication, copies, idle: (process.step - compute - communication - copies).max(0.0) }
}

pub fn changes(old: &Side, new: &Side) -> Vec<Change> {
    let Some((before, after)) = of(old).zip(of(new)) else { return Vec::new() };
    // A window's ends can fall anywhere in a step, which moves each part by up to this.
    let doubt = |side: &Side, time: f64| time.min(side.step() - time).max(0.0) / side.steps().max(4.0);
    let change = |subject, before: f64, after: f64| {
        let direction = if after > before { Direction::More } else { Direction::Less };
        let noise = (NOISE * old.step()).max(doubt(old, before) + doubt(new, after));
        ((after - before).abs() > noise).then(|| Change::new(subject, direction, before, after))
    };
    let mut changes = Vec::new();
    let (old_rows, new_rows) = (idle_rows(old), idle_rows(new));
    // Recordings with and without ranges, calls or samples put the same gap down to different things.
    let evidence = |side: &Side| {
        side.processes
            .first()
            .map(|it| (it.summary.process.kinds, it.summary.samples > 0, it.summary.ranges.is_empty()))
    };
    if !old_rows.is_empty() && !new_rows.is_empty() && evidence(old) == evidence(new) {
        let none = Idle::default();
        for key in old_rows.keys().chain(new_rows.keys().filter(|key| !old_rows.contains_key(*key))) {
            let (before, after) = (old_rows.get(key).unwrap_or(&none), new_rows.get(key).unwrap_or(&none));
            changes.extend(change(Subject::Idle, before.time, after.time).map(|change| Change {
                name: after.name.clone().or(before.name.clone()),
                idle_kind: Some(key.0),
                function: main_function(before, after),
                ..change
            }));
        }
    }
    if changes.is_empty() {
        changes.extend(change(Subject::Idle, before.idle, after.idle));
    }
    changes.extend(change(Subject::Communication, before.communication, after.communication));
    changes.extend(change(Subject::Copies, before.copies, after.copies));
    changes
}

fn idle_rows(side: &Side) -> SortedMap<(IdleKind, Name), Idle> {
    let mut all: SortedMap<_, Idle> = SortedMap::new();
    for process in &side.processes {
        let mut rows: Vec<_> = process.summary.idle.iter().filter(|row| row.total > 0).collect();
        rows.order_by_key(|row| Reverse(row.longest));
        let in_steps = of_process(process).idle * gpu_steps(process);
        let total = sum(rows.iter().map(|row| row.total)) as f64;
        let mut excess = if process.has_idle_ends { (total - in_steps).max(0.0) } else { 0.0 };
        for row in rows {
            // The time before the first step and after the last is in the longest gaps.
            let outside_steps = excess.min(row.total as f64).min(2.0 * row.longest as f64);
            excess -= outside_steps;
            let weight = (1.0 - outside_steps / row.total as f64) / gpu_steps(process) / side.processes.len() as f64;
            let idle = all.entry((row.kind, row.key.clone())).or_default();
            idle.name.get_or_insert_with(|| row.name.clone());
            idle.time += weight * row.total as f64;
            for function in &row.functions {
                *idle.functions.entry(function.name.clone()).or_default() += weight * function.total as f64;
            }
        }
    }
    all
}

/// The Python function that has at least half of the change.
fn main_function(before: &Idle, after: &Idle) -> Option<Name> {
    let time = |idle: &Idle, name| idle.functions.get(name).copied().unwrap_or(0.0);
    let share = |name| (time(after, name) - time(before, name)) / (after.time - before.time);
    let names = before.functions.keys().chain(after.functions.keys());
    names.max_by(|left, right| share(left).total_cmp(&share(right))).filter(|name| share(name) >= 0.5).cloned()
}
