//! Everything that is said of a recording. Tables and JSON only lay it out.

use rocinject_profile::model::{Map, ProcessId, Warning};
use rocinject_profile::order::Order;
use rocinject_profile::totals::{IdleRow, Row, Summary};
use serde::Serialize;

use super::stall::{Activity, Stall};
use super::straggler::{self, Doubt, SlowKernel, Straggler};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// One process ran kernels, so there is nothing to compare.
    Alone,
    /// So many were compared.
    Even(usize),
    Straggler(Straggler),
    Stalled(Stall),
    Withheld(Doubt),
}

impl Verdict {
    pub fn is_stalled(&self) -> bool {
        matches!(self, Self::Stalled(_))
    }
}

/// What the verdict means for one process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Straggler,
    Stalled,
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProcessReport {
    pub summary: Summary,
    pub status: Status,
    /// Whether the others wait for it: it is the straggler, or the odd one of a stalled job.
    pub holds_others_up: bool,
    /// Whether its rank tells it from the others. If not, whether its title does.
    pub has_own_rank: bool,
    pub has_own_title: bool,
}

/// The rows are for all processes together, and have the most time first.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Report {
    pub verdict: Verdict,
    /// By rank, and those with none last.
    pub processes: Vec<ProcessReport>,
    pub slow_kernels: Vec<SlowKernel>,
    /// Split by their size, if that was asked for.
    pub kernels: Vec<Row>,
    pub copies: Vec<Row>,
    pub calls: Vec<Row>,
    pub ranges: Vec<Row>,
    pub idle: Vec<IdleRow>,
}

impl Report {
    pub fn process(&self, id: ProcessId) -> Option<&ProcessReport> {
        self.processes.iter().find(|report| report.summary.process.id == id)
    }

    pub fn summaries(&self) -> impl Iterator<Item = &Summary> + Clone {
        self.processes.iter().map(|report| &report.summary)
    }
}

/// Takes one summary of each process.
pub fn analyze(mut summaries: Vec<Summary>) -> Report {
    summaries.order_by_key(|Summary { process, .. }| {
        (process.rank.is_none(), process.rank, process.host.clone(), process.pid, process.id)
    });
    let all: Vec<_> = summaries.iter().collect();
    let Judgement { verdict, compared, slow_kernels } = judge(&all);
    let combine = |rows: fn(&Summary) -> &[Row]| Row::combine(summaries.iter().flat_map(rows));
    let mut report = Report {
        verdict,
        processes: Vec::new(),
        slow_kernels,
        kernels: combine(Summary::shown_kernels),
        copies: combine(|summary| &summary.copies),
        calls: combine(|summary| &summary.calls),
        ranges: combine(|summary| &summary.ranges),
        idle: IdleRow::combine(summaries.iter().flat_map(|summary| &summary.idle)),
    };

    let mut ranks: Map<Option<u64>, usize> = Map::default();
    let mut titles: Map<String, usize> = Map::default();
    for Summary { process, .. } in &summaries {
        *ranks.entry(process.rank).or_default() += 1;
        *titles.entry(process.title.clone()).or_default() += 1;
    }
    let is_one_of_several = summaries.len() > 1;
    for (position, summary) in summaries.into_iter().enumerate() {
        let process = &summary.process;
        let holds_others_up = match &report.verdict {
            Verdict::Straggler(straggler) => straggler.process == position,
            Verdict::Stalled(stall) => stall.odd == Some(position),
            _ => false,
        };
        let status = match &report.verdict {
            Verdict::Stalled(stall) => match stall.group_of(position).map(|group| &group.activity) {
                None | Some(Activity::Running | Activity::Exited) => Status::Unknown,
                Some(_) => Status::Stalled,
            },
            Verdict::Straggler(_) if holds_others_up => Status::Straggler,
            Verdict::Withheld(_) => Status::Unknown,
            _ if compared.binary_search(&position).is_ok() => Status::Ok,
            _ => Status::Unknown,
        };
        let has_own_rank = process.rank.is_some() && ranks[&process.rank] == 1;
        let has_own_title = is_one_of_several && !process.title.is_empty() && titles[&process.title] == 1;
        report.processes.push(ProcessReport { summary, status, holds_others_up, has_own_rank, has_own_title });
    }
    report
}

struct Judgement {
    verdict: Verdict,
    compared: Vec<usize>,
    slow_kernels: Vec<SlowKernel>,
}

fn judge(summaries: &[&Summary]) -> Judgement {
    let only = |verdict| Judgement { verdict, compared: Vec::new(), slow_kernels: Vec::new() };
    if summaries.iter().any(|summary| summary.warnings.contains(&Warning::TraceCutShort)) {
        return only(Verdict::Withheld(Doubt::CutShort));
    }
    if let Some(stall) = Stall::find(summaries) {
        return only(Verdict::Stalled(stall));
    }
    if summaries.iter().any(|summary| summary.signal().is_some()) {
        return only(Verdict::Withheld(Doubt::CutShort));
    }
    let finding = straggler::find(summaries);
    let workers = summaries.iter().filter(|summary| !summary.kernels.is_empty()).count();
    let verdict = match finding.result {
        _ if workers == 1 => Verdict::Alone,
        Ok(Some(straggler)) => Verdict::Straggler(straggler),
        Ok(None) => Verdict::Even(finding.compared.len()),
        Err(doubt) => Verdict::Withheld(doubt),
    };
    Judgement { verdict, compared: finding.compared, slow_kernels: finding.slow }
}
