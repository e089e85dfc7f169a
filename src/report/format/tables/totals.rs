//! The tables that sum by name, over all processes.

use rocinject_profile::model::Source;
use rocinject_profile::order::Order;
use rocinject_profile::totals::{Row, Summary};

use super::section::{Layout, Line, first_rows, table};
use super::who;
use crate::analysis::{Report, SlowKernel};
use crate::format::text::{bytes, percent, time};

/// On a narrower terminal the mean and the longest time make room for names.
const WIDE: usize = 110;
/// How many of its Python functions, and of its calls, an idle row lists.
const PARTS: usize = 2;

fn sum(values: impl Iterator<Item = u64>) -> u64 {
    values.fold(0, u64::saturating_add)
}

/// The figures that every such table has, after its share.
struct Figures {
    is_wide: bool,
}

impl Figures {
    fn of(layout: &Layout) -> Self {
        Self { is_wide: layout.width.is_none_or(|width| width >= WIDE) }
    }

    fn heading<'a>(&self, share: &'a str, rest: &[&'a str]) -> Vec<&'a str> {
        let times: &[_] = if self.is_wide { &["MEAN", "MEDIAN", "P99", "MAX"] } else { &["MEDIAN", "P99"] };
        [&[share, "TOTAL", "COUNT"], times, rest].concat()
    }

    fn line(&self, row: &Row, whole: u64) -> Line {
        let all = [row.mean(), row.median(), row.p99(), row.longest];
        let times = if self.is_wide { &all[..] } else { &all[1..3] };
        let mut figures = vec![percent(row.total, whole), time(row.total), row.count.to_string()];
        figures.extend(times.iter().map(|&nanoseconds| if row.count == 0 { "-".into() } else { time(nanoseconds) }));
        Line::new(figures, row.name.as_str())
    }
}

fn windows(report: &Report) -> u64 {
    sum(report.summaries().map(|summary| summary.window.length()))
}

pub fn kernels(report: &Report, layout: &Layout) -> Vec<String> {
    let all = report.processes.len();
    let title = match report.summaries().filter(|summary| summary.process.source == Source::HipEvents).count() {
        0 => "KERNEL".into(),
        count if count == all => "KERNEL (timed by HIP events)".into(),
        count => format!("KERNEL (timed by HIP events in {count} of {all} processes)"),
    };
    let (figures, whole) = (Figures::of(layout), sum(report.kernels.iter().map(|row| row.total)));
    let is_by_grid = report.kernels.iter().any(|row| row.grid.is_some());
    let sizes = |sizes: [u32; 3]| {
        let used = sizes.iter().rposition(|&size| size != 1).unwrap_or(0);
        sizes[..=used].iter().map(u32::to_string).collect::<Vec<_>>().join("x")
    };
    let line = |row: &Row| {
        let mut line = figures.line(row, whole);
        if is_by_grid {
            line.figures
                .push(row.grid.map_or("-".into(), |grid| format!("{}/{}", sizes(grid.whole), sizes(grid.group))));
        }
        line
    };
    let rest: &[&str] = if is_by_grid { &["GRID/GROUP", &title] } else { &[&title] };
    first_rows(&figures.heading("SHARE", rest), &report.kernels, layout, line)
}

pub fn copies(report: &Report, layout: &Layout) -> Vec<String> {
    let (figures, windows) = (Figures::of(layout), windows(report));
    let line = |row: &Row| Line { after: format!(", {}", bytes(row.bytes)), ..figures.line(row, windows) };
    first_rows(&figures.heading("WINDOW", &["COPY"]), &report.copies, layout, line)
}

pub fn calls(report: &Report, layout: &Layout) -> Vec<String> {
    let (figures, windows) = (Figures::of(layout), windows(report));
    first_rows(&figures.heading("WINDOW", &["CALL"]), &report.calls, layout, |row| figures.line(row, windows))
}

pub fn ranges(report: &Report, layout: &Layout) -> Vec<String> {
    let (figures, windows) = (Figures::of(layout), windows(report));
    let is_attributed = report.summaries().all(|it| it.ranges.is_empty() || it.has_gpu_time_by_range());
    // A range that only launches is short on the host, however much it gives the GPU to do.
    let mut rows: Vec<_> = report.ranges.iter().collect();
    rows.order_by_key(|row| std::cmp::Reverse(row.total.max(row.gpu_time)));
    let line = |row: &&Row| {
        let mut line = figures.line(row, windows);
        line.figures.push(if is_attributed { time(row.gpu_time) } else { "-".into() });
        line
    };
    first_rows(&figures.heading("WINDOW", &["GPU TIME", "MARKER"]), &rows, layout, line)
}

pub fn idle(report: &Report, layout: &Layout) -> Vec<String> {
    let windows = sum(report.summaries().filter(|summary| !summary.idle.is_empty()).map(Summary::gpu_window));
    let mut lines = Vec::new();
    for row in report.idle.iter().take(layout.rows) {
        let figures = vec![percent(row.total, windows), time(row.total), row.count.to_string(), time(row.longest)];
        lines.push(Line::new(figures, row.name.as_str()));
        let parts = row.functions.iter().take(PARTS).chain(row.calls.iter().take(PARTS));
        for part in parts.filter(|part| part.total > row.total / 10) {
            let figures = vec![percent(part.total, windows), time(part.total), String::new(), String::new()];
            lines.push(Line { before: "  ".into(), ..Line::new(figures, part.name.as_str()) });
        }
    }
    let heading = ["WINDOW", "TOTAL", "COUNT", "LONGEST", "GPU IDLE WHILE THE HOST WAS IN"];
    table(&heading, lines, report.idle.len().saturating_sub(layout.rows), layout)
}

pub fn slow_kernels(report: &Report, layout: &Layout) -> Vec<String> {
    let labels = who::labels(report);
    let line = |kernel: &SlowKernel| {
        let figures = vec![labels[kernel.process].clone(), time(kernel.lost), time(kernel.mean), time(kernel.median)];
        Line::new(figures, kernel.name.as_str())
    };
    first_rows(&["WHO", "LOST", "MEAN", "MEDIAN", "KERNEL THAT STANDS OUT"], &report.slow_kernels, layout, line)
}
