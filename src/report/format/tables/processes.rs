//! The tables that have a row for each process or GPU.

use std::cmp::Reverse;

use rocinject_profile::model::{Exit, Kind, SortedMap, Source};
use rocinject_profile::order::Order;
use rocinject_profile::totals::{GpuTime, Summary};

use super::section::{Layout, Line, MANY_PROCESSES, first_rows};
use super::who::{self, Columns};
use crate::analysis::Report;
use crate::format::text::{align, percent, signal, time};

/// The positions of the processes that get a row, and a line for the rest.
fn shown(report: &Report, layout: &Layout) -> (Vec<usize>, Option<String>) {
    let count = report.processes.len();
    let most = layout.height.map_or(MANY_PROCESSES.max(layout.rows), |height| height * 2 / 3);
    let mut positions: Vec<_> = (0..count).collect();
    if count <= most {
        return (positions, None);
    }
    positions.order_by_key(|&position| {
        let process = &report.processes[position];
        Reverse((process.holds_others_up, process.summary.compute_time()))
    });
    positions.truncate(layout.height.map_or(layout.rows, |height| height / 3));
    let rest = format!("and {} more, with no more compute time", count - positions.len());
    (positions, Some(rest))
}

fn busy(summary: &Summary) -> String {
    let share = |time: &GpuTime| {
        let (share, window) =
            (format!("GPU {} {}", time.gpu, percent(time.busy(), time.known())), summary.window.length());
        if time.known() < window / 2 { format!("{share} of {} known", percent(time.known(), window)) } else { share }
    };
    let mut text = match summary.process.source {
        _ if !summary.process.kinds.contains(Kind::Kernel) => "-".into(),
        _ if summary.gpus.iter().all(|time| time.known() == 0) => "no kernel ended".into(),
        source => {
            let shares: Vec<_> = summary.gpus.iter().filter(|time| time.known() > 0).map(share).collect();
            shares.join(", ") + if source == Source::HipEvents { " by HIP events" } else { "" }
        }
    };
    match summary.exit {
        Some(Exit::Signal(number)) => text += &format!(" ({})", signal(number)),
        Some(_) => text += " (exited)",
        None => {}
    }
    text
}

pub fn overview(report: &Report, layout: &Layout) -> Vec<String> {
    let columns = Columns::of(report);
    let (positions, rest) = shown(report, layout);
    let table = |is_compared: bool| {
        let row = |&position: &usize| {
            let summary = &report.processes[position].summary;
            let mut cells = columns.cells[position].clone();
            cells.extend([time(summary.window.length()), summary.events.to_string(), summary.dropped().to_string()]);
            if is_compared {
                cells.extend([summary.compute_time(), summary.collective_time()].map(time));
            }
            cells.push(busy(summary));
            cells
        };
        let compared: &[_] = if is_compared { &["COMPUTE", "COLLECTIVES"] } else { &[] };
        let heading = [&columns.heading[..], &["WINDOW", "EVENTS", "DROPPED"], compared, &["BUSY"]].concat();
        align(&heading, positions.iter().map(row).collect())
    };
    let mut lines = table(report.processes.len() > 1);
    if lines.iter().any(|line| layout.width.is_some_and(|width| line.len() > width)) {
        lines = table(false);
    }
    lines.extend(rest);
    lines
}

/// Where each GPU's window went.
pub fn gpus(report: &Report, layout: &Layout) -> Vec<String> {
    let row = |label: &str, gpu: String, parts: [u64; 5]| {
        let window = parts.into_iter().fold(0, u64::saturating_add);
        [label.into(), gpu].into_iter().chain(parts.map(|part| percent(part, window))).chain([String::new()]).collect()
    };
    let parts = |time: &GpuTime| [time.compute, time.communication, time.copies, time.idle, time.unknown];
    let labels = who::labels(report);
    let (positions, rest) = shown(report, layout);
    let mut rows: Vec<Vec<String>> = Vec::new();
    // The table of processes has the same ranks, so one row for the job says more.
    if rest.is_none() || layout.height.is_some() {
        for position in positions {
            let gpus = &report.processes[position].summary.gpus;
            rows.extend(gpus.iter().map(|time| row(&labels[position], time.gpu.to_string(), parts(time))));
        }
    }
    let all = report.summaries().flat_map(|summary| &summary.gpus).map(parts);
    let add = |sum: [u64; 5], more: [u64; 5]| std::array::from_fn(|part| sum[part].saturating_add(more[part]));
    if let Some(sum) = all.reduce(add).filter(|_| rest.is_some()) {
        rows.push(row(&format!("all {}", report.processes.len()), "-".into(), sum));
    }
    let lines = align(&["WHO", "GPU", "COMPUTE", "COMM", "COPIES", "IDLE", "UNKNOWN", ""], rows);
    lines.into_iter().map(|line| line.trim_end().into()).collect()
}

/// Ranks that made the same number of a collective share a row.
pub fn collectives(report: &Report, layout: &Layout) -> Vec<String> {
    let counts: Vec<_> = report.summaries().map(Summary::collectives).collect();
    let mut kinds = SortedMap::<&str, u64>::new();
    for (name, &count) in counts.iter().flatten() {
        let most = kinds.entry(name).or_default();
        *most = count.max(*most);
    }
    let mut kinds: Vec<_> = kinds.into_iter().collect();
    kinds.order_by_key(|&(_, most)| Reverse(most));
    let mut rows = Vec::new();
    for (name, _) in kinds {
        let mut groups = SortedMap::<u64, Vec<usize>>::new();
        for (position, process) in report.processes.iter().enumerate() {
            // That a rank made none says much, and that a helper made none says nothing.
            if process.has_own_rank || !counts[position].is_empty() {
                groups.entry(counts[position].get(name).copied().unwrap_or(0)).or_default().push(position);
            }
        }
        rows.extend(groups.into_iter().rev().map(|(count, members)| (name, count, members)));
    }
    let line = |(name, count, members): &(&str, u64, Vec<usize>)| {
        Line::new(vec![who::list(report, members), count.to_string()], name)
    };
    first_rows(&["RANKS", "EACH MADE", "COLLECTIVE"], &rows, layout, line)
}
