//! What a report says of one process, as the fields of a JSON object.

use rocinject_profile::model::{Exit, Kind, LossKind, Name, Source, Warning};
use rocinject_profile::totals::{GpuTime, IdleKind, IdlePart, IdleRow, Row, Summary, Unfinished};
use serde::Serialize;

use crate::analysis::{ProcessReport, Report, Status, Verdict};

/// `docs/analysis.md` describes each.
#[derive(Serialize)]
pub struct Fields<'a> {
    verdict: Status,
    title: &'a str,
    started_at: f64,
    ended_at: f64,
    events: u64,
    dropped: u64,
    losses: Losses,
    kernels_timed_by: Source,
    gpus: Vec<Gpu>,
    kernels: Vec<Total<'a>>,
    copies: Vec<Total<'a>>,
    calls: Vec<Total<'a>>,
    markers: Vec<Total<'a>>,
    ranges: Vec<Total<'a>>,
    idle: Vec<Idle<'a>>,
    collectives: Vec<Collective>,
    unfinished: Vec<Open<'a>>,
    untracked: u64,
    compute_ns: u64,
    collective_ns: u64,
    straggler: bool,
    slow_kernels: Vec<SlowKernel<'a>>,
    no_progress_ns: Option<u64>,
    exit_status: Option<i32>,
    signal: Option<i32>,
    signal_name: Option<String>,
    /// The command adds its own.
    pub warnings: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    clock_offset_ns: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    clock_error_ns: Option<u64>,
}

#[derive(Serialize)]
struct Losses {
    overwritten: u64,
    expired: u64,
    unreported: u64,
    late_samples: u64,
}

#[derive(Serialize)]
struct Gpu {
    gpu: u16,
    busy_ns: u64,
    share: f64,
    compute_ns: u64,
    communication_ns: u64,
    copy_ns: u64,
    idle_ns: u64,
    unknown_ns: u64,
}

#[derive(Serialize)]
struct Total<'a> {
    name: &'a Name,
    share: f64,
    window_share: f64,
    total_ns: u64,
    count: u64,
    mean_ns: u64,
    median_ns: u64,
    p99_ns: u64,
    max_ns: u64,
    #[serde(flatten)]
    extra: Option<Extra>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Extra {
    Kernel { grid: [u32; 3], workgroup: [u32; 3] },
    Copy { bytes: u64 },
    Range { gpu_ns: Option<u64>, launches: Option<u64> },
}

#[derive(Serialize)]
struct Idle<'a> {
    name: &'a Name,
    kind: IdleKind,
    share: f64,
    window_share: f64,
    total_ns: u64,
    count: u64,
    mean_ns: u64,
    max_ns: u64,
    functions: Vec<Part<'a>>,
    calls: Vec<Part<'a>>,
}

#[derive(Serialize)]
struct Part<'a> {
    name: &'a Name,
    total_ns: u64,
}

#[derive(Serialize)]
struct Collective {
    name: String,
    count: u64,
}

#[derive(Serialize)]
pub struct Open<'a> {
    kind: Kind,
    name: &'a Name,
    thread: u32,
    gpu: Option<u16>,
    age_ns: u64,
    collective: Option<&'a Name>,
    may_have_ended: bool,
}

#[derive(Serialize)]
struct SlowKernel<'a> {
    name: &'a Name,
    mean_ns: u64,
    median_ns: u64,
}

impl<'a> Fields<'a> {
    /// `process` is one of `report`'s.
    pub fn new(report: &'a Report, process: &'a ProcessReport) -> Self {
        let summary = &process.summary;
        let is_its = |position: usize| report.processes[position].summary.process.id == summary.process.id;
        let slow_kernels = report.slow_kernels.iter().filter(|kernel| is_its(kernel.process));
        let is_stalled = matches!(report.verdict, Verdict::Stalled(_)) && process.status == Status::Stalled;
        let is_attributed = summary.has_gpu_time_by_range();
        let range = |row: &Row| {
            Some(Extra::Range {
                gpu_ns: is_attributed.then_some(row.gpu_time),
                launches: is_attributed.then_some(row.launches),
            })
        };
        let kernel = |row: &Row| row.grid.map(|grid| Extra::Kernel { grid: grid.whole, workgroup: grid.group });
        Self {
            verdict: process.status,
            title: &summary.process.title,
            started_at: seconds(summary.window.start),
            ended_at: seconds(summary.window.end),
            events: summary.events,
            dropped: summary.dropped(),
            losses: Losses {
                overwritten: summary.lost(LossKind::Overwritten),
                expired: summary.lost(LossKind::Expired),
                unreported: summary.lost(LossKind::Unreported),
                late_samples: summary.lost(LossKind::LateSamples),
            },
            kernels_timed_by: summary.process.source,
            gpus: summary.gpus.iter().map(gpu).collect(),
            kernels: totals(summary.shown_kernels(), summary, kernel),
            copies: totals(&summary.copies, summary, |row| Some(Extra::Copy { bytes: row.bytes })),
            calls: totals(&summary.calls, summary, |_| None),
            markers: totals(&summary.markers, summary, |_| None),
            ranges: totals(&summary.ranges, summary, range),
            idle: idle(summary),
            collectives: summary.collectives().into_iter().map(|(name, count)| Collective { name, count }).collect(),
            unfinished: summary.unfinished.iter().map(open).collect(),
            untracked: summary.lost(LossKind::Untracked),
            compute_ns: summary.compute_time(),
            collective_ns: summary.collective_time(),
            straggler: process.holds_others_up,
            slow_kernels: slow_kernels
                .map(|it| SlowKernel { name: &it.name, mean_ns: it.mean, median_ns: it.median })
                .collect(),
            no_progress_ns: is_stalled.then_some(summary.quiet_for),
            exit_status: if let Some(Exit::Status(status)) = summary.exit { Some(status) } else { None },
            signal: summary.signal(),
            signal_name: summary.signal().map(super::text::signal),
            warnings: warnings(summary),
            clock_offset_ns: summary.clock.map(|clock| clock.ahead),
            clock_error_ns: summary.clock.map(|clock| clock.error),
        }
    }
}

fn gpu(time: &GpuTime) -> Gpu {
    Gpu {
        gpu: time.gpu,
        busy_ns: time.busy(),
        share: share(time.busy(), time.known()),
        compute_ns: time.compute,
        communication_ns: time.communication,
        copy_ns: time.copies,
        idle_ns: time.idle,
        unknown_ns: time.unknown,
    }
}

fn totals<'a>(rows: &'a [Row], summary: &Summary, extra: impl Fn(&Row) -> Option<Extra>) -> Vec<Total<'a>> {
    let whole = rows.iter().map(|row| row.total).fold(0, u64::saturating_add);
    let total = |row: &'a Row| Total {
        name: &row.name,
        share: share(row.total, whole),
        window_share: share(row.total, summary.window.length()),
        total_ns: row.total,
        count: row.count,
        mean_ns: row.mean(),
        median_ns: row.median(),
        p99_ns: row.p99(),
        max_ns: row.longest,
        extra: extra(row),
    };
    rows.iter().map(total).collect()
}

fn idle<'a>(summary: &'a Summary) -> Vec<Idle<'a>> {
    let whole = summary.idle.iter().map(|row| row.total).fold(0, u64::saturating_add);
    let row = |row: &'a IdleRow| Idle {
        name: &row.name,
        kind: row.kind,
        share: share(row.total, whole),
        window_share: share(row.total, summary.gpu_window()),
        total_ns: row.total,
        count: row.count,
        mean_ns: row.mean(),
        max_ns: row.longest,
        functions: parts(&row.functions),
        calls: parts(&row.calls),
    };
    summary.idle.iter().map(row).collect()
}

fn parts(parts: &[IdlePart]) -> Vec<Part<'_>> {
    parts.iter().map(|part| Part { name: &part.name, total_ns: part.total }).collect()
}

pub fn open(span: &Unfinished) -> Open<'_> {
    let Unfinished { kind, thread, gpu, age, is_batched, .. } = *span;
    Open {
        kind,
        name: &span.name,
        thread,
        gpu,
        age_ns: age,
        collective: span.collective.as_ref(),
        may_have_ended: is_batched,
    }
}

fn warnings(summary: &Summary) -> Vec<&'static str> {
    let name = |warning: &Warning| match warning {
        Warning::GraphsUntimed => "graphs_untimed",
        Warning::WindowCutShort => "window_cut_short",
        Warning::TraceCutShort => "trace_cut_short",
        Warning::EndMissing => "end_missing",
    };
    summary.warnings.iter().map(name).chain(summary.is_out_of_order.then_some("out_of_order")).collect()
}

/// To the microsecond.
fn seconds(nanoseconds: u64) -> f64 {
    (nanoseconds / 1000) as f64 / 1e6
}

/// To six places.
fn share(part: u64, whole: u64) -> f64 {
    (u128::from(part) * 1_000_000 / u128::from(whole.max(1))) as f64 / 1e6
}
