//! What processes are called.

use rocinject_profile::model::Process;

use crate::analysis::{ProcessReport, Report};
use crate::format::shorten::shorten;
use crate::format::text::escape;

const WIDEST_TITLE: usize = 32;
/// How many runs of ranks a list names.
const RUNS: usize = 6;

fn place(process: &Process) -> String {
    let host = if process.is_remote { format!(" on {}", escape(&process.host)) } else { String::new() };
    format!("PID {}{host}", process.pid)
}

fn own_name(report: &ProcessReport) -> Option<String> {
    let process = &report.summary.process;
    match process.rank {
        Some(rank) if report.has_own_rank => Some(format!("rank {rank}")),
        _ => report.has_own_title.then(|| escape(&process.title)),
    }
}

/// Its rank, or else its title, or else its PID: the first that no other process has.
pub fn label(report: &ProcessReport) -> String {
    own_name(report).unwrap_or_else(|| place(&report.summary.process))
}

/// With its PID and host in any case.
pub fn full_label(report: &ProcessReport) -> String {
    let place = place(&report.summary.process);
    own_name(report).map_or_else(|| place.clone(), |name| format!("{name} ({place})"))
}

/// The labels of all processes, short enough for a column.
pub fn labels(report: &Report) -> Vec<String> {
    let labels: Vec<_> = report.processes.iter().map(label).collect();
    shorten(&labels.iter().map(String::as_str).collect::<Vec<_>>(), Some(WIDEST_TITLE))
}

/// The columns that say which process a row is of.
pub struct Columns {
    pub heading: Vec<&'static str>,
    /// For each process.
    pub cells: Vec<Vec<String>>,
}

impl Columns {
    pub fn of(report: &Report) -> Self {
        let has_hosts = report.summaries().any(|summary| summary.process.is_remote);
        let cells = |(report, label): (&ProcessReport, String)| {
            let process = &report.summary.process;
            let rank = match process.rank {
                _ if report.has_own_title && !report.has_own_rank => label,
                Some(rank) => rank.to_string(),
                None => "-".into(),
            };
            has_hosts.then(|| escape(&process.host)).into_iter().chain([process.pid.to_string(), rank]).collect()
        };
        let heading = has_hosts.then_some("HOST").into_iter().chain(["PID", "RANK"]).collect();
        Self { heading, cells: report.processes.iter().zip(labels(report)).map(cells).collect() }
    }
}

/// Such as `0-2,5`. `members` are positions among the report's processes, in order.
pub fn list(report: &Report, members: &[usize]) -> String {
    let rank = |position: usize| {
        let process = &report.processes[position];
        process.summary.process.rank.filter(|_| process.has_own_rank)
    };
    let follows = |&left: &usize, &right: &usize| {
        rank(left).zip(rank(right)).is_some_and(|(left, right)| left.abs_diff(right) == 1)
    };
    let name = |run: &[usize]| match (rank(run[0]), rank(run[run.len() - 1])) {
        (Some(first), Some(last)) if first < last => format!("{first}-{last}"),
        (Some(rank), _) => rank.to_string(),
        (None, _) => label(&report.processes[run[0]]),
    };
    let most = if members.iter().all(|&position| rank(position).is_some()) { RUNS } else { 1 };
    let mut runs: Vec<_> = members.chunk_by(follows).take(most + 1).map(name).collect();
    runs.iter_mut().skip(most).for_each(|run| *run = "...".into());
    runs.join(",")
}
